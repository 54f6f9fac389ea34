// Package wholefile replaces a file in one step, so that no reader finds half of it. The file is private to its user.
package wholefile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write leaves the old content or the new, even after a power cut.
func Write(path string, content []byte) error { return write(path, content, true) }

// WriteUnsynced does not wait for the disk, so a power cut can leave the file empty.
func WriteUnsynced(path string, content []byte) error { return write(path, content, false) }

func write(path string, content []byte, sync bool) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err == nil && sync {
		err = draft.Sync()
	}
	err = errors.Join(err, draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		os.Remove(draft.Name())
	}
	return err
}
