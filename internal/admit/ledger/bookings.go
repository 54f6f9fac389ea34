package ledger

import (
	"cmp"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/times"
)

// A booking is a file that needs no lock and is never changed, so that the kernel's date on it says which came first.
// What changes is said by the names and dates of files beside it:
//
//	cotenant-KEY.booking        the booking
//	cotenant-KEY-RANDOM.used    it was in use when this was made
//	cotenant-KEY.ended          the booking, renamed: it was withdrawn, and not deleted by logind
const (
	bookingSuffix = ".booking"
	usedSuffix    = ".used"
	endedSuffix   = ".ended"

	// One user's booking files past this many are not read.
	mostBookingsRead = 64
	// A reader goes on counting a deleted booking for this long, which gives its daemon the time to put it back.
	deletedCountsFor = 30 * time.Second
	endedStaysFor    = 2 * deletedCountsFor
)

// A Booking keeps some GPUs for one queue for a while.
type Booking struct {
	Owner  `json:"-"`
	Queue  string    `json:"queue"`
	Number int       `json:"number"` // among its queue's bookings
	GPUs   []string  `json:"gpus"`   // UUIDs
	From   time.Time `json:"from"`
	Until  time.Time `json:"until"`

	// The rest is the reader's knowledge. Used is zero if it never was.
	Key       string    `json:"-"`
	Published time.Time `json:"-"`
	Used      time.Time `json:"-"`
	Deleted   bool      `json:"-"`
	// Mine is set if the file is the reading user's own.
	Mine bool `json:"-"`
}

// Same reports whether two are one booking, which may have been published twice.
func (b *Booking) Same(other *Booking) bool {
	return b.UID == other.UID && b.Queue == other.Queue && b.Number == other.Number
}

func (b *Booking) bound() {
	b.Queue = boundText(b.Queue)
	b.GPUs = boundGPUs(b.GPUs)
	b.From = boundTime(b.From)
	b.Until = boundTime(b.Until)
}

// boundTime gives a time that can be written as JSON in any zone.
func boundTime(t time.Time) time.Time {
	first := time.Unix(0, 0)
	if t.Before(first) {
		return first
	}
	return times.Earlier(t, first.AddDate(7000, 0, 0)).Local()
}

// PublishBooking returns the booking's Key. The booking outlasts this process.
func PublishBooking(dir string, booking Booking) (string, error) {
	file, err := createFile(dir, bookingSuffix, record{Version: version, ID: randomName(), Booking: &booking})
	if err != nil {
		return "", err
	}
	return keyOf(filepath.Base(file.path), bookingSuffix), file.Close()
}

func keyOf(name, suffix string) string {
	return strings.TrimSuffix(strings.TrimPrefix(name, prefix), suffix)
}

// WithdrawBooking ends one of this user's bookings.
func WithdrawBooking(dir, key string) {
	base := filepath.Join(dir, prefix+key)
	if os.Rename(base+bookingSuffix, base+endedSuffix) != nil {
		os.Remove(base + bookingSuffix)
	}
}

// NoteBookingUsed says that one of this user's bookings is in use now.
func NoteBookingUsed(dir, key string) error {
	file, err := os.OpenFile(filepath.Join(dir, prefix+key+"-"+randomName()+usedSuffix), os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return cannotWrite(dir, err)
	}
	return file.Close()
}

// Bookings is the part of Read that gives the bookings.
func (r *Reader) Bookings() ([]Booking, error) {
	names, err := r.Names()
	if err != nil {
		return nil, err
	}
	return r.readBookings(names, time.Now()), nil
}

type bookingFile struct {
	booking *Booking // nil if the file is malformed
	status  unix.Stat_t
	seen    time.Time
}

func changedAt(status *unix.Stat_t) time.Time { return time.Unix(status.Ctim.Unix()) }

// readBookings gives those that have not ended, the first published first. It removes this user's files that are of no more use.
func (r *Reader) readBookings(names []string, now time.Time) []Booking {
	files := r.readBookingFiles(withSuffix(names, bookingSuffix), now)
	for key, known := range r.bookings {
		if files[key] == nil && known.booking != nil && now.Sub(known.seen) < deletedCountsFor && !r.hasEnded(key) {
			known.booking.Deleted = true
			files[key] = known
		}
	}
	r.bookings = files
	r.readUses(withSuffix(names, usedSuffix), now)
	for _, name := range withSuffix(names, endedSuffix) {
		r.removeIfOld(name, now)
	}
	return currentBookings(files, now)
}

