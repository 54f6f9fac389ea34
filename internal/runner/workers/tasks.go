package workers

import (
	"fmt"
	"hash/maphash"
	"io"
	"iter"
	"math"
	"os"
	"strings"

	"cotenant/internal/base/tabular"
)

// A taskFile can be read several times, and is never held in memory.
type taskFile struct {
	name  string
	file  *os.File
	skip  int // title lines
	count int
	// digest is of all the tasks, as they were counted.
	digest uint64
	seed   maphash.Seed
	title  string // the first task, if it stands apart as a title does
}

// openTasks reads the file through once, so that a bad line is found before any work is done.
func openTasks(path string, skip int) (*taskFile, error) {
	t := &taskFile{name: path, file: os.Stdin, skip: skip, seed: maphash.MakeSeed()}
	var err error
	if path == "-" {
		t.name = "standard input"
	} else if t.file, err = os.Open(path); err != nil {
		return nil, fmt.Errorf("cannot read the tasks: %w", err)
	}
	if status, err := t.file.Stat(); err != nil || !status.Mode().IsRegular() || path == "-" {
		defer t.file.Close()
		t.file, err = spool(t.file)
		if err != nil {
			return nil, fmt.Errorf("cannot read the tasks in %s: %w", t.name, err)
		}
	}
	var first []tabular.Line
	for line, err := range t.lines() {
		if err != nil {
			t.file.Close()
			return nil, err
		}
		t.count++
		t.digest = t.chain(t.digest, line)
		if len(first) < 3 {
			first = append(first, line)
		}
	}
	if skip == 0 && len(first) == 3 && looksLikeTitle(first) {
		t.title = first[0].Text
	}
	return t, nil
}

// looksLikeTitle reports whether the first of three lines has a gap below it, or is plain words above paths or numbers.
func looksLikeTitle(lines []tabular.Line) bool {
	wordy := func(i int) bool { return !strings.ContainsAny(lines[i].Text, "0123456789/.") }
	gapAfter := func(i int) bool { return lines[i+1].Number > lines[i].Number+1 }
	return (gapAfter(0) && !gapAfter(1)) || (wordy(0) && !wordy(1) && !wordy(2))
}

func (t *taskFile) lines() iter.Seq2[tabular.Line, error] {
	return func(yield func(tabular.Line, error) bool) {
		for line, err := range tabular.Lines(t.name, io.NewSectionReader(t.file, 0, math.MaxInt64)) {
			if (err != nil || line.Number > t.skip) && !yield(line, err) {
				return
			}
		}
	}
}

// chain adds a task to the digest of those before it.
func (t *taskFile) chain(digest uint64, line tabular.Line) uint64 {
	return maphash.Comparable(t.seed, [2]uint64{digest, maphash.String(t.seed, line.Text)})
}

// undone gives the tasks that have no result. Lines that were added since the count are left for another run.
// It ends with an error if the tasks that it read are not those that were counted.
func (t *taskFile) undone(done bitset) iter.Seq2[tabular.Line, error] {
	return func(yield func(tabular.Line, error) bool) {
		read := 0
		var digest uint64
		for line, err := range t.lines() {
			if read == t.count {
				break
			}
			wanted := err != nil || !done.has(read)
			if wanted && !yield(line, err) {
				return
			}
			digest = t.chain(digest, line)
			read++
		}
		if digest != t.digest {
			yield(tabular.Line{}, fmt.Errorf("%s was cut or rewritten during the run, so some tasks were missed: --resume does those that it has now", t.name))
		}
	}
}

// mostSpooled stops a pipe that never ends before it fills the disk.
const mostSpooled = 16 << 30

func spool(pipe io.Reader) (*os.File, error) {
	file, err := scratchFile()
	if err != nil {
		return nil, err
	}
	n, err := io.Copy(file, io.LimitReader(pipe, mostSpooled))
	if n == mostSpooled {
		err = fmt.Errorf("a pipe may bring at most %d GiB: put them in a file", mostSpooled>>30)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// scratchFile has no name, so no crash leaves it behind.
func scratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "cotenant-map-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary file (set $TMPDIR to a folder with space): %w", err)
	}
	return file, os.Remove(file.Name())
}

type bitset []uint64

func newBitset(size int) bitset { return make(bitset, size/64+1) }
func (b bitset) set(i int)      { b[i/64] |= 1 << (i % 64) }
func (b bitset) has(i int) bool { return i/64 < len(b) && b[i/64]&(1<<(i%64)) != 0 }
