package link

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// keyLife is a little less than the hour for which a daemon keeps the answer to a key.
	keyLife   = 55 * time.Minute
	keyPrefix = "unanswered-"
)

// A submissionKey is kept as an empty file, named by the submission's digest and the key. The file is locked by the
// command that is sending it, so two like commands at once have a key each, and one that is killed leaves its key.
type submissionKey struct {
	value string
	// repeated is set if an earlier command has sent it, and got no answer.
	repeated bool
	path     string
	file     *os.File // nil if it cannot be kept
}

// takeKey gives the key that a like submission has left, or else a new one. It deletes those that are too old.
func takeKey(folder, digest string) submissionKey {
	entries, _ := os.ReadDir(folder) // without the folder, nothing was kept
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), keyPrefix) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > keyLife {
			os.Remove(path)
		}
		value, same := strings.CutPrefix(entry.Name(), keyPrefix+digest+"-")
		if !same || strings.HasSuffix(value, draftSuffix) {
			continue
		}
		if file, err := tryLock(path, 0); err == nil {
			return submissionKey{value: value, repeated: true, path: path, file: file}
		}
	}
	return newKey(folder, digest)
}

const draftSuffix = ".new"

// newKey gives the file its name only once it is locked, or a like command could take it meanwhile.
func newKey(folder, digest string) submissionKey {
	key := submissionKey{value: rand.Text()}
	key.path = filepath.Join(folder, keyPrefix+digest+"-"+key.value)
	key.file, _ = tryLock(key.path+draftSuffix, os.O_CREATE) // without it, the key is not kept
	if key.file != nil && os.Rename(key.path+draftSuffix, key.path) != nil {
		key.release()
		key.file = nil
	}
	return key
}

// forget must come before release.
func (k submissionKey) forget() { os.Remove(k.path) }

func (k submissionKey) release() {
	if k.file != nil {
		k.file.Close()
	}
}
