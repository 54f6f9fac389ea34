// Package runs remembers what `run` and `map` ran. Those need no daemon, so each keeps a small file of its own in the state folder.
// The files are for people to look back on: they are not synced, and one that is damaged is passed over.
package runs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
)

const (
	// Later versions only add keys.
	fileVersion = 1
	suffix      = ".json"
	mostKept    = 1000
)

// A Run is one call of `run` or `map` that started its work. Its name, command and reason are untrusted text.
type Run struct {
	Via     string    `json:"via"` // run or map
	Name    string    `json:"name"`
	Command job.Words `json:"command"`
	Shell   bool      `json:"shell,omitzero"`
	Folder  job.Path  `json:"folder"`
	Host    string    `json:"host,omitzero"` // set by `ls`, for another machine

	State    job.State         `json:"state"`
	Reason   string            `json:"reason"`
	ExitCode config.Maybe[int] `json:"exit_code"`

	// GPUs are known for a map only once it has ended. Memory is the claim on each, and unknown for whole GPUs and for a map.
	GPUs       []int                      `json:"gpus"`
	Memory     config.Maybe[config.Bytes] `json:"memory_bytes"`
	PeakMemory config.Maybe[config.Bytes] `json:"peak_memory_bytes"`

	StartedAt time.Time `json:"started_at"`
	// EndedAt stays unknown if cotenant itself was killed.
	EndedAt config.Maybe[time.Time] `json:"ended_at"`
}

// Took is how long it has run, or ran.
func (r Run) Took(now time.Time) config.Maybe[time.Duration] {
	if r.State != job.Running && !r.EndedAt.Known {
		return config.Maybe[time.Duration]{}
	}
	return config.Known(r.EndedAt.Or(now).Sub(r.StartedAt))
}

type file struct {
	Version int `json:"version"`
	Run
	// These name the process that keeps the file.
	Boot    string  `json:"boot"`
	Process proc.ID `json:"process"`
}

func folder(paths config.Paths) string { return filepath.Join(paths.State, "foreground") }

// Save records a run of this process as it now stands, in the place of what was saved of it before.
func Save(paths config.Paths, run Run) error {
	self, _ := proc.Find(os.Getpid())
	content, err := json.Marshal(file{Version: fileVersion, Run: run, Boot: proc.Boot(), Process: self.ID})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder(paths), 0o700); err != nil {
		return err
	}
	// Names sort by the start.
	name := fmt.Sprintf("%020d-%d%s", run.StartedAt.UnixNano(), os.Getpid(), suffix)
	if err := wholefile.WriteUnsynced(filepath.Join(folder(paths), name), content); err != nil {
		return err
	}
	if run.State.Ended() {
		forgetOldest(paths)
	}
	return nil
}

func forgetOldest(paths config.Paths) {
	files, _ := list(paths) // the next run tries again
	for _, path := range files[:max(len(files)-mostKept, 0)] {
		if run, _ := read(path); run.State != job.Running {
			os.Remove(path)
		}
	}
}

// list gives the files, the oldest first.
func list(paths config.Paths) (files []string, err error) {
	entries, err := os.ReadDir(folder(paths))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			files = append(files, filepath.Join(folder(paths), entry.Name()))
		}
	}
	return files, err
}

func read(path string) (run Run, ok bool) {
	var f file
	content, _ := os.ReadFile(path)
	if json.Unmarshal(content, &f) != nil || f.Version < fileVersion {
		return Run{}, false
	}
	if f.State == job.Running && (f.Boot != proc.Boot() || !f.Process.Alive()) {
		f.State = job.Failed
		f.Reason = "interrupted: cotenant was killed, or the machine went down, before it saw the end"
	}
	return f.Run, true
}

// Read lists, in order of their starts, the runs that go on and at most so many of the last that ended since a time. It is never nil.
func Read(paths config.Paths, since time.Time, mostEnded int) ([]Run, error) {
	files, err := list(paths)
	going := []Run{}
	var ended []Run
	for _, path := range files {
		run, ok := read(path)
		switch {
		case !ok:
		case run.State == job.Running:
			going = append(going, run)
		case !run.lastSeen().Before(since):
			ended = append(ended, run)
		}
	}
	slices.SortFunc(ended, func(a, b Run) int { return b.lastSeen().Compare(a.lastSeen()) })
	all := slices.Concat(going, ended[:min(len(ended), mostEnded)])
	slices.SortFunc(all, func(a, b Run) int { return a.StartedAt.Compare(b.StartedAt) })
	if err != nil {
		return all, fmt.Errorf("read what run and map ran: %w", err)
	}
	return all, nil
}

func (r Run) lastSeen() time.Time { return r.EndedAt.Or(r.StartedAt) }
