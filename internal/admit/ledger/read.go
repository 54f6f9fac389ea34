package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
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
)

const (
	largestEntry = 128 << 10
	// One user's entries past this many are not read, so that a flood costs the others little.
	mostEntriesPerUser = 2048
	mostKeptOpen       = 512
	abandonedDraft     = time.Minute
)

// LongestFreshness is the most that a heartbeat can promise.
const LongestFreshness = 30 * time.Second

// Contents are the entries that count now, made safe to compute with and to print.
type Contents struct {
	Claims []Claim // oldest first
	Queues []Queue // those with a fresh heartbeat
}

// A Reader reads a ledger again and again, and parses only what has changed.
type Reader struct {
	dir    string
	parsed map[string]parsed
}

type parsed struct {
	uid    int
	inode  uint64
	size   int64
	record record // without a claim or a queue if the file was malformed
	// file keeps a claim in sight from the moment that it is deleted, as logind does at logout, until it is put back.
	file *os.File
}

// NewReader returns a reader of the ledger in dir.
func NewReader(dir string) *Reader { return &Reader{dir: dir} }

// Names lists the entries' files. It is much cheaper than Read, and changes when a claim is made or released.
func (r *Reader) Names() ([]string, error) {
	dir, err := os.Open(r.dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the ledger, which must be a folder that all can write to (mode 1777): %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, fmt.Errorf("cannot read the ledger: %w", err)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), nil
}

// Read skips whatever is not a well-formed, locked entry, and removes this user's own dead ones.
func (r *Reader) Read() (Contents, error) {
	last, perUser, kept := r.parsed, map[int]int{}, 0
	r.parsed = make(map[string]parsed, len(last))
	// Before the listing, which then has the new file of any that was put back meanwhile.
	for name, known := range last {
		if known.file == nil {
			continue
		}
		if entry, ok := r.readOpen(int(known.file.Fd()), name, known, perUser); ok {
			entry.file, kept = known.file, kept+1
			r.parsed[name] = entry
		} else {
			known.file.Close()
		}
	}
	names, err := r.Names()
	if err != nil {
		return Contents{}, err
	}
	for _, name := range names {
		if _, read := r.parsed[name]; read {
			continue
		}
		// These flags keep a symlink from leading elsewhere, and a FIFO or a lease from blocking.
		fd, err := unix.Open(filepath.Join(r.dir, name), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		entry, ok := r.readOpen(fd, name, last[name], perUser)
		if ok && entry.record.Claim != nil && kept < mostKeptOpen {
			entry.file, kept = os.NewFile(uintptr(fd), name), kept+1
		} else {
			unix.Close(fd)
		}
		if ok {
			r.parsed[name] = entry
		}
	}
	var contents Contents
	seen := map[string]bool{}
	for _, entry := range r.parsed {
		// While an entry is being put back, it has two files.
		if owner := (Owner{ID: ownerID(entry.uid, entry.record.ID), UID: entry.uid}); !seen[owner.ID] {
			seen[owner.ID] = true
			contents.add(entry.record, owner)
		}
	}
	slices.SortFunc(contents.Claims, func(a, b Claim) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.ID, b.ID)) })
	slices.SortFunc(contents.Queues, func(a, b Queue) int { return strings.Compare(a.ID, b.ID) })
	return contents, nil
}

// Share turns one of this user's claims on whole GPUs into a claim on some of their memory, though another process holds it.
func (r *Reader) Share(id string, memory config.Bytes) error {
	for name, entry := range r.parsed {
		if entry.record.Claim == nil || entry.uid != os.Geteuid() || ownerID(entry.uid, entry.record.ID) != id {
			continue
		}
		file, err := os.OpenFile(filepath.Join(r.dir, name), os.O_WRONLY|os.O_APPEND|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		shared := *entry.record.Claim
		shared.Whole, shared.Memory = false, memory
		entry.record.Claim = &shared
		_, err = appendRecord(file, entry.record)
		return errors.Join(err, file.Close())
	}
	return os.ErrNotExist
}

func ownerID(uid int, id string) string { return strconv.Itoa(uid) + "-" + id }

func (c *Contents) add(r record, owner Owner) {
	switch {
	case r.Claim != nil:
		claim := *r.Claim
		claim.Owner = owner
		c.Claims = append(c.Claims, claim)
	case r.Queue != nil:
		queue := *r.Queue
		queue.Owner = owner
		if now := Uptime(); queue.FreshUntil > now && queue.FreshUntil <= now+LongestFreshness {
			c.Queues = append(c.Queues, queue)
		}
	}
}

func (r *Reader) readOpen(fd int, name string, known parsed, perUser map[int]int) (entry parsed, ok bool) {
	var status unix.Stat_t
	if unix.Fstat(fd, &status) != nil || status.Mode&unix.S_IFMT != unix.S_IFREG {
		return entry, false
	}
	uid := int(status.Uid)
	if !writeLocked(fd) {
		if uid == os.Geteuid() && abandoned(name, time.Unix(status.Mtim.Unix())) {
			os.Remove(filepath.Join(r.dir, name))
		}
		return entry, false
	}
	if perUser[uid]++; perUser[uid] > mostEntriesPerUser || status.Size > largestEntry || !strings.HasSuffix(name, suffix) {
		return entry, false
	}
	if known.inode == status.Ino && known.size == status.Size {
		known.file = nil
		return known, true
	}
	content := make([]byte, status.Size)
	n, err := unix.Pread(fd, content, 0)
	if err != nil {
		return entry, false
	}
	last, _ := lastRecord(content[:n])
	return parsed{uid: uid, inode: status.Ino, size: status.Size, record: last}, true
}

// writeLocked asks with a read lock, which only a write lock hinders, and only the file's owner can take one of those.
func writeLocked(fd int) bool {
	probe := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &probe) == nil && probe.Type == unix.F_WRLCK
}

func abandoned(name string, modified time.Time) bool {
	return strings.HasSuffix(name, suffix) || (strings.HasSuffix(name, draftSuffix) && time.Since(modified) > abandonedDraft)
}

func lastRecord(content []byte) (record, bool) {
	const mostLinesTried = 16
	for tried := 0; len(content) > 0 && tried < mostLinesTried; {
		start := bytes.LastIndexByte(content, '\n') + 1
		line := content[start:]
		content = content[:max(start-1, 0)]
		if !bytes.HasPrefix(line, []byte("{")) {
			continue
		}
		tried++
		var r record
		err := json.Unmarshal(line, &r)
		// A later release may have given another type to a field that this one could do without.
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); (err == nil || (mistyped && r.Version > version)) && r.Version > 0 {
			return r.tamed(), true
		}
	}
	return record{}, false
}
