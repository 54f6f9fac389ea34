package worktree

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// A mirror is one job's copy of a work tree, inside stand-ins for the two folders above it.
// Its names are relative to real, and to copy alike.
type mirror struct {
	real, copy string
	root       string // the work tree's name
	files      map[string]file
	folders    map[string]bool // those that are not links
}

// A visit is on disk from when a mirror is whole until all that the job wrote has left it.
type visit struct {
	Version  int       `json:"version"`
	Snapshot string    `json:"snapshot"`
	Links    job.Words `json:"links"`
}

func (s Snapshots) folder(jobID int) string    { return filepath.Join(s.jobs, strconv.Itoa(jobID)) }
func (s Snapshots) visitPath(jobID int) string { return filepath.Join(s.folder(jobID), "visit.json") }

func (s Snapshots) mirror(id string, jobID int) (*mirror, error) {
	snapshot, err := s.load(id)
	if err != nil {
		return nil, err
	}
	m := &mirror{
		real: filepath.Join(string(snapshot.Root), "..", ".."), copy: filepath.Join(s.folder(jobID), "tree"),
		files: map[string]file{}, folders: map[string]bool{".": true},
	}
	m.root, _ = below(m.real, string(snapshot.Root))
	m.addFolder(m.root)
	for _, f := range snapshot.Files {
		name := filepath.Join(m.root, string(f.Name))
		if !isPlaceholder(name) || !exists(filepath.Join(m.real, filepath.Dir(name))) {
			m.addFolder(filepath.Dir(name))
		}
		m.files[name] = f
	}
	return m, nil
}

func (m *mirror) addFolder(name string) {
	for ; !m.folders[name]; name = filepath.Dir(name) {
		m.folders[name] = true
	}
}

// isPlaceholder is true of the files that people track to keep a folder of data or outputs in git.
func isPlaceholder(name string) bool {
	base := strings.ToLower(filepath.Base(name))
	return slices.Contains([]string{".gitkeep", ".keep", ".gitignore", "readme", "readme.md", "readme.txt"}, base)
}

// Enter makes a job's copy of a snapshot, and turns a context and words (assignments or arguments) to it.
// What an earlier attempt left in its copy is first moved to the work tree.
func (s Snapshots) Enter(id string, jobID int, c job.Context, words job.Words) (job.Context, job.Words, error) {
	if _, err := s.Leave(jobID); err != nil {
		return c, nil, err
	}
	m, err := s.mirror(id, jobID)
	if err != nil {
		return c, nil, fmt.Errorf("the job's snapshot cannot be read, so add the job again: %w", err)
	}
	dir, err := filepath.EvalSymlinks(string(c.Dir))
	if err != nil {
		return c, nil, fmt.Errorf("the job's folder is gone: %w", err)
	}
	name, inside := below(m.real, dir)
	if !inside {
		return c, nil, fmt.Errorf("%s now leads out of the work tree of the snapshot, so add the job again", c.Dir)
	}
	m.addFolder(name) // from a link, ../train.py would be the work tree's
	if err := s.build(m, id, jobID, c.Umask); err != nil {
		os.RemoveAll(s.folder(jobID))
		return c, nil, fmt.Errorf("copy the snapshot: %w", err)
	}
	turned := job.Context{Dir: job.Path(filepath.Join(m.copy, name)), Env: m.turnEnv(c), Umask: c.Umask}
	turned.Env = append(turned.Env, "PWD="+string(turned.Dir))
	words = slices.Clone(words)
	for i, word := range words {
		words[i] = m.turn(word)
	}
	return turned, words, nil
}

func (s Snapshots) build(m *mirror, id string, jobID, umask int) error {
	if err := errors.Join(os.RemoveAll(s.folder(jobID)), os.MkdirAll(s.folder(jobID), 0o700)); err != nil {
		return err
	}
	for name := range m.folders {
		if err := os.MkdirAll(filepath.Join(m.copy, name), fs.ModePerm&^fs.FileMode(umask)|0o700); err != nil {
			return err
		}
	}
	for name, f := range m.files {
		if m.folders[filepath.Dir(name)] {
			if err := s.restore(f, filepath.Join(m.copy, name)); err != nil {
				return err
			}
		}
	}
	links, err := m.link()
	if err != nil {
		return err
	}
	data, err := json.Marshal(visit{Version: formatVersion, Snapshot: id, Links: links})
	if err != nil {
		return err
	}
	return wholefile.Write(s.visitPath(jobID), data)
}

// restore copies, because through a hard link one job could change another's code.
func (s Snapshots) restore(f file, path string) error {
	if f.Link != "" {
		return os.Symlink(string(f.Link), path)
	}
	return copyFile(filepath.Join(s.contents, f.Content), path, f.Mode, time.Unix(0, f.Modified))
}

func copyFile(from, to string, mode fs.FileMode, modified time.Time) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(mode), target.Close(), os.Chtimes(to, time.Time{}, modified))
}

// link fills each folder with links to what the real one holds besides.
func (m *mirror) link() (links job.Words, err error) {
	for folder := range m.folders {
		entries, _ := os.ReadDir(filepath.Join(m.real, folder)) // it may be gone, or private
		if _, inTree := below(m.root, folder); !inTree {
			entries = entries[:min(len(entries), mostLinksAbove)]
		}
		for _, entry := range entries {
			name := filepath.Join(folder, entry.Name())
			if _, tracked := m.files[name]; tracked || m.folders[name] || entry.Name() == pythonCache {
				continue
			}
			if err := os.Symlink(filepath.Join(m.real, name), filepath.Join(m.copy, name)); err != nil {
				return nil, err
			}
			links = append(links, name)
		}
	}
	return links, nil
}

// Compiled Python belongs to one version of its source, so the copy and the work tree each keep their own.
const pythonCache = "__pycache__"
