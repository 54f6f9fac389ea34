package worktree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A rename is one that the job made of a link, as in `mv out out.bak`, and so meant for the real thing.
type rename struct {
	from, to string
	// aside is the real thing's name meanwhile, which frees its old one for outputs and for other renames.
	aside string
}

// beginRenames sets aside each real thing whose link the job has moved, and takes that link out of the copy.
func (d *delivery) beginRenames() (renames []rename, err error) {
	strays, err := d.strayLinks()
	if err != nil {
		return nil, err
	}
	for _, r := range strays {
		if target, _ := os.Readlink(d.copyPath(r.from)); target == d.realPath(r.from) {
			d.onlyLinks = append(d.onlyLinks, d.fromRoot(r.to))
			continue
		}
		r.aside, err = d.setAside(r.from)
		if err != nil { // it is gone, or is a mount point: the link is delivered as it is
			d.onlyLinks = append(d.onlyLinks, d.fromRoot(r.to))
			continue
		}
		renames = append(renames, r)
		if err := os.Remove(d.copyPath(r.to)); err != nil {
			return renames, err
		}
	}
	return renames, nil
}

// strayLinks finds the copy's own links under other names than they were given.
func (d *delivery) strayLinks() (strays []rename, err error) {
	err = filepath.WalkDir(d.copy, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() != fs.ModeSymlink {
			return nil //nolint:nilerr // a folder that cannot be read can still be moved whole
		}
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		to, _ := below(d.copy, path)
		from, _ := below(d.real, target)
		if d.links[from] && !d.untouched(to) {
			strays = append(strays, rename{from: from, to: to})
		}
		return nil
	})
	return strays, err
}

func (d *delivery) finishRenames(renames []rename) (err error) {
	for _, r := range renames {
		if failure := d.finishRename(r); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s, which the job renamed, is now %s: %w", d.fromRoot(r.from), d.realPath(r.aside), failure))
		}
	}
	return err
}

func (d *delivery) finishRename(r rename) error {
	if err := d.makeParent(r.to); err != nil {
		return err
	}
	placed, err := d.place(d.realPath(r.aside), r.to, d.mayReplace(r.to))
	if err != nil {
		return err
	}
	d.renamed = append(d.renamed, d.fromRoot(r.from)+" to "+d.fromRoot(placed))
	return nil
}