func withSuffix(names []string, suffix string) (matching []string) {
	for _, name := range names {
		if strings.HasSuffix(name, suffix) {
			matching = append(matching, name)
		}
	}
	// So that all readers stop at the same files.
	slices.Sort(matching)
	return matching
}

func (r *Reader) stat(name string) (status unix.Stat_t, regular bool) {
	err := unix.Lstat(filepath.Join(r.dir, name), &status)
	return status, err == nil && status.Mode&unix.S_IFMT == unix.S_IFREG
}

func (r *Reader) hasEnded(key string) bool {
	_, found := r.stat(prefix + key + endedSuffix)
	return found
}

func (r *Reader) removeOwn(name string, status *unix.Stat_t) {
	if int(status.Uid) == os.Geteuid() {
		os.Remove(filepath.Join(r.dir, name))
	}
}

func (r *Reader) removeIfOld(name string, now time.Time) {
	status, found := r.stat(name)
	if found && now.Sub(changedAt(&status)) > endedStaysFor {
		r.removeOwn(name, &status)
	}
}

func (r *Reader) readBookingFiles(names []string, now time.Time) map[string]*bookingFile {
	files := map[string]*bookingFile{}
	perUser := map[uint32]int{}
	for _, name := range names {
		status, found := r.stat(name)
		if !found || status.Size > largestFile || perUser[status.Uid] == mostBookingsRead {
			continue
		}
		perUser[status.Uid]++
		key := keyOf(name, bookingSuffix)
		file := r.bookings[key]
		if file == nil || file.status.Ino != status.Ino || file.status.Ctim != status.Ctim {
			file = readBookingFile(filepath.Join(r.dir, name), key)
		}
		if file == nil {
			continue
		}
		file.seen = now
		files[key] = file
		if file.booking != nil && !file.booking.Until.After(now) {
			r.removeOwn(name, &status)
		}
	}
	return files
}

// readBookingFile gives nil if the file cannot be read now.
func readBookingFile(path, key string) *bookingFile {
	opened, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	defer opened.Close()
	file := &bookingFile{}
	err = unix.Fstat(int(opened.Fd()), &file.status)
	if err != nil || file.status.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	content, err := io.ReadAll(io.LimitReader(opened, largestFile))
	if err != nil {
		return nil
	}
	r, _ := lastRecord(content)
	if r.Booking != nil {
		uid := int(file.status.Uid)
		file.booking = r.Booking
		file.booking.Owner = Owner{ID: ownerID(uid, r.ID), UID: uid}
		file.booking.Key = key
		file.booking.Mine = uid == os.Geteuid()
		file.booking.Published = changedAt(&file.status)
	}
	return file
}

func (r *Reader) readUses(names []string, now time.Time) {
	for _, name := range names {
		key, _, _ := strings.Cut(keyOf(name, usedSuffix), "-")
		file := r.bookings[key]
		if file == nil || file.booking == nil {
			r.removeIfOld(name, now)
			continue
		}
		status, found := r.stat(name)
		if !found || status.Uid != file.status.Uid {
			continue
		}
		used := changedAt(&status)
		if used.After(file.booking.Used) {
			file.booking.Used = used
		}
		// Not at once: another reader may have listed this file and not the newer one.
		if file.booking.Used.After(used) && now.Sub(file.booking.Used) > time.Second {
			r.removeOwn(name, &status)
		}
	}
}

func currentBookings(files map[string]*bookingFile, now time.Time) []Booking {
	var bookings []Booking
	for file := range maps.Values(files) {
		if file.booking != nil && file.booking.Until.After(now) {
			bookings = append(bookings, *file.booking)
		}
	}
	all := slices.Clone(bookings)
	bookings = slices.DeleteFunc(bookings, func(b Booking) bool {
		putBack := func(other Booking) bool { return !other.Deleted && other.Same(&b) }
		return b.Deleted && slices.ContainsFunc(all, putBack)
	})
	slices.SortFunc(bookings, func(a, b Booking) int { return cmp.Or(a.Published.Compare(b.Published), strings.Compare(a.Key, b.Key)) })
	return bookings
}
