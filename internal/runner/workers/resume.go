package workers

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
)

// Results are matched to tasks by their text, so the tasks may have been reordered, added to or cut since.
// To keep memory flat, digests of both are dealt into scratch files, and matched one file at a time.
const (
	tasksPerBucket = 16 << 10
	mostBuckets    = 512
)

// A digest is long enough that no two of a billion tasks share one.
type digest [2]uint64

// An entry is a digest and a number: a task's place among the tasks, or one of these.
const (
	succeededEntry = 1<<64 - 1 - iota
	failedEntry
)

// Earlier is what a results file had before this run.
type earlier struct {
	done              bitset // by place among the tasks
	succeeded, failed int
	strays            int // results of tasks that are not in the file
}

type bucket struct {
	file *os.File
	*bufio.Writer
}

// resume finds the tasks that have a result, and mends a torn last line. A task that is listed twice needs two results.
func resume(tasks *taskFile, results *resultsFile) (earlier, error) {
	if status, err := results.file.Stat(); err != nil || status.Size() == 0 {
		return earlier{}, err
	}
	buckets := make([]bucket, min(tasks.count/tasksPerBucket+1, mostBuckets))
	for i := range buckets {
		file, err := scratchFile()
		if err != nil {
			return earlier{}, err
		}
		defer file.Close()
		buckets[i] = bucket{file, bufio.NewWriter(file)}
	}
	seeds := [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	var entry []byte
	deal := func(task string, number uint64) {
		d := digest{maphash.String(seeds[0], task), maphash.String(seeds[1], task)}
		entry = entry[:0]
		for _, word := range [...]uint64{d[0], d[1], number} {
			entry = binary.LittleEndian.AppendUint64(entry, word)
		}
		_, _ = buckets[d[0]%uint64(len(buckets))].Write(entry) // Flush reports it
	}

	end, err := results.scan(func(r result) {
		if r.Error != nil {
			deal(*r.Task, failedEntry)
		} else {
			deal(*r.Task, succeededEntry)
		}
	})
	if err != nil {
		return earlier{}, err
	}
	place := uint64(0)
	for line, err := range tasks.undone(nil) {
		if err != nil {
			return earlier{}, err
		}
		deal(line.Text, place)
		place++
	}

	found := earlier{done: newBitset(tasks.count)}
	unmatched := map[digest]tally{}
	for _, b := range buckets {
		if err := found.match(b, unmatched); err != nil {
			return found, fmt.Errorf("cannot use a temporary file (set $TMPDIR to a folder with space): %w", err)
		}
	}
	if found.strays > 0 && found.succeeded+found.failed == 0 {
		return found, fmt.Errorf("none of the results in %s is for a task in %s: they belong to another run, so name another file", results.file.Name(), tasks.name)
	}
	return found, results.mend(end)
}

type tally struct{ succeeded, failed int }

// match reads a bucket, in which the results come before the tasks.
func (e *earlier) match(b bucket, unmatched map[digest]tally) error {
	flushed := b.Flush()
	if _, err := b.file.Seek(0, io.SeekStart); flushed != nil || err != nil {
		return cmp.Or(flushed, err)
	}
	clear(unmatched)
	reader := bufio.NewReader(b.file)
	for entry := make([]byte, 24); ; {
		if _, err := io.ReadFull(reader, entry); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		d := digest{binary.LittleEndian.Uint64(entry), binary.LittleEndian.Uint64(entry[8:])}
		number := binary.LittleEndian.Uint64(entry[16:])
		t := unmatched[d]
		switch {
		case number == succeededEntry:
			t.succeeded++
			e.strays++
		case number == failedEntry:
			t.failed++
			e.strays++
		case t.succeeded > 0:
			t.succeeded--
			e.succeeded++
			e.strays--
			e.done.set(int(number))
		case t.failed > 0:
			t.failed--
			e.failed++
			e.strays--
			e.done.set(int(number))
		default:
			continue
		}
		unmatched[d] = t
	}
}
