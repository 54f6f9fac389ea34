package worktree

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"cotenant/internal/base/text"
)

// Leave moves what a job wrote in its copy to the work tree, and removes the copy. The notes are for the job's
// record. It does nothing for a job that has no copy, and after an error or a crash it can be called again.
func (s Snapshots) Leave(jobID int) (notes []string, err error) {
	v, err := s.readVisit(jobID)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// The jobs of a sweep end together, and each may bring back a folder of the same name.
	held, lockErr := lock(s.jobs, syscall.LOCK_EX)
	if err = errors.Join(err, lockErr); lockErr == nil {
		defer held.Close()
	}
	var m *mirror
	if err == nil {
		m, err = s.mirror(v.Snapshot, jobID)
	}
	h := harvest{mirror: m, jobID: jobID, links: map[string]bool{}}
	if err == nil {
		for _, name := range v.Links {
			h.links[name] = true
		}
		err = h.folder(".", false)
	}
	if err != nil {
		return h.notes(), fmt.Errorf("what the job wrote is still in %s, because it could not be moved to the work tree: %w", s.folder(jobID), err)
	}
	if err := errors.Join(os.Remove(s.visitPath(jobID)), os.RemoveAll(m.copy)); err != nil {
		return h.notes(), fmt.Errorf("remove the job's copy of its snapshot: %w", err)
	}
	// Logs and checkpoints hold absolute paths into the copy, which this keeps true.
	return h.notes(), os.Symlink(m.real, m.copy)
}

func (s Snapshots) readVisit(jobID int) (v visit, err error) {
	data, err := os.ReadFile(s.visitPath(jobID))
	if err == nil {
		err = json.Unmarshal(data, &v)
	}
	return v, err
}

type harvest struct {
	*mirror
	jobID          int
	links          map[string]bool
	moved, clashed []string
}

func (h *harvest) notes() (notes []string) {
	if len(h.moved) > 0 {
		notes = append(notes, "moved from its snapshot to the work tree: "+some(h.moved))
	}
	if len(h.clashed) > 0 {
		notes = append(notes, "kept under another name, because the work tree's had changed too: "+some(h.clashed))
	}
	return notes
}

// folder moves what is new in a folder of the copy. The job may overwrite only what it was given.
func (h *harvest) folder(folder string, given bool) error {
	entries, err := os.ReadDir(filepath.Join(h.copy, folder))
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		if entry.Name() == pythonCache || h.untouched(name, entry) {
			continue
		}
		existing, statErr := os.Stat(filepath.Join(h.real, name))
		if entry.IsDir() && (h.folders[name] || statErr == nil && existing.IsDir()) {
			err = errors.Join(err, h.folder(name, given || h.links[name]))
			continue
		}
		f, tracked := h.files[name]
		replaces := statErr == nil && existing.Mode().IsRegular() && entry.Type().IsRegular() &&
			(given || h.links[name] || tracked && f.Content == digestFile(filepath.Join(h.real, name)))
		err = errors.Join(err, h.bringBack(name, replaces))
	}
	return err
}

func (h *harvest) untouched(name string, entry fs.DirEntry) bool {
	path := filepath.Join(h.copy, name)
	f, tracked := h.files[name]
	if target, err := os.Readlink(path); err == nil {
		return target == filepath.Join(h.real, name) || target == string(f.Link)
	}
	info, err := entry.Info()
	if err != nil || !info.Mode().IsRegular() {
		return !entry.IsDir() // a socket or a pipe holds nothing
	}
	return tracked && info.Size() == f.Size && (info.ModTime().UnixNano() == f.Modified || digestFile(path) == f.Content)
}

func (h *harvest) bringBack(name string, replaces bool) error {
	from, to := filepath.Join(h.copy, name), filepath.Join(h.real, name)
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	list := &h.moved
	extension := filepath.Ext(strings.TrimPrefix(filepath.Base(to), "."))
	stem := fmt.Sprintf("%s.job-%d", strings.TrimSuffix(to, extension), h.jobID)
	for n := 1; !replaces && exists(to); n++ {
		if to, list = stem+extension, &h.clashed; n > 1 {
			to = fmt.Sprintf("%s-%d%s", stem, n, extension)
		}
	}
	if err := move(from, to); err != nil {
		return err
	}
	shown, _ := filepath.Rel(filepath.Join(h.real, h.root), to)
	*list = append(*list, text.Clean(shown))
	return nil
}

// move renames, or else copies to another file system, where nothing has its final name until it is whole.
func move(from, to string) error {
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(to), ".cotenant-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	whole := filepath.Join(partial, "whole")
	if err := copyTree(from, whole); err != nil {
		return err
	}
	if err := os.Rename(whole, to); err != nil {
		return err
	}
	return os.RemoveAll(from)
}

func copyTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + strings.TrimPrefix(path, from)
		switch info, err := entry.Info(); {
		case err != nil:
			return err
		case info.IsDir():
			return os.Mkdir(target, info.Mode().Perm()|0o700)
		case info.Mode().IsRegular():
			return errors.Join(copyFile(path, target, info.Mode().Perm(), info.ModTime()), syncPath(target))
		case info.Mode().Type() == fs.ModeSymlink:
			link, err := os.Readlink(path)
			return errors.Join(err, os.Symlink(link, target))
		}
		return nil
	})
}
