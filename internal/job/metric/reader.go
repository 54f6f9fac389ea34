package metric

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job/joblog"
)

// chunkSize is how much is read at once. A longer line is taken in parts.
const chunkSize = 64 << 10

// A buffer takes a chunk in its second half, and the last chunk's unfinished line just before it, so no chunk is copied.
type buffer [2 * chunkSize]byte

var spareBuffers = sync.Pool{New: func() any { return new(buffer) }}

// A Reader follows metrics through one log. It keeps its place in a file beside the log, so that a later Reader goes on
// from there, and nothing is lost when the log drops its middle. It is not safe for concurrent use.
type Reader struct {
	log      string
	followed []*followed
	unsaved  bool
}

type followed struct {
	settled *series
	// shown also has the values of the line that is still being written.
	shown *series
	find  finder
}

// Open goes on from what was saved, if anything was.
func Open(log string) *Reader {
	r := &Reader{log: log}
	var saved []*series
	content, err := os.ReadFile(r.savedPath())
	if err != nil || json.Unmarshal(content, &saved) != nil {
		return r // the log is read again
	}
	for _, s := range saved {
		if s != nil && s.Stride > 0 {
			r.followed = append(r.followed, &followed{settled: s, shown: s})
		}
	}
	return r
}

func (r *Reader) savedPath() string { return r.log + ".metrics" }

// Save writes the reader's place, if it has moved.
func (r *Reader) Save() error {
	if !r.unsaved {
		return nil
	}
	all := make([]*series, len(r.followed))
	for i, f := range r.followed {
		all[i] = f.settled
	}
	content, err := json.Marshal(all)
	if err != nil {
		return err
	}
	r.unsaved = false
	return wholefile.WriteUnsynced(r.savedPath(), content)
}

// Read takes in new output for about as long as the budget, and reports whether it came to the end.
// Once the log has ended, its last line counts as whole.
func (r *Reader) Read(rules []Rule, ended bool, budget time.Duration) (caughtUp bool, err error) {
	r.follow(rules)
	b := spareBuffers.Get().(*buffer)
	defer spareBuffers.Put(b)
	caughtUp = true
	for _, f := range r.followed {
		before := f.settled.Offset
		deadline := time.Now().Add(budget / time.Duration(len(rules)))
		err := f.read(r.log, ended, deadline, b)
		r.unsaved = r.unsaved || f.settled.Offset != before
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return false, err
		}
		caughtUp = caughtUp && err == nil
	}
	return caughtUp, nil
}

func (r *Reader) follow(rules []Rule) {
	known := r.followed
	r.followed = nil
	for _, rule := range rules {
		fresh := &series{Reading: Reading{Rule: rule}, Stride: 1}
		f := &followed{settled: fresh, shown: fresh}
		i := slices.IndexFunc(known, func(f *followed) bool { return f.settled.Rule == rule })
		if i >= 0 {
			f = known[i]
		}
		if f.find == nil {
			f.find = newFinder(rule)
		}
		r.followed = append(r.followed, f)
	}
}

func (f *followed) read(log string, ended bool, deadline time.Time, b *buffer) error {
	s := f.settled
	f.shown = s
	var unfinished []byte
	start := s.Offset
	err := joblog.Scan(log, start, b[chunkSize:], func(offset int64, output []byte) error {
		if s.Offset > start && time.Now().After(deadline) {
			return os.ErrDeadlineExceeded
		}
		lines := b[chunkSize-len(unfinished) : chunkSize+len(output)]
		// The lines on both sides of a gap may have been cut.
		if offset != s.Offset+int64(len(unfinished)) {
			cut := lineEnd(output)
			lines = output[cut:]
			s.Offset = offset + int64(cut)
		}
		whole := wholeLines(lines)
		f.find(s, lines[:whole])
		s.Offset += int64(whole)
		unfinished = b[chunkSize-len(lines[whole:]) : chunkSize]
		copy(unfinished, lines[whole:])
		return nil
	})
	if err != nil || len(unfinished) == 0 {
		return err
	}
	if ended {
		f.find(s, unfinished)
		s.Offset += int64(len(unfinished))
		return nil
	}
	// A progress bar's line ends only with its next drawing. A number at its very end may be half written.
	f.shown = s.clone()
	f.find(f.shown, bytes.TrimRightFunc(unfinished, mayBeInNumber))
	return nil
}

func mayBeInNumber(r rune) bool {
	return r < 0x80 && (isDigit(byte(r)) || isLetter(byte(r)) || bytes.ContainsRune([]byte("+-.,:"), r))
}

// wholeLines measures the lines that have ended. It leaves less than a chunk, and cuts a longer line after a comma if it can.
func wholeLines(output []byte) int {
	whole := bytes.LastIndexAny(output, "\r\n") + 1
	if len(output)-whole < chunkSize {
		return whole
	}
	whole = bytes.LastIndexByte(output, ',') + 1
	if len(output)-whole < chunkSize {
		return whole
	}
	return len(output)
}

// Offset is how much of the job's output has been read for every metric.
func (r *Reader) Offset() (offset int64) {
	for i, f := range r.followed {
		if i == 0 || f.settled.Offset < offset {
			offset = f.settled.Offset
		}
	}
	return offset
}

// Readings are as of the last Read.
func (r *Reader) Readings() []Reading {
	var readings []Reading
	for _, f := range r.followed {
		readings = append(readings, f.shown.Reading)
	}
	return readings
}

// Curve gives evenly spaced values of a metric, a few hundred at most.
func (r *Reader) Curve(name string) []Point {
	for _, f := range r.followed {
		if f.shown.Name == name {
			return f.shown.curve()
		}
	}
	return nil
}
