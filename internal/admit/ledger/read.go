package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
)

const (
	// One user's files past this many are not read, so that a flood costs the others little.
	mostFilesPerUser = 2048
	mostKeptOpen     = 512
	abandonedDraft   = time.Minute
)

// LongestFreshness is the most that a heartbeat can promise.
const LongestFreshness = 30 * time.Second

// Contents are the entries and notices that count now, made safe to compute with and to print.
type Contents struct {
	Claims   []Claim   // oldest first
	Queues   []Queue   // those with a fresh heartbeat
	Closures []Closure // oldest first
	Bookings []Booking // the first published first
	// Reopened has when each card was last opened again, by UUID.
	Reopened map[string]time.Time
}

// A Reader reads a ledger again and again, and parses only what has changed.
type Reader struct {
	dir      string
	files    map[string]parsedFile   // by name
	bookings map[string]*bookingFile // by key
}

type parsedFile struct {
	path   string
	uid    int
	inode  uint64
	size   int64
	record record // empty if the file was malformed
	// open keeps a claim in sight from the moment that it is deleted, as logind does at logout, until it is put back.
	open *os.File
}

func (f *parsedFile) isNotice() bool { return strings.HasSuffix(f.path, noticeSuffix) }

func (f *parsedFile) owner() Owner { return Owner{ID: ownerID(f.uid, f.record.ID), UID: f.uid} }

func ownerID(uid int, id string) string { return strconv.Itoa(uid) + "-" + id }

// NewReader returns a reader of the ledger in dir.
func NewReader(dir string) *Reader { return &Reader{dir: dir} }

// Expect spares the next Read from decoding a queue's entry that this process has just written.
func (r *Reader) Expect(e *Entry) {
	e.mu.Lock()
	defer e.mu.Unlock()
	name := filepath.Base(e.file.path)
	known, read := r.files[name]
	if !read {
		return
	}
	known.size = int64(e.file.size)
	known.record = e.record
	known.record.Queue = new(*e.record.Queue)
	known.record.bound()
	r.files[name] = known
}

// Names lists the ledger's files. It is much cheaper than Read, and changes when a claim is made or released,
// and when a GPU is closed or opened again.
func (r *Reader) Names() ([]string, error) {
	dir, err := os.Open(r.dir)
	if err != nil {
		return nil, cannotRead(err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, fmt.Errorf("cannot read the ledger: %w", err)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), nil
}

func cannotRead(err error) error {
	if isShortage(err) {
		return fmt.Errorf("cannot read the ledger, so raise `ulimit -n`: %w", err)
	}
	return fmt.Errorf("cannot read the ledger, which must be a folder that all can write to (mode 1777): %w", err)
}

// isShortage tells the errors that say nothing of the file, so that it must not be taken for absent.
func isShortage(err error) bool { return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) }

// Read skips whatever is not a well-formed notice or locked entry, and removes this user's own dead ones.
func (r *Reader) Read() (Contents, error) {
	last := r.files
	s := scan{files: make(map[string]parsedFile, len(last)), perUser: map[int]int{}}
	r.files = s.files
	// Before the listing, which then has the new file of any that was put back meanwhile.
	for name, known := range last {
		if known.open != nil {
			s.readKept(name, known)
		}
	}
	names, err := r.Names()
	if err != nil {
		return Contents{}, err
	}
	for _, name := range names {
		if _, read := s.files[name]; read {
			continue
		}
		if err := s.readListed(r.dir, name, last[name]); err != nil {
			return Contents{}, err
		}
	}
	contents := contentsOf(s.files)
	contents.Bookings = r.readBookings(names, time.Now())
	return contents, nil
}

// QueuesWithReminders is for every command, so it spends nothing on decoding the other entries.
func QueuesWithReminders(dir string) ([]Queue, error) {
	names, err := NewReader(dir).Names()
	if err != nil {
		return nil, err
	}
	s := scan{files: map[string]parsedFile{}, perUser: map[int]int{}, onlyWith: []byte(`"reminders"`)}
	for _, name := range withSuffix(names, entrySuffix) {
		if err := s.readListed(dir, name, parsedFile{}); err != nil {
			return nil, err
		}
	}
	return contentsOf(s.files).Queues, nil
}

func contentsOf(files map[string]parsedFile) Contents {
	var contents Contents
	var notices []parsedFile
	seen := map[string]bool{}
	for _, file := range files {
		if file.isNotice() {
			notices = append(notices, file)
			continue
		}
		// While an entry is being put back, it has two files.
		if owner := file.owner(); !seen[owner.ID] {
			seen[owner.ID] = true
			contents.addEntry(file.record, owner)
		}
	}
	contents.addContainers(files)
	contents.addNotices(notices, time.Now())
	slices.SortFunc(contents.Claims, func(a, b Claim) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.ID, b.ID)) })
	slices.SortFunc(contents.Queues, func(a, b Queue) int { return strings.Compare(a.ID, b.ID) })
	slices.SortFunc(contents.Closures, func(a, b Closure) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.ID, b.ID)) })
	return contents
}

