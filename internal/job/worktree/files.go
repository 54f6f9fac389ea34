package worktree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/wholefile"
)

// renameToFree renames, but gives fs.ErrExist where that would replace something.
func renameToFree(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // NFS lacks the flag
		err = unix.EEXIST
		if !wholefile.Exists(to) {
			err = unix.Rename(from, to)
		}
	}
	if err != nil {
		return &fs.PathError{Op: "rename to", Path: to, Err: err}
	}
	return nil
}

// withTag gives result.TAG.csv, and from the second on result.TAG-2.csv.
func withTag(name, tag string, n int) string {
	if n > 1 {
		tag = fmt.Sprintf("%s-%d", tag, n)
	}
	extension := filepath.Ext(strings.TrimPrefix(filepath.Base(name), "."))
	return strings.TrimSuffix(name, extension) + "." + tag + extension
}

// moveAcross has place rename a path into a folder. On another file system place gets a whole copy, and the original goes last.
func moveAcross(from, folder string, place func(whole string) error) error {
	err := place(from)
	if !errors.Is(err, syscall.EXDEV) {
		return err
	}
	partial, err := os.MkdirTemp(folder, ".cotenant-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	whole := filepath.Join(partial, "whole")
	if err := copyTree(from, whole); err != nil {
		return err
	}
	if err := place(whole); err != nil {
		return err
	}
	if err := syncPath(folder); err != nil {
		return err
	}
	return removeTree(from)
}

func copyTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		target := to + strings.TrimPrefix(path, from)
		switch {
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

// removeTree also removes folders that a job has made read-only.
func removeTree(top string) error {
	if os.RemoveAll(top) == nil {
		return nil
	}
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what is still in the way
		}
		return nil
	})
	return os.RemoveAll(top)
}

// addedTo gives the rest of a small file that begins with all of another.
func addedTo(shorter, longer string) (rest []byte, extends bool) {
	start, ok := readSmall(shorter)
	if !ok {
		return nil, false
	}
	whole, ok := readSmall(longer)
	if !ok {
		return nil, false
	}
	return bytes.CutPrefix(whole, start)
}

// readSmall reads only a plain file that has no other name, which a change to it would reach too.
func readSmall(path string) ([]byte, bool) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || config.Bytes(info.Size()) > largestFile || info.Sys().(*syscall.Stat_t).Nlink > 1 {
		return nil, false
	}
	content, err := os.ReadFile(path)
	return content, err == nil
}

func appendTo(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}

func lock(dir string, how int) (*os.File, error) {
	file, err := os.OpenFile(dir+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// below gives a path relative to a folder that holds it.
func below(dir, path string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, err == nil && rel != ".." && !strings.HasPrefix(rel, "../")
}
