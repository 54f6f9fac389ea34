package worktree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
)

// Compiled Python belongs to one version of its source, so the copy and the work tree each keep their own.
const pythonCache = "__pycache__"

// Outputs are what a job has written in its copy, and so is not in the work tree yet.
type Outputs struct {
	Folder job.Path  `json:"folder"` // the copy of the work tree
	Names  job.Words `json:"names"`  // relative to it
}

// String says where they are.
func (o Outputs) String() string {
	if len(o.Names) == 0 {
		return text.Clean(o.Folder)
	}
	return some(o.Names) + " in " + text.Clean(o.Folder)
}

// Outputs looks into the copy of a job that runs, or whose outputs could not be delivered. No other job has one.
func (s Snapshots) Outputs(jobID int) (outputs Outputs, found bool) {
	c, err := s.openCopy(jobID)
	if err != nil {
		return Outputs{}, false
	}
	outputs = Outputs{Folder: job.Path(filepath.Join(c.copy, c.root)), Names: job.Words{}}
	names, _ := c.outputs(".", func(string) bool { return false }) // a running job changes its folders meanwhile
	for _, name := range names {
		outputs.Names = append(outputs.Names, c.fromRoot(name))
	}
	return outputs, true
}

// A usedCopy is a copy in which a job has started.
type usedCopy struct {
	*jobCopy
	links map[string]bool // those that it was made with
	made  time.Time
}

func (s Snapshots) openCopy(jobID int) (*usedCopy, error) {
	record, err := s.readRecord(jobID)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(s.recordPath(jobID))
	if err != nil {
		return nil, err
	}
	planned, err := s.planCopy(record.Snapshot, jobID)
	if err != nil {
		return nil, err
	}
	if !wholefile.Exists(planned.via) {
		planned.via = planned.real
	}
	c := &usedCopy{jobCopy: planned, links: map[string]bool{}, made: info.ModTime()}
	for _, name := range record.Links {
		c.links[name] = true
		c.addFolder(filepath.Dir(name))
	}
	return c, nil
}

// outputs lists what the job has made or changed in a folder. A new folder is one output, unless it is to be split.
func (c *usedCopy) outputs(folder string, split func(name string) bool) ([]string, error) {
	entries, err := os.ReadDir(c.copyPath(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		switch {
		case !entry.IsDir():
			if !c.untouched(name) {
				names = append(names, name)
			}
		case entry.Name() == pythonCache:
		case c.folders[name] || split(name):
			inside, errInside := c.outputs(name, split)
			names = append(names, inside...)
			err = errors.Join(err, errInside)
		default:
			names = append(names, name)
		}
	}
	return names, err
}

// untouched reports whether an entry of the copy, other than a folder, holds nothing of the job's.
func (c *usedCopy) untouched(name string) bool {
	path := c.copyPath(name)
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	f, tracked := c.files[name]
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(path)
		return err == nil && (target == c.linkTarget(name) || target == c.realPath(name) || target == string(f.Link))
	case !info.Mode().IsRegular():
		return true // a socket or a pipe
	case !tracked || f.Link != "" || info.Size() != f.Size:
		return false
	case info.ModTime().UnixNano() == f.Modified && changeTime(info).Before(c.made):
		return true
	}
	return digestFile(path) == f.Content
}

// changeTime, unlike the time of modification, is not carried over by `cp -p` or `mv`.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
