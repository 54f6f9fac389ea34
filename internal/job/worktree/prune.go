package worktree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// A snapshot is captured a moment before its jobs are queued.
const newFor = time.Hour

// Prune removes all that no job needs. Given is the snapshot of each job that the queue still knows, ended or not.
// A copy that holds what a job wrote is never removed.
func (s Snapshots) Prune(given map[int]string, now time.Time) error {
	held, err := lock(s.contents, syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EWOULDBLOCK) {
		return nil
	}
	if err != nil {
		return err
	}
	defer held.Close()

	snapshots := map[string]bool{}
	contents := map[string]bool{}
	for _, id := range given {
		snapshots[id] = true
	}
	errJobs := removeUnless(s.jobs, func(entry fs.DirEntry) bool {
		jobID, _ := strconv.Atoi(entry.Name())
		record, err := s.readRecord(jobID)
		snapshots[record.Snapshot] = true
		return given[jobID] != "" || !errors.Is(err, fs.ErrNotExist) || isNew(entry, now)
	})
	var errLoad error
	errManifests := removeUnless(s.manifests, func(entry fs.DirEntry) bool {
		if !snapshots[entry.Name()] && !isNew(entry, now) {
			return false
		}
		m, err := s.load(entry.Name())
		errLoad = errors.Join(errLoad, err)
		for _, f := range m.Files {
			contents[f.Content] = true
		}
		return true
	})
	if err := errors.Join(errJobs, errManifests, errLoad); err != nil {
		return err // which contents are needed is not known
	}
	return removeUnless(s.contents, func(entry fs.DirEntry) bool { return contents[entry.Name()] })
}

func isNew(entry fs.DirEntry, now time.Time) bool {
	info, err := entry.Info()
	return err == nil && now.Sub(info.ModTime()) < newFor
}

func removeUnless(dir string, needed func(fs.DirEntry) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !needed(entry) {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
