package worktree

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
)

// A crowded folder above the work tree, such as /home, gets links to this many of its entries.
const mostLinksAbove = 2000

// A jobCopy is one job's copy of a work tree, inside stand-ins for the two folders above it.
// Its names are relative to real, and to copy alike.
type jobCopy struct {
	real, copy string
	// via is a link to real. The copy's own links lead through it, which tells them from any that the job makes.
	via     string
	root    string // the work tree's name
	files   map[string]file
	folders map[string]bool // those that are not links
}

func (c *jobCopy) realPath(name string) string   { return filepath.Join(c.real, name) }
func (c *jobCopy) copyPath(name string) string   { return filepath.Join(c.copy, name) }
func (c *jobCopy) linkTarget(name string) string { return filepath.Join(c.via, name) }

// marksItsLinks is false of a copy that an earlier release made.
func (c *jobCopy) marksItsLinks() bool { return c.via != c.real }

// fromRoot gives a name as the user knows it.
func (c *jobCopy) fromRoot(name string) string {
	relative, _ := filepath.Rel(c.realPath(c.root), c.realPath(name)) // both are absolute
	return relative
}

// A copyRecord is on disk from when a copy is whole until all that the job wrote has left it.
type copyRecord struct {
	Version  int       `json:"version"`
	Snapshot string    `json:"snapshot"`
	Links    job.Words `json:"links"`
}

func (s Snapshots) readRecord(jobID int) (record copyRecord, err error) {
	data, err := os.ReadFile(s.recordPath(jobID))
	if err != nil {
		return record, err
	}
	err = json.Unmarshal(data, &record)
	return record, err
}

func (s Snapshots) folder(jobID int) string     { return filepath.Join(s.jobs, strconv.Itoa(jobID)) }
func (s Snapshots) recordPath(jobID int) string { return filepath.Join(s.folder(jobID), "visit.json") }

func (s Snapshots) planCopy(id string, jobID int) (*jobCopy, error) {
	snapshot, err := s.load(id)
	if err != nil {
		return nil, err
	}
	c := &jobCopy{
		real:    filepath.Join(string(snapshot.Root), "..", ".."),
		copy:    filepath.Join(s.folder(jobID), "tree"),
		via:     filepath.Join(s.folder(jobID), "real"),
		files:   map[string]file{},
		folders: map[string]bool{".": true},
	}
	c.root, _ = below(c.real, string(snapshot.Root))
	c.addFolder(c.root)
	for _, f := range snapshot.Files {
		name := filepath.Join(c.root, string(f.Name))
		if !isPlaceholder(name) || !wholefile.Exists(filepath.Join(c.real, filepath.Dir(name))) {
			c.addFolder(filepath.Dir(name))
		}
		c.files[name] = f
	}
	return c, nil
}

func (c *jobCopy) addFolder(name string) {
	for ; !c.folders[name]; name = filepath.Dir(name) {
		c.folders[name] = true
	}
}

// isPlaceholder is true of the files that people track to keep a folder of data or outputs in git.
func isPlaceholder(name string) bool {
	base := strings.ToLower(filepath.Base(name))
	return slices.Contains([]string{".gitkeep", ".keep", ".gitignore", "readme", "readme.md", "readme.txt"}, base)
}

// Enter makes a job's copy of a snapshot, and turns a context and words (assignments or arguments) to it.
// What an earlier attempt left in its copy is first moved to the work tree.
func (s Snapshots) Enter(id string, jobID int, context job.Context, words job.Words) (job.Context, job.Words, error) {
	if _, err := s.Leave(jobID); err != nil {
		return context, nil, err
	}
	c, err := s.planCopy(id, jobID)
	if err != nil {
		return context, nil, fmt.Errorf("the job's snapshot cannot be read, so retry it with --fresh-snapshot: %w", err)
	}
	dir, err := filepath.EvalSymlinks(string(context.Dir))
	if err != nil {
		return context, nil, fmt.Errorf("the job's folder is gone: %w", err)
	}
	name, inside := below(c.real, dir)
	if !inside {
		return context, nil, fmt.Errorf("%s now leads out of the work tree of the snapshot, so retry the job with --fresh-snapshot", context.Dir)
	}
	c.addFolder(name) // from a link, ../train.py would be the work tree's
	if err := s.build(c, id, jobID, context); err != nil {
		os.RemoveAll(s.folder(jobID))
		return context, nil, fmt.Errorf("copy the snapshot: %w", err)
	}
	turned := job.Context{Dir: job.Path(c.copyPath(name)), Env: c.turnEnv(context), Umask: context.Umask, Conditions: context.Conditions}
	turned.Env = append(turned.Env, "PWD="+string(turned.Dir))
	s.putCopiersOnPath(jobID, turned.Env)
	words = slices.Clone(words)
	for i, word := range words {
		words[i] = c.turn(word)
	}
	return turned, words, nil
}

func (s Snapshots) build(c *jobCopy, id string, jobID int, context job.Context) error {
	if err := errors.Join(removeTree(s.folder(jobID)), os.MkdirAll(s.folder(jobID), 0o700)); err != nil {
		return err
	}
	if err := errors.Join(os.Symlink(c.real, c.via), s.writeCopiers(jobID, context)); err != nil {
		return err
	}
	for name := range c.folders {
		if err := os.MkdirAll(c.copyPath(name), fs.ModePerm&^fs.FileMode(context.Umask)|0o700); err != nil {
			return err
		}
	}
	for name, f := range c.files {
		if c.folders[filepath.Dir(name)] {
			if err := s.restore(f, c.copyPath(name)); err != nil {
				return err
			}
		}
	}
	links, err := c.link()
	if err != nil {
		return err
	}
	data, err := json.Marshal(copyRecord{Version: formatVersion, Snapshot: id, Links: links})
	if err != nil {
		return err
	}
	return wholefile.Write(s.recordPath(jobID), data)
}

// restore copies, because through a hard link one job could change another's code.
func (s Snapshots) restore(f file, path string) error {
	if f.Link != "" {
		return os.Symlink(string(f.Link), path)
	}
	return copyFile(filepath.Join(s.contents, f.Content), path, f.Mode, time.Unix(0, f.Modified))
}

// link fills each folder with links to what the real one holds besides.
func (c *jobCopy) link() (links job.Words, err error) {
	for folder := range c.folders {
		entries, _ := os.ReadDir(c.realPath(folder)) // it may be gone, or private
		if _, inTree := below(c.root, folder); !inTree {
			entries = entries[:min(len(entries), mostLinksAbove)]
		}
		for _, entry := range entries {
			name := filepath.Join(folder, entry.Name())
			if _, tracked := c.files[name]; tracked || c.folders[name] || entry.Name() == pythonCache {
				continue
			}
			if err := os.Symlink(c.linkTarget(name), c.copyPath(name)); err != nil {
				return nil, err
			}
			links = append(links, name)
		}
	}
	return links, nil
}
