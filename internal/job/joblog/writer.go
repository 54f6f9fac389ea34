// Package joblog writes and reads the output of one attempt of a job.
//
// A log starts as one plain file. Past half its limit it goes on in a folder beside that file, in segments named by
// the offset of their first byte, and the oldest of these go. Nothing is ever renamed or rewritten, so readers need no lock.
package joblog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"cotenant/config"
)

const (
	segmentsSuffix = ".more"
	smallestLimit  = 4 * config.KiB
)

// A Writer keeps the start and the end of what it is given. It is not safe for concurrent use.
type Writer struct {
	path  string
	limit int64

	file     *os.File // nil when the next write must open one
	room     int64    // what the current file may still take
	offset   int64    // bytes ever written
	removed  int64
	segments []int64 // the offsets of those on disk
	midLine  bool

	lost  int64
	cause error
}

// NewWriter starts a log of at most limit bytes.
func NewWriter(path string, limit config.Bytes) *Writer {
	w := &Writer{path: path, limit: int64(max(limit, smallestLimit))}
	_ = w.openNext() // each write tries again
	return w
}

// Write never fails, because a job matters more than its log. What the disk refuses is dropped,
// and the log says so once there is space again.
func (w *Writer) Write(output []byte) (int, error) {
	recorded := w.recordLoss()
	if !recorded {
		w.lost += int64(len(output))
		return len(output), nil
	}
	n, err := w.append(output)
	if err != nil {
		w.lost = int64(len(output) - n)
		w.cause = err
	}
	return len(output), nil
}

// Remark adds a line of cotenant's own.
func (w *Writer) Remark(sentence string) {
	w.recordLoss()
	_, _ = w.Write(remark(w.midLine, sentence))
}

// Close reports output that was lost without the log being able to say so.
func (w *Writer) Close() error {
	var err error
	recorded := w.recordLoss()
	if !recorded {
		err = errors.New(w.loss())
	}
	if w.file != nil {
		err = errors.Join(err, w.file.Close())
	}
	return err
}

func remark(midLine bool, sentence string) []byte {
	line := "\n[cotenant: " + sentence + "]\n"
	if midLine {
		return []byte(line)
	}
	return []byte(line[1:])
}

func (w *Writer) loss() string {
	cause := w.cause
	if failed, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = failed.Err
	}
	return fmt.Sprintf("%s of output could not be written to the log: %v", config.Bytes(w.lost), cause)
}

func (w *Writer) recordLoss() (recorded bool) {
	if w.lost == 0 {
		return true
	}
	if _, err := w.append(remark(w.midLine, w.loss())); err != nil {
		return false
	}
	w.lost = 0
	return true
}

func (w *Writer) append(output []byte) (written int, err error) {
	for written < len(output) {
		if w.file == nil {
			if err := w.openNext(); err != nil {
				return written, err
			}
		}
		piece, fills := w.fit(output[written:])
		w.makeRoom(int64(len(piece)))
		n, err := w.file.Write(piece)
		written += n
		w.offset += int64(n)
		w.room -= int64(n)
		if n > 0 {
			w.midLine = piece[n-1] != '\n'
		}
		if err != nil {
			return written, err
		}
		if fills {
			_ = w.file.Close() // a late error from NFS has no cure here
			w.file = nil
		}
	}
	return written, nil
}

// fit cuts output to what the current file takes, at the end of a line where it can.
func (w *Writer) fit(output []byte) (piece []byte, fills bool) {
	if int64(len(output)) <= w.room {
		return output, false
	}
	piece = output[:w.room]
	if end := bytes.LastIndexByte(piece, '\n'); end >= 0 {
		return piece[:end+1], true
	}
	startsLongLine := w.room < w.limit/64 && !w.midLine
	if startsLongLine {
		return nil, true
	}
	return piece, true
}

func (w *Writer) openNext() error {
	path := w.path
	room := w.limit / 2
	if w.offset > 0 {
		path = segmentPath(w.path, w.offset)
		room = w.limit / 16
	}
	const flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	file, err := os.OpenFile(path, flags, 0o600)
	// Only the last folder is made: a state folder that the user has deleted must stay deleted.
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Mkdir(filepath.Dir(path), 0o700)
		file, err = os.OpenFile(path, flags, 0o600)
	}
	if err != nil {
		return err
	}
	if w.offset > 0 {
		w.segments = append(w.segments, w.offset)
	}
	w.file = file
	w.room = room
	return nil
}

func (w *Writer) makeRoom(size int64) {
	for w.offset-w.removed+size > w.limit && len(w.segments) > 1 {
		_ = os.Remove(segmentPath(w.path, w.segments[0]))
		w.removed += w.segments[1] - w.segments[0]
		w.segments = w.segments[1:]
	}
}

func segmentPath(log string, offset int64) string {
	return filepath.Join(log+segmentsSuffix, strconv.FormatInt(offset, 10))
}
