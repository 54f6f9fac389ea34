package workers

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/tabular"
)

// A result is a line of the results file. One of Result and Error is set.
type result struct {
	Task   *string `json:"task"`
	Result *string `json:"result"`
	Error  *string `json:"error"`
	GPU    *int    `json:"gpu"`
	Line   int     `json:"line"` // of the task, in its file
}

// JSON can spell one byte of a task or a result in six.
const longestRecord = 13 * tabular.MaxLineBytes

// A resultsFile is locked by one map, which appends to it.
type resultsFile struct {
	file     *os.File
	encoder  *json.Encoder // makes one write of each line
	unsynced atomic.Bool
	// size is the least that the file must hold, once it has been mended.
	size atomic.Int64
}

func openResults(path string, resume bool) (*resultsFile, error) {
	if status, err := os.Stat(path); path == "-" || (err == nil && !status.Mode().IsRegular()) {
		return nil, fmt.Errorf("--results %s is not a plain file, which resuming needs: name one, and watch it with tail -f", path)
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // the open reports it
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write the results: %w", err)
	}
	err = lock(file)
	if status, statErr := file.Stat(); err == nil && !resume && (statErr != nil || status.Size() > 0) {
		err = fmt.Errorf("%s exists already: add --resume to do only the tasks that it lacks, or remove it", path)
	}
	if err == nil {
		err = checkInStep(file)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	r := &resultsFile{file: file}
	r.encoder = json.NewEncoder(r)
	r.encoder.SetEscapeHTML(false)
	return r, nil
}

// lock is patient for a moment, because a map that was just killed may still be on its way out.
func lock(file *os.File) error {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		switch err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EWOULDBLOCK):
			return fmt.Errorf("cannot lock %s: put the results on a file system that has locks (%w)", file.Name(), err)
		case time.Since(start) > time.Second:
			return fmt.Errorf("another map is writing to %s: wait for it, or name another file", file.Name())
		}
	}
}

func (r *resultsFile) add(line result) error {
	r.unsynced.Store(true)
	if err := r.encoder.Encode(line); err != nil {
		return fmt.Errorf("cannot write a result: %w", err)
	}
	return nil
}

func (r *resultsFile) Write(line []byte) (int, error) {
	n, err := r.file.Write(line)
	r.size.Add(int64(n))
	return n, err
}

// begin takes the file as it is now for what this run adds to.
func (r *resultsFile) begin() error {
	status, err := r.file.Stat()
	if err != nil {
		return err
	}
	r.size.Store(status.Size())
	return nil
}

// checkInPlace finds a file that has lost results, or whose name no longer leads to them.
func (r *resultsFile) checkInPlace() error {
	least := r.size.Load()
	ours, err := r.file.Stat()
	if err != nil {
		return fmt.Errorf("cannot save the results: %w", err)
	}
	named, err := os.Stat(r.file.Name())
	switch {
	case err != nil || !os.SameFile(ours, named):
		return fmt.Errorf("%s was moved, deleted or replaced during the run, so %w", r.file.Name(), errResultsLost)
	case ours.Size() < least:
		return fmt.Errorf("%s was cut or rewritten during the run, so %w", r.file.Name(), errResultsLost)
	}
	return nil
}

var errResultsLost = errors.New("it may lack results: --resume does the tasks that it lacks")

func (r *resultsFile) sync() error {
	if r.unsynced.Swap(false) {
		if err := r.file.Sync(); err != nil {
			return fmt.Errorf("cannot save the results: %w", err)
		}
	}
	return r.checkInPlace()
}

// An ending is what a crash left of a results file's last line.
type ending struct {
	intactBytes int64
	torn        bool
	unended     bool // it is whole but for its newline
}

func scanResults(name string, r io.Reader, visit func(result)) (end ending, err error) {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 64*config.KiB), longestRecord)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, _, err := bufio.ScanLines(data, atEOF)
		if advance == 0 {
			return 0, nil, err
		}
		return advance, data[:advance], err
	})
	for number := 1; scanner.Scan(); number++ {
		raw := scanner.Bytes()
		line := bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\ufeff")))
		ended := bytes.HasSuffix(raw, []byte("\n"))
		var record result
		switch {
		case len(line) == 0:
		case json.Unmarshal(line, &record) == nil && record.Task != nil:
			visit(record)
		case !ended && couldBeTorn(line):
			end.torn = true
			return end, nil
		default:
			return end, fmt.Errorf("%s:%d is not a result of map, which is a line of JSON in UTF-8 with a \"task\": remove the line, or name another file", name, number)
		}
		end.intactBytes += int64(len(raw))
		end.unended = !ended
	}
	if err := scanner.Err(); err != nil {
		return end, fmt.Errorf("cannot read the results in %s: %w", name, err)
	}
	return end, nil
}

// couldBeTorn keeps a resume from cutting a file that is not ours. A power cut can leave zeros in place of the last writes.
func couldBeTorn(line []byte) bool {
	line, start := bytes.TrimRight(line, "\x00"), []byte(`{"task":`)
	return bytes.HasPrefix(line, start) || bytes.HasPrefix(start, line)
}

func (r *resultsFile) scan(visit func(result)) (ending, error) {
	return scanResults(r.file.Name(), io.NewSectionReader(r.file, 0, math.MaxInt64), visit)
}

// mend makes the file ready for another line.
func (r *resultsFile) mend(end ending) (err error) {
	if end.torn {
		err = r.file.Truncate(end.intactBytes)
	} else if end.unended {
		_, err = r.file.WriteString("\n")
	}
	return err
}
