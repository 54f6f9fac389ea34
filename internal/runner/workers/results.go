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
	if err != nil {
		file.Close()
		return nil, err
	}
	r := &resultsFile{file: file, encoder: json.NewEncoder(file)}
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

func (r *resultsFile) sync() error {
	if r.unsynced.Swap(false) {
		if err := r.file.Sync(); err != nil {
			return fmt.Errorf("cannot save the results: %w", err)
		}
	}
	return nil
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
