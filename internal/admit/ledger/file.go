package ledger

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	prefix      = "cotenant-"
	entrySuffix = ".entry"
	// The first release deletes an entry that is not locked, and leaves files with other endings alone.
	noticeSuffix = ".notice"
	draftSuffix  = ".draft"
	largestFile  = 128 << 10
)

func randomName() string { return rand.Text()[:16] }

// IsEntry tells an entry's file by its path, as /proc gives it for a descriptor.
func IsEntry(path string) bool {
	name := strings.TrimSuffix(filepath.Base(path), " (deleted)")
	return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, entrySuffix)
}

// A lockedFile is one that this process holds.
type lockedFile struct {
	*os.File
	path string
	size int
}

// createFile takes a new name each time, because another user could have taken the old one.
func createFile(dir, suffix string, r record) (lockedFile, error) {
	base := filepath.Join(dir, prefix+randomName())
	// Private until it is locked, so that nobody else's read lock can come first.
	file, err := os.OpenFile(base+draftSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return lockedFile{}, cannotWrite(dir, err)
	}
	size, err := appendRecord(file, r)
	err = errors.Join(err, setLock(file, unix.F_WRLCK), file.Chmod(0o644))
	if err == nil {
		err = os.Rename(base+draftSuffix, base+suffix)
	}
	if err != nil {
		os.Remove(base + draftSuffix)
		file.Close()
		return lockedFile{}, cannotWrite(dir, err)
	}
	return lockedFile{File: file, path: base + suffix, size: size}, nil
}

func cannotWrite(dir string, err error) error {
	return fmt.Errorf("cannot write to the ledger in %s, which must exist, have space and be writable by all (mode 1777): %w", dir, err)
}

func setLock(file *os.File, kind int16) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind})
}

// writeLocked asks with a read lock, which only a write lock hinders, and only the file's owner can take one of those.
func writeLocked(fd int) bool {
	probe := unix.Flock_t{Type: unix.F_RDLCK}
	err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &probe)
	return err == nil && probe.Type == unix.F_WRLCK
}

func (f lockedFile) deleted() bool {
	var status unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &status)
	return err == nil && status.Nlink == 0
}

func (f lockedFile) full() bool {
	status, err := f.Stat()
	return err == nil && status.Size() > compactAfter
}

// appendRecord begins with a newline, which ends any stray bytes that a job wrote to its inherited descriptor.
func appendRecord(file *os.File, r record) (int, error) {
	var encoded any = r
	if r.Claim != nil {
		encoded = claimRecord{Version: r.Version, ID: r.ID, Claim: r.Claim}
	}
	line, err := json.Marshal(encoded)
	if err != nil {
		return 0, err
	}
	return file.Write(fmt.Appendf(nil, "\n%s\n", line))
}

// lastRecord gives the last whole line of a file, within bounds.
func lastRecord(content []byte) (record, bool) { return lastParsed(content, parseRecord) }

func lastParsed(content []byte, parse func([]byte) (record, bool)) (record, bool) {
	const mostLinesTried = 16
	for tried := 0; len(content) > 0 && tried < mostLinesTried; {
		start := bytes.LastIndexByte(content, '\n') + 1
		line := content[start:]
		content = content[:max(start-1, 0)]
		if !bytes.HasPrefix(line, []byte("{")) {
			continue
		}
		tried++
		if r, ok := parse(line); ok {
			return r, true
		}
	}
	return record{}, false
}

func parseRecord(line []byte) (record, bool) {
	var r record
	err := json.Unmarshal(line, &r)
	return accept(r, err)
}

func parseClaim(line []byte) (record, bool) {
	var c claimRecord
	err := json.Unmarshal(line, &c)
	return accept(record{Version: c.Version, ID: c.ID, Claim: c.Claim}, err)
}

// accept takes what was decoded, and the decoder's error.
func accept(r record, err error) (record, bool) {
	// A later release may have given another type to a field that this one could do without.
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped && r.Version > version {
		err = nil
	}
	if err != nil || r.Version <= 0 {
		return record{}, false
	}
	r.bound()
	return r, true
}
