package ledger

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	prefix      = "cotenant-"
	suffix      = ".entry"
	draftSuffix = ".draft"
	// An entry that has grown past this is started afresh, well before readers would refuse it.
	compactAfter = largestEntry / 2
)

// An Entry is this process's own entry in the ledger. It is safe for concurrent use.
type Entry struct {
	dir string

	mu      sync.Mutex
	file    *os.File // nil once closed
	path    string
	record  record
	written int
}

// Announce publishes a tentative claim. The caller then reads the others, and commits or releases it.
func Announce(dir string, claim Claim) (*Entry, error) {
	claim.Committed = false
	return publish(dir, record{Claim: &claim})
}

// Join publishes a queue's entry.
func Join(dir string, queue Queue) (*Entry, error) { return publish(dir, record{Queue: &queue}) }

func publish(dir string, r record) (*Entry, error) {
	r.Version, r.ID = version, randomName()
	e := &Entry{dir: dir, record: r}
	if err := e.create(); err != nil {
		return nil, err
	}
	return e, nil
}

func randomName() string { return rand.Text()[:16] }

// Inherit takes up a claim whose File this process was started with.
func Inherit(file *os.File, dir string) (*Entry, error) {
	r, size, err := readRecord(file)
	if err != nil {
		return nil, fmt.Errorf("read the inherited claim: %w", err)
	}
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(file.Fd())))
	if err != nil {
		return nil, fmt.Errorf("find the inherited claim: %w", err)
	}
	return &Entry{dir: dir, file: file, path: path, record: r, written: size}, nil
}

func readRecord(file *os.File) (r record, size int, err error) {
	content, err := io.ReadAll(io.NewSectionReader(file, 0, largestEntry))
	if r, ok := lastRecord(content); ok && r.Claim != nil {
		return r, len(content), err
	}
	return r, 0, errors.Join(err, errors.New("it is not a claim"))
}

// ID is the Owner.ID under which readers see the entry.
func (e *Entry) ID() string { return ownerID(os.Geteuid(), e.record.ID) }

// File is the locked file. The claim lasts until it is released, or until every process that has the file has gone.
func (e *Entry) File() *os.File {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.file
}

// Commit makes a tentative claim firm.
func (e *Entry) Commit() error { return e.change(func(r *record) { r.Claim.Committed = true }) }

// SetPID says that the processes at or below pid use the claim.
func (e *Entry) SetPID(pid int) error { return e.change(func(r *record) { r.Claim.PID = pid }) }

// Update replaces what a queue's entry says.
func (e *Entry) Update(queue Queue) error { return e.change(func(r *record) { r.Queue = &queue }) }

// Restore puts the file back if it was deleted, as logind does at logout. A holder calls it twice a second.
func (e *Entry) Restore() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.file == nil || !e.deleted() {
		return nil
	}
	if amended, _, err := readRecord(e.file); err == nil {
		e.record.Claim = amended.Claim
	}
	return e.create()
}

// Close lets go of this process's copy, and leaves the entry to the children that have its File.
func (e *Entry) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.file != nil {
		e.file.Close()
		e.file = nil
	}
}

// Release ends the entry, whoever else has its File.
func (e *Entry) Release() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.remove()
}

func (e *Entry) remove() {
	if e.file != nil {
		os.Remove(e.path)
		// Readers go on counting a deleted file for as long as it is locked.
		_ = unix.FcntlFlock(e.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
		e.file.Close()
		e.file = nil
	}
}

func (e *Entry) change(edit func(*record)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.file == nil {
		return os.ErrClosed
	}
	edit(&e.record)
	if e.written > compactAfter || e.deleted() {
		return e.create()
	}
	n, err := appendRecord(e.file, e.record)
	e.written += n
	return e.explain(err)
}

func (e *Entry) deleted() bool {
	var status syscall.Stat_t
	return syscall.Fstat(int(e.file.Fd()), &status) == nil && status.Nlink == 0
}

// create takes a new name each time, because another user could have taken the old one.
func (e *Entry) create() error {
	base := filepath.Join(e.dir, prefix+randomName())
	// Private until it is locked, so that nobody else's read lock can come first.
	file, err := os.OpenFile(base+draftSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return e.explain(err)
	}
	n, err := appendRecord(file, e.record)
	err = errors.Join(err, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}), file.Chmod(0o644))
	if err == nil {
		err = os.Rename(base+draftSuffix, base+suffix)
	}
	if err != nil {
		os.Remove(base + draftSuffix)
		file.Close()
		return e.explain(err)
	}
	e.remove()
	e.file, e.path, e.written = file, base+suffix, n
	return nil
}

// appendRecord begins with a newline, which ends any stray bytes that a job wrote to its inherited descriptor.
func appendRecord(file *os.File, r record) (int, error) {
	line, err := json.Marshal(r)
	if err != nil {
		return 0, err
	}
	return file.Write(fmt.Appendf(nil, "\n%s\n", line))
}

func (e *Entry) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the ledger in %s, which must exist, have space and be writable by all (mode 1777): %w", e.dir, err)
}
