package ledger

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// An entry that has grown past this is started afresh, well before readers would refuse it.
const compactAfter = largestFile / 2

// An Entry is this process's own entry in the ledger. It is safe for concurrent use.
type Entry struct {
	dir string

	mu     sync.Mutex
	file   lockedFile // without a File once closed
	mark   mark
	record record
}

// Announce publishes a tentative claim. The caller then reads the others, and commits or releases it.
func Announce(dir string, claim Claim) (*Entry, error) {
	claim.Committed = false
	return publish(dir, record{Claim: &claim})
}

// Join publishes a queue's entry.
func Join(dir string, queue Queue) (*Entry, error) { return publish(dir, record{Queue: &queue}) }

func publish(dir string, r record) (*Entry, error) {
	r.Version = version
	r.ID = randomName()
	e := &Entry{dir: dir, record: r}
	if err := e.replaceFile(); err != nil {
		return nil, err
	}
	return e, nil
}

// Inherit takes up a claim whose File this process was started with.
func Inherit(file *os.File, dir string) (*Entry, error) {
	r, size, err := readClaim(file)
	if err != nil {
		return nil, fmt.Errorf("read the inherited claim: %w", err)
	}
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(file.Fd())))
	if err != nil {
		return nil, fmt.Errorf("find the inherited claim: %w", err)
	}
	e := &Entry{dir: dir, file: lockedFile{File: file, path: path, size: size}, record: r}
	e.mark = newMark(dir, e.ID())
	return e, nil
}

func readClaim(file *os.File) (r record, size int, err error) {
	content, err := io.ReadAll(io.NewSectionReader(file, 0, largestFile))
	if err != nil {
		return record{}, 0, err
	}
	r, _ = lastParsed(content, parseClaim)
	if r.Claim == nil {
		return record{}, 0, errors.New("it is not a claim")
	}
	return r, len(content), nil
}

// ID is the Owner.ID under which readers see the entry.
func (e *Entry) ID() string { return ownerID(os.Geteuid(), e.record.ID) }

// File is the locked file. The claim lasts until it is released, or until every process that has the file has gone.
func (e *Entry) File() *os.File {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.file.File
}

// Claim is what a claim's entry says, with what another process has amended.
func (e *Entry) Claim() Claim {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.takeInAmendments()
	claim := *e.record.Claim
	claim.Owner = Owner{ID: e.ID(), UID: os.Geteuid()}
	return claim
}

func (e *Entry) takeInAmendments() {
	if e.closed() {
		return
	}
	status, err := e.file.Stat()
	if err != nil || int(status.Size()) == e.file.size {
		return
	}
	amended, size, err := readClaim(e.file.File)
	if err == nil {
		e.record.Claim = amended.Claim
		e.file.size = size
	}
}

// Commit makes a tentative claim firm.
func (e *Entry) Commit() error { return e.change(func(r *record) { r.Claim.Committed = true }) }

// SetPID says that the processes at or below pid use the claim.
func (e *Entry) SetPID(pid int) error { return e.change(func(r *record) { r.Claim.PID = pid }) }

// Supervise is SetPID for a holder that follows the claim's deadline.
func (e *Entry) Supervise(pid int) error {
	return e.change(func(r *record) {
		r.Claim.PID = pid
		r.Claim.FollowsDeadline = true
	})
}

// Update replaces what a queue's entry says.
func (e *Entry) Update(queue Queue) error { return e.change(func(r *record) { r.Queue = &queue }) }

// Restore puts the file back if it was deleted, as logind does at logout, and starts it afresh if amendments have filled it.
// A holder calls it twice a second.
func (e *Entry) Restore() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed() || !e.file.deleted() && !e.file.full() {
		return nil
	}
	// Another process may have changed the claim: see Reader.Amend.
	if amended, _, err := readClaim(e.file.File); err == nil {
		e.record.Claim = amended.Claim
	}
	return e.replaceFile()
}

// Close lets go of this process's copy, and leaves the entry to the children that have its File.
func (e *Entry) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.mark.remove()
	if !e.closed() {
		e.file.Close()
		e.file = lockedFile{}
	}
}

// Release ends the entry, whoever else has its File.
func (e *Entry) Release() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.mark.remove()
	e.removeFile()
}

func (e *Entry) closed() bool { return e.file.File == nil }

func (e *Entry) change(edit func(*record)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed() {
		return os.ErrClosed
	}
	edit(&e.record)
	if e.file.size > compactAfter || e.file.deleted() {
		return e.replaceFile()
	}
	written, err := appendRecord(e.file.File, e.record)
	e.file.size += written
	if err != nil {
		return cannotWrite(e.dir, err)
	}
	return nil
}

// replaceFile makes the new file before it removes the old, so that readers always find one.
func (e *Entry) replaceFile() error {
	file, err := createFile(e.dir, entrySuffix, e.record)
	if err != nil {
		return err
	}
	e.removeFile()
	e.file = file
	if e.record.Claim != nil {
		// The folder may be a new one too.
		former := e.mark
		e.mark = newMark(e.dir, e.ID())
		former.remove()
	}
	return nil
}

func (e *Entry) removeFile() {
	if e.closed() {
		return
	}
	os.Remove(e.file.path)
	// Readers go on counting a deleted file for as long as it is locked.
	_ = setLock(e.file.File, unix.F_UNLCK)
	e.file.Close()
	e.file = lockedFile{}
}
