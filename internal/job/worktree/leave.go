package worktree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"cotenant/internal/base/text"
)

// Leave delivers what a job wrote in its copy to the work tree, and removes the copy. The notes are for the job's
// record. An error names what is not where the job meant it to be. Prune keeps a copy that still holds outputs.
// Leave does nothing for a job that has no copy, and after an error or a crash it can be called again.
func (s Snapshots) Leave(jobID int) (notes []string, err error) {
	if _, err := os.Lstat(s.recordPath(jobID)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	c, err := s.openCopy(jobID)
	if err != nil {
		return nil, undelivered(s.folder(jobID), err)
	}
	where := c.copyPath(c.root)
	// The jobs of a sweep end together, and each may bring a folder of the same name.
	// Each work tree has a lock of its own, so that one on a hung mount holds up no other.
	held, err := lock(s.jobs+"-"+manifestID([]byte(c.realPath(c.root))), syscall.LOCK_EX)
	if err != nil {
		return nil, undelivered(where, err)
	}
	defer held.Close()

	d := delivery{usedCopy: c, jobID: jobID}
	if err := d.deliverAll(); err != nil {
		return d.notes(), undelivered(where, err)
	}
	notes = d.notes()
	if err := s.removeCopy(c, jobID); err != nil {
		notes = append(notes, "its copy of the snapshot could not be removed: "+text.Clean(err.Error()))
	}
	if len(d.notCopied) > 0 {
		return notes, fmt.Errorf("it copied only a link from %s, and the real thing has changed since, so there is no such copy: "+
			"in a snapshot, have the program follow links, as `rsync -aL` does", some(d.notCopied))
	}
	if s.refusedCopy(jobID) {
		return notes, errors.New("an rsync was refused, since it would have copied only the snapshot's links, " +
			"so what it was to copy is only in the work tree: add --copy-unsafe-links")
	}
	return notes, nil
}

func undelivered(where string, cause error) error {
	const longestCause = 300
	return fmt.Errorf("its outputs could not be moved to the work tree, and are kept in %s: %s",
		text.Clean(where), text.Shorten(text.Clean(cause.Error()), longestCause))
}

func (s Snapshots) removeCopy(c *usedCopy, jobID int) error {
	if err := os.Remove(s.recordPath(jobID)); err != nil {
		return err
	}
	if err := removeTree(c.copy); err != nil {
		return err
	}
	// Logs and checkpoints hold absolute paths into the copy, which this keeps true.
	return os.Symlink(c.real, c.copy)
}

// A delivery moves a job's outputs to the work tree. There it only adds, appends and renames to names that are free,
// so nothing is lost, whatever the user does meanwhile and wherever a crash stops it.
type delivery struct {
	*usedCopy
	jobID int

	// These are for the notes.
	moved, renamed, replaced, clashed, onlyLinks, stayed []string
	// notCopied are the copies that the job asked for, and that can no longer be made.
	notCopied []string
}

func (d *delivery) notes() (notes []string) {
	add := func(what string, names []string) {
		if len(names) > 0 {
			notes = append(notes, what+": "+some(names))
		}
	}
	add("moved from its snapshot to the work tree", d.moved)
	add("renamed in the work tree, as the job did", d.renamed)
	add("what it replaced is kept", d.replaced)
	add("kept under another name, because the work tree's had changed too", d.clashed)
	add("a link to the work tree's and not a copy, which `cp -rL` would have made", d.onlyLinks)
	add("only its link was removed or moved away, so this is still in the work tree", d.stayed)
	return notes
}

func (d *delivery) deliverAll() error {
	renames, err := d.beginRenames()
	if err != nil {
		return errors.Join(err, d.finishRenames(renames))
	}
	names, err := d.outputs(".", d.mergesInto)
	for _, name := range names {
		err = errors.Join(err, d.deliver(name))
	}
	if err := errors.Join(err, d.finishRenames(renames)); err != nil {
		return err
	}
	// The copy is about to be removed, so this is checked and not assumed.
	left, err := d.outputs(".", d.mergesInto)
	if len(left) > 0 {
		return fmt.Errorf("%s is still being written", d.fromRoot(left[0]))
	}
	return err
}

// mergesInto reports whether the work tree has a folder of this name, other than a link back into the copy.
func (d *delivery) mergesInto(name string) bool {
	info, err := os.Stat(d.realPath(name))
	return err == nil && info.IsDir() && !d.leadsToCopy(d.realPath(name))
}

func (d *delivery) leadsToCopy(path string) bool {
	resolved, errPath := filepath.EvalSymlinks(path)
	top, errTop := filepath.EvalSymlinks(d.copy)
	_, inside := below(top, resolved)
	return errPath == nil && errTop == nil && inside
}

func (d *delivery) deliver(name string) error {
	if err := d.makeParent(name); err != nil {
		return err
	}
	from := d.copyPath(name)
	replaces := d.mayReplace(name)
	if rest, extends := addedTo(d.realPath(name), from); extends && (replaces || len(rest) == 0) {
		if appendTo(d.realPath(name), rest) == nil {
			d.moved = append(d.moved, d.fromRoot(name))
			return os.Remove(from)
		}
		replaces = d.mayReplace(name)
	}
	var placed string
	err := moveAcross(from, filepath.Dir(d.realPath(name)), func(whole string) (err error) {
		placed, err = d.place(whole, name, replaces)
		return err
	})
	if placed == name {
		d.moved = append(d.moved, d.fromRoot(name))
	}
	return err
}

func (d *delivery) makeParent(name string) error {
	// If its disk is unmounted, a work tree that was made again would be hidden by the next mount.
	if _, err := os.Stat(d.realPath(d.root)); err != nil {
		return err
	}
	parent := filepath.Dir(d.realPath(name))
	if d.leadsToCopy(parent) {
		return fmt.Errorf("%s is a link into the job's copy", parent)
	}
	return os.MkdirAll(parent, 0o777)
}

// mayReplace reports whether what has this name in the work tree is still what the job was given. If so, the job
// meant to take its name.
func (d *delivery) mayReplace(name string) bool {
	info, err := os.Lstat(d.realPath(name))
	if err != nil {
		return false
	}
	for above := name; above != "."; above = filepath.Dir(above) {
		if d.links[above] {
			return info.ModTime().Before(d.made)
		}
	}
	f, tracked := d.files[name]
	if f.Link != "" {
		target, _ := os.Readlink(d.realPath(name))
		return target == string(f.Link)
	}
	return tracked && info.Mode().IsRegular() && info.Size() == f.Size && digestFile(d.realPath(name)) == f.Content
}

// place renames a path to a name in the work tree. If the name is taken, one of the two gets another.
func (d *delivery) place(from, name string, replaces bool) (placed string, err error) {
	err = renameToFree(from, d.realPath(name))
	if errors.Is(err, fs.ErrExist) && replaces {
		if aside, errAside := d.setAside(name); errAside == nil {
			d.replaced = append(d.replaced, d.fromRoot(aside))
			err = renameToFree(from, d.realPath(name))
		}
	}
	if err == nil {
		return name, nil
	}
	if !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	placed, err = d.renameWithTag(from, name, fmt.Sprint("job-", d.jobID))
	if err != nil {
		return "", err
	}
	d.clashed = append(d.clashed, d.fromRoot(placed))
	return placed, nil
}

func (d *delivery) setAside(name string) (aside string, err error) {
	return d.renameWithTag(d.realPath(name), name, fmt.Sprint("before-job-", d.jobID))
}

// renameWithTag gives a path the first free name of result.TAG.csv, result.TAG-2.csv and so on.
func (d *delivery) renameWithTag(from, name, tag string) (string, error) {
	for n := 1; ; n++ {
		tagged := withTag(name, tag, n)
		err := renameToFree(from, d.realPath(tagged))
		if !errors.Is(err, fs.ErrExist) {
			return tagged, err
		}
	}
}
