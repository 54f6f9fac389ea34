package worktree

import (
	"errors"
	"fmt"
	"os"
)

// A rename is one that the job made of a link, as in `mv out out.bak`, and so meant for the real thing.
type rename struct {
	stray
	// aside is the real thing's name meanwhile, which frees its old one for outputs and for other renames.
	aside string
}

// beginRenames sets aside each real thing whose link the job has moved, and takes that link away.
func (d *delivery) beginRenames() (renames []rename, err error) {
	moved, err := d.settleCopies()
	if err != nil {
		return nil, err
	}
	for _, s := range moved {
		link := d.copyPath(s.to)
		aside, err := d.setAside(s.from)
		if err != nil { // it is gone, or is a mount point: the link is delivered
			d.onlyLinks = append(d.onlyLinks, d.fromRoot(s.to))
			if err := errors.Join(os.Remove(link), os.Symlink(d.realPath(s.from), link)); err != nil {
				return renames, err
			}
			continue
		}
		renames = append(renames, rename{s, aside})
		if err := os.Remove(link); err != nil {
			return renames, err
		}
	}
	return renames, nil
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
