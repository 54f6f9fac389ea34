package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
)

const (
	largestFile     = 32 * config.MiB
	largestSnapshot = config.GiB
	mostFiles       = 100_000
	formatVersion   = 1
)

// Snapshots are the copies of work trees that one queue keeps. Every method does I/O in proportion to a
// tree's size. They may be called at once, from any process, but for one job only one at a time.
type Snapshots struct{ contents, manifests, jobs string }

// NewSnapshots returns a queue's snapshots. It creates nothing.
func NewSnapshots(paths config.Paths) Snapshots {
	dir := filepath.Join(paths.State, "snapshots")
	return Snapshots{filepath.Join(dir, "contents"), filepath.Join(dir, "manifests"), filepath.Join(dir, "jobs")}
}

type manifest struct {
	Version int      `json:"version"`
	Root    job.Path `json:"root"`
	Files   []file   `json:"files"`
}

type file struct {
	Name     job.Path    `json:"name"`
	Link     job.Path    `json:"link,omitzero"`
	Content  string      `json:"content,omitzero"` // its SHA-256
	Mode     fs.FileMode `json:"mode,omitzero"`
	Size     int64       `json:"size,omitzero"`
	Modified int64       `json:"modified,omitzero"` // Unix nanoseconds, which make and Python's caches go by
}

// Capture puts the work tree around dir on disk, and returns the snapshot's id. The remarks are for the user.
func (s Snapshots) Capture(ctx context.Context, dir job.Path) (id string, remarks []string, err error) {
	root, found := findRoot(dir)
	if !found {
		return "", nil, fmt.Errorf("--snapshot copies the files that git tracks, and %s is not in a git work tree: "+
			"run `git init` and `git add` there, or leave the flag out", text.Clean(dir))
	}
	tracked, errTracked := git(ctx, root, "ls-files", "-z", "--recurse-submodules")
	untracked, errUntracked := git(ctx, root, "ls-files", "-z", "--others", "--exclude-standard", "--directory")
	if err := cmp.Or(errTracked, errUntracked); err != nil {
		return "", nil, fmt.Errorf("--snapshot: %w", err)
	}
	files, large, err := listFiles(root, slices.Compact(tracked))
	if err == nil {
		id, err = s.store(ctx, manifest{Version: formatVersion, Root: job.Path(root), Files: files})
	}
	if err != nil {
		return "", nil, fmt.Errorf("--snapshot of %s: %w", text.Clean(root), err)
	}
	code := slices.DeleteFunc(untracked, func(name string) bool { return !isCode(name) })
	if len(code) > 0 {
		remarks = append(remarks, "the snapshot leaves out what git does not track, so later edits still reach the job through "+some(code)+": use `git add`")
	}
	if len(large) > 0 {
		remarks = append(remarks, fmt.Sprintf("the snapshot leaves out files above %s, so the job reads the work tree's %s", largestFile, some(large)))
	}
	return id, remarks, nil
}

func isCode(name string) bool {
	return slices.Contains([]string{".py", ".sh", ".jl", ".R", ".yaml", ".yml", ".toml", ".gin"}, filepath.Ext(name))
}

func some(names []string) string {
	const shown = 3
	if len(names) > shown+1 {
		names = append(names[:shown:shown], fmt.Sprintf("%d more", len(names)-shown))
	}
	return text.Clean(text.List(names))
}

// listFiles checks the limits before anything is read.
func listFiles(root string, names []string) (files []file, large []string, err error) {
	if len(names) > mostFiles {
		return nil, nil, fmt.Errorf("git tracks %d files, and the limit is %d: stop tracking data, with `git rm --cached`", len(names), mostFiles)
	}
	var total config.Bytes
	for _, name := range names {
		path := filepath.Join(root, name)
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		case err != nil:
			return nil, nil, err
		case info.Mode().Type() == fs.ModeSymlink:
			target, err := os.Readlink(path)
			if err != nil {
				return nil, nil, err
			}
			files = append(files, file{Name: job.Path(name), Link: job.Path(target)})
		case config.Bytes(info.Size()) > largestFile:
			large = append(large, name)
		case info.Mode().IsRegular():
			total += config.Bytes(info.Size())
			files = append(files, file{Name: job.Path(name), Mode: info.Mode().Perm(), Modified: info.ModTime().UnixNano()})
		}
	}
	if total > largestSnapshot {
		return nil, nil, fmt.Errorf("the tracked files take %s, and the limit is %s: stop tracking data, with `git rm --cached`", total, largestSnapshot)
	}
	return files, large, nil
}

func (s Snapshots) store(ctx context.Context, m manifest) (id string, err error) {
	if err := errors.Join(os.MkdirAll(s.contents, 0o700), os.MkdirAll(s.manifests, 0o700)); err != nil {
		return "", err
	}
	// Prune must not remove contents that this has found and not yet listed.
	held, err := lock(s.contents, syscall.LOCK_SH)
	if err != nil {
		return "", err
	}
	defer held.Close()
	// A file system commits syncs that wait together as one.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := range m.Files {
		if f := &m.Files[i]; f.Link == "" {
			group.Go(func() error { return s.storeContent(ctx, m.Root, f) })
		}
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	data, err := json.Marshal(m)
	if err != nil {
		return "", err
	}
	if err := syncPath(s.contents); err != nil {
		return "", err
	}
	id = manifestID(data)
	if err := wholefile.Write(filepath.Join(s.manifests, id), data); err != nil {
		return "", err
	}
	return id, syncPath(s.manifests)
}

func (s Snapshots) storeContent(ctx context.Context, root job.Path, f *file) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(string(root), string(f.Name)))
	if err != nil {
		return err
	}
	f.Size = int64(len(data))
	f.Content = fmt.Sprintf("%x", sha256.Sum256(data))
	if path := filepath.Join(s.contents, f.Content); !wholefile.Exists(path) {
		return wholefile.Write(path, data)
	}
	return nil
}

func manifestID(data []byte) string { return fmt.Sprintf("%.12x", sha256.Sum256(data)) }

func (s Snapshots) load(id string) (m manifest, err error) {
	data, err := os.ReadFile(filepath.Join(s.manifests, id))
	if err != nil {
		return m, err
	}
	if manifestID(data) != id {
		return m, errors.New("its list of files is damaged")
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, err
	}
	if m.Version != formatVersion {
		return m, errors.New("it is from a newer release")
	}
	return m, nil
}
