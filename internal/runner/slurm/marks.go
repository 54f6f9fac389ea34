package slurm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/runner"
)

// marks is an attempt's folder, which the cluster's nodes can reach too. A batch script may outlive the release that
// wrote it, so the files never change their meaning. Each has one line, and counts once that is whole.
type marks string

const (
	// submitted is sbatch's own output, the Slurm job's id. It is locked for as long as sbatch runs.
	submitted = "submitted"
	// started can be made only once: by a batch script, as "ID NODE", or to keep any from ever running.
	started = "started"
	// exited is "STATUS CAUSE", where the cause says who asked the command to stop, if anyone did.
	exited = "exited"

	withdrawn = "withdrawn"
)

func marksFolder(paths config.Paths) string { return filepath.Join(paths.State, "slurm") }

func marksOf(paths config.Paths, id runner.ID) marks {
	return marks(filepath.Join(marksFolder(paths), id.Token))
}

// remove is for an attempt whose end has been committed. Without its marks, no batch script of that attempt starts.
func (m marks) remove() { os.RemoveAll(string(m)) }

// removeMarksExcept removes what a daemon that died has left of attempts other than these.
func removeMarksExcept(paths config.Paths, ids []runner.ID) {
	kept := map[string]bool{}
	for _, id := range ids {
		kept[id.Token] = true
	}
	entries, _ := os.ReadDir(marksFolder(paths))
	for _, entry := range entries {
		if !kept[entry.Name()] {
			marksOf(paths, runner.ID{Token: entry.Name()}).remove()
		}
	}
}

func (m marks) path(name string) string { return filepath.Join(string(m), name) }

// A mark has no words if its file is missing or still being written.
type mark struct {
	words []string
	at    time.Time
}

func (k mark) word(i int) string {
	if i < len(k.words) {
		return k.words[i]
	}
	return ""
}

func (m marks) read(name string) mark {
	content, _ := os.ReadFile(m.path(name))
	info, err := os.Stat(m.path(name))
	if err != nil || !strings.HasSuffix(string(content), "\n") {
		return mark{}
	}
	return mark{strings.Fields(string(content)), info.ModTime()}
}

func (m marks) slurmID() string {
	if start := m.read(started); isNumber(start.word(0)) {
		return start.word(0)
	}
	if id, _, _ := strings.Cut(m.read(submitted).word(0), ";"); isNumber(id) {
		return id
	}
	return ""
}

// withdraw reports whether the attempt is now certain never to start, whatever Slurm holds.
func (m marks) withdraw() bool {
	file, err := os.OpenFile(m.path(started), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || m.read(started).word(0) == withdrawn
	}
	_, _ = file.WriteString(withdrawn + "\n") // the file alone stops a script
	file.Close()
	return true
}
