package joblog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"cotenant/config"
)

// A view is what is left of a log at one moment, read as if it were one file.
type view struct {
	pieces []piece
	files  []*os.File
	size   int64
	// end is the offset, in the job's whole output, at which the next view goes on.
	end     int64
	written time.Time
}

type piece struct {
	*io.SectionReader
	start  int64 // in the view
	offset int64 // in the job's output
}

// notTheJobs is the offset of the line that stands for a gap.
const notTheJobs = -1

// openView holds the log's files open, so that rotation cannot take them away. It begins at an offset in the job's output.
func openView(path string, from int64) (*view, error) {
	// Listed first: a file that has a successor is complete, so a gap that is seen is a real one.
	offsets, err := listSegments(path)
	if err != nil {
		return nil, err
	}
	v := &view{end: from}
	err = v.add(path, 0)
	for i, offset := range offsets {
		alreadyRead := i+1 < len(offsets) && offsets[i+1] <= from
		if err == nil && !alreadyRead {
			err = v.add(segmentPath(path, offset), offset)
		}
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func listSegments(path string) (offsets []int64, err error) {
	// A listing made during rotation can miss a segment, and still hold the next. One made afterwards cannot.
	newest := int64(-1)
	for range 2 {
		entries, err := os.ReadDir(path + segmentsSuffix)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		offsets = offsets[:0]
		for _, entry := range entries {
			if offset, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil && (newest < 0 || offset <= newest) {
				offsets = append(offsets, offset)
			}
		}
		if len(offsets) == 0 {
			break
		}
		newest = slices.Max(offsets)
	}
	slices.Sort(offsets)
	return offsets, nil
}

func (v *view) add(path string, offset int64) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	v.files = append(v.files, file)
	info, err := file.Stat()
	if err != nil || offset+info.Size() <= v.end {
		return err
	}
	if gap := offset - v.end; gap > 0 {
		line := remark(!v.endsLine(), fmt.Sprintf("%s left out here, to keep the log within keep.log_size", config.Bytes(gap)))
		v.append(bytes.NewReader(line), 0, int64(len(line)), notTheJobs)
		v.end = offset
	}
	v.append(file, v.end-offset, offset+info.Size()-v.end, v.end)
	v.written = info.ModTime()
	v.end = offset + info.Size()
	return nil
}

func (v *view) append(source io.ReaderAt, from, size, offset int64) {
	v.pieces = append(v.pieces, piece{io.NewSectionReader(source, from, size), v.size, offset})
	v.size += size
}

func (v *view) endsLine() bool {
	if v.size == 0 {
		return false
	}
	var last [1]byte
	_, _ = v.ReadAt(last[:], v.size-1)
	return last[0] == '\n'
}

func (v *view) close() {
	for _, file := range v.files {
		file.Close()
	}
}

// ReadAt implements io.ReaderAt.
func (v *view) ReadAt(into []byte, at int64) (read int, err error) {
	for _, p := range v.pieces {
		if from := at + int64(read) - p.start; from >= 0 && from < p.Size() && read < len(into) {
			n, err := p.ReadAt(into[read:min(int64(len(into)), int64(read)+p.Size()-from)], from)
			read += n
			if err != nil {
				return read, err
			}
		}
	}
	if read < len(into) {
		return read, io.EOF
	}
	return read, nil
}

func (v *view) copy(w io.Writer, from, to int64) error {
	_, err := io.Copy(w, io.NewSectionReader(v, from, to-from))
	return err
}

// startOfTail is 0 without a number of lines.
func (v *view) startOfTail(lines config.Maybe[int]) (int64, error) {
	if !lines.Known {
		return 0, nil
	}
	starts, _, err := v.lastLines(lines.Value, math.MaxInt64)
	if len(starts) == 0 {
		return v.size, err
	}
	return starts[0], err
}

// lastLines finds where each of the last n lines starts, in order, reading at most about budget bytes.
// The search is exhausted when asking for more lines would find no more.
func (v *view) lastLines(n int, budget int64) (starts []int64, exhausted bool, err error) {
	var buffer []byte
	// The last byte belongs to the last line, even when it is a newline.
	at := v.size - 1
	floor := max(0, v.size-budget)
	for size := int64(4 << 10); at > floor && len(starts) < n; size = min(4*size, 256<<10) {
		length := int(min(size, at-floor))
		buffer = slices.Grow(buffer[:0], length)[:length]
		at -= int64(length)
		if _, err := v.ReadAt(buffer, at); err != nil {
			return nil, false, err
		}
		// IndexByte is vectorised, and LastIndexByte is not.
		for rest := buffer; len(starts) < n && bytes.IndexByte(rest, '\n') >= 0; {
			rest = rest[:bytes.LastIndexByte(rest, '\n')]
			starts = append(starts, at+int64(len(rest))+1)
		}
	}
	exhausted = len(starts) < n
	if exhausted && v.size > 0 {
		starts = append(starts, floor)
	}
	slices.Reverse(starts)
	return starts, exhausted, nil
}
