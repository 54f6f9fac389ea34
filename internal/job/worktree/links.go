package worktree

import (
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
)

//go:embed copier.sh
var copierScript []byte

func (s Snapshots) binPath(jobID int) string { return filepath.Join(s.folder(jobID), "bin") }

func (s Snapshots) writeCopiers(jobID int, context job.Context) error {
	err := os.Mkdir(s.binPath(jobID), 0o700)
	for _, program := range job.Copiers {
		// One for a program that is missing would mislead a script that looks for it.
		if context.Which(program) != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(s.binPath(jobID), program), copierScript, 0o700))
		}
	}
	return err
}

// refusedCopy reports whether copier.sh has refused a call, which the job may have taken no notice of.
func (s Snapshots) refusedCopy(jobID int) bool {
	return wholefile.Exists(filepath.Join(s.binPath(jobID), "refused"))
}

func (s Snapshots) putCopiersOnPath(jobID int, env []string) {
	for i, entry := range env {
		if folders, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			env[i] = "PATH=" + s.binPath(jobID) + ":" + folders
		}
	}
}

// A stray is one of the copy's own links, under another name than it was given.
type stray struct{ from, to string }

// inPlace reports whether one of the copy's links is still where it was put.
func (c *usedCopy) inPlace(name string) bool {
	target, _ := os.Readlink(c.copyPath(name))
	return target == c.linkTarget(name)
}

// strayLinks looks in the copy, and in the work tree's folders that have changed since the job started.
func (d *delivery) strayLinks() (strays []stray) {
	seen := map[string]bool{}
	// The state folder may be in the work tree.
	if jobs, err := filepath.EvalSymlinks(filepath.Dir(filepath.Dir(d.copy))); err == nil {
		seen[jobs] = true
	}
	var search func(folder string, isReal bool)
	search = func(folder string, isReal bool) {
		if isReal && !d.isWorthSearching(folder, seen) {
			return
		}
		entries, _ := os.ReadDir(d.copyPath(folder)) // a folder that cannot be read can still be moved whole
		for _, entry := range entries {
			name := filepath.Join(folder, entry.Name())
			if entry.IsDir() {
				search(name, isReal)
			}
			if entry.Type() != fs.ModeSymlink {
				continue
			}
			target, _ := os.Readlink(d.copyPath(name))
			from, _ := below(d.via, target)
			_, inTree := below(d.root, name)
			switch {
			case !d.links[from]:
			case !d.untouched(name):
				strays = append(strays, stray{from: from, to: name})
			case from == name && inTree && d.marksItsLinks():
				search(name, true)
			}
		}
	}
	search(".", false)
	return strays
}

func (d *delivery) isWorthSearching(folder string, seen map[string]bool) bool {
	info, err := os.Stat(d.realPath(folder))
	if err != nil || !info.IsDir() || changeTime(info).Before(d.made) {
		return false
	}
	resolved, err := filepath.EvalSymlinks(d.realPath(folder))
	if err != nil || seen[resolved] || d.leadsToCopy(resolved) {
		return false
	}
	seen[resolved] = true
	return true
}

// settleCopies turns each link that the job has copied into the copy that it meant, and returns those that it has moved.
func (d *delivery) settleCopies() (moved []stray, err error) {
	strays := d.strayLinks()
	for i, s := range strays {
		hasTwin := slices.ContainsFunc(strays[i+1:], func(other stray) bool { return other.from == s.from })
		switch {
		case !d.inPlace(s.from) && !hasTwin:
			moved = append(moved, s)
		case !d.marksItsLinks(): // the job may have made it, with ln
			d.onlyLinks = append(d.onlyLinks, d.fromRoot(s.to))
		default:
			err = errors.Join(err, d.completeCopy(s))
		}
	}
	for name := range d.links {
		wasMoved := slices.ContainsFunc(moved, func(s stray) bool { return s.from == name })
		if !wasMoved && !wholefile.Exists(d.copyPath(name)) && wholefile.Exists(d.realPath(name)) {
			d.stayed = append(d.stayed, d.fromRoot(name))
		}
	}
	slices.Sort(d.stayed)
	return moved, err
}

// completeCopy puts a copy of the real thing in a link's place, if that is still what the job would have copied.
func (d *delivery) completeCopy(s stray) error {
	link := d.copyPath(s.to)
	info, err := os.Lstat(link)
	if err != nil {
		return err
	}
	copied := info.ModTime()
	if !copied.After(d.made) { // `cp -a` has kept the first link's time
		copied = changeTime(info)
	}
	if changedSince(d.realPath(s.from), copied) {
		d.notCopied = append(d.notCopied, d.fromRoot(s.from)+" to "+d.fromRoot(s.to))
		return os.Remove(link)
	}
	partial, err := os.MkdirTemp(filepath.Dir(link), ".cotenant-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	whole := filepath.Join(partial, "whole")
	if err := copyTree(d.realPath(s.from), whole); err != nil {
		return err
	}
	if err := os.Remove(link); err != nil {
		return err
	}
	return renameToFree(whole, link)
}

func changedSince(top string, since time.Time) bool {
	err := filepath.WalkDir(top, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && !changeTime(info).Before(since) {
			return errors.New("it has changed")
		}
		return err
	})
	return err != nil
}