func (c *Contents) addEntry(r record, owner Owner) {
	switch {
	case r.Claim != nil:
		claim := *r.Claim
		claim.Owner = owner
		c.Claims = append(c.Claims, claim)
	case r.Queue != nil && r.Queue.fresh():
		queue := *r.Queue
		queue.Owner = owner
		c.Queues = append(c.Queues, queue)
	}
}

func (q *Queue) fresh() bool {
	left := q.FreshUntil - Uptime()
	return left > 0 && left <= LongestFreshness
}

// Share makes one of this user's claims a claim on so much of its GPUs' memory, and on what it lends, though another process holds it.
func (r *Reader) Share(id string, memory, lent config.Bytes) error {
	return r.Amend(id, func(claim *Claim) {
		claim.Whole = false
		claim.Trial = false
		claim.Memory = memory + lent
		claim.Lent = lent
	})
}

// Amend changes one of this user's claims, as it was last read, though another process holds it.
func (r *Reader) Amend(id string, edit func(*Claim)) error {
	for _, entry := range r.files {
		if entry.record.Claim == nil || entry.uid != os.Geteuid() || entry.owner().ID != id {
			continue
		}
		if entry.size > compactAfter {
			return errors.New("it has been changed too often")
		}
		file, err := os.OpenFile(entry.path, os.O_WRONLY|os.O_APPEND|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		amended := *entry.record.Claim
		edit(&amended)
		entry.record.Claim = &amended
		_, err = appendRecord(file, entry.record)
		return errors.Join(err, file.Close())
	}
	return os.ErrNotExist
}

// A scan is one pass over the ledger's files.
type scan struct {
	files    map[string]parsedFile // by name
	perUser  map[int]int
	keptOpen int
	// A file without this text is passed over.
	onlyWith []byte
}

func (s *scan) readKept(name string, known parsedFile) {
	file, ok := s.parse(int(known.open.Fd()), known.path, known)
	if !ok {
		known.open.Close()
		return
	}
	file.open = known.open
	s.keptOpen++
	s.files[name] = file
}

func (s *scan) readListed(dir, name string, known parsedFile) error {
	path := filepath.Join(dir, name)
	// These flags keep a symlink from leading elsewhere, and a FIFO or a lease from blocking.
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if isShortage(err) {
		return cannotRead(err)
	}
	if err != nil {
		return nil //nolint:nilerr // it has just gone, or is no file of the ledger's
	}
	file, ok := s.parse(fd, path, known)
	if !ok {
		unix.Close(fd)
		return nil
	}
	if file.record.Claim != nil && s.keptOpen < min(mostKeptOpen, proc.FileLimit()/8) {
		file.open = os.NewFile(uintptr(fd), name)
		s.keptOpen++
	} else {
		unix.Close(fd)
	}
	s.files[name] = file
	return nil
}

// parse reports false for a file that does not count. known is what the last scan found under the same name.
func (s *scan) parse(fd int, path string, known parsedFile) (parsedFile, bool) {
	var status unix.Stat_t
	err := unix.Fstat(fd, &status)
	if err != nil || status.Mode&unix.S_IFMT != unix.S_IFREG {
		return parsedFile{}, false
	}
	file := parsedFile{path: path, uid: int(status.Uid), inode: status.Ino, size: status.Size}
	if !file.isNotice() && !writeLocked(fd) {
		if file.uid == os.Geteuid() && abandoned(path, time.Unix(status.Mtim.Unix())) {
			os.Remove(path)
		}
		return parsedFile{}, false
	}
	s.perUser[file.uid]++
	if s.perUser[file.uid] > mostFilesPerUser || file.size > largestFile {
		return parsedFile{}, false
	}
	if !file.isNotice() && !strings.HasSuffix(path, entrySuffix) {
		return parsedFile{}, false
	}
	if known.inode == file.inode && known.size == file.size {
		file.record = known.record
		return file, true
	}
	content := make([]byte, file.size)
	n, err := unix.Pread(fd, content, 0)
	if err != nil || !bytes.Contains(content[:n], s.onlyWith) {
		return parsedFile{}, false
	}
	file.record, _ = lastRecord(content[:n])
	if file.isNotice() {
		// The kernel dates a file by a clock that lags by up to a tick.
		const tick = 20 * time.Millisecond
		file.record = file.record.asNotice(time.Unix(status.Ctim.Unix()).Add(tick))
	}
	return file, true
}

// abandoned is for a file that is not locked.
func abandoned(path string, modified time.Time) bool {
	if strings.HasSuffix(path, draftSuffix) {
		return time.Since(modified) > abandonedDraft
	}
	return strings.HasSuffix(path, entrySuffix)
}
