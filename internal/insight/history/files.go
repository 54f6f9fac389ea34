package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
)

// A tier keeps records of one length, in files that each cover a segment of time.
// It keeps a number of files and not an age, so that a clock that jumps ahead deletes nothing.
type tier struct {
	name          string
	step, segment time.Duration
	files         int
}

// Finest first: 12 hours, 3 days and 7 days, each with the file that is being written.
var tiers = [...]tier{
	{"10s", 10 * time.Second, 30 * time.Minute, 25},
	{"1m", time.Minute, 3 * time.Hour, 25},
	{"10m", 10 * time.Minute, 12 * time.Hour, 15},
}

// tierBytes bounds a tier's finished files, however many GPUs there are and however often their tenants change.
const tierBytes = 24 * config.MiB

// folder carries the format's version, so that releases with different formats leave each other's files alone.
func folder(paths config.Paths) string { return filepath.Join(paths.State, "history", "v1") }

// A segment is a file. It has the records that end in its span, one a line: "FROM TO JSON", in Unix milliseconds.
type segment struct {
	path  string
	start time.Time
}

func (t tier) segmentAt(dir string, at time.Time) segment {
	start := at.Truncate(t.segment)
	return segment{filepath.Join(dir, fmt.Sprintf("%s-%d.log", t.name, start.Unix())), start}
}

// segments lists the tier's files, oldest first.
func (t tier) segments(dir string) (segments []segment, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), t.name+"-")
		seconds, err := strconv.ParseInt(strings.TrimSuffix(rest, ".log"), 10, 64)
		if ours && err == nil {
			segments = append(segments, segment{filepath.Join(dir, entry.Name()), time.Unix(seconds, 0)})
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return a.start.Compare(b.start) })
	return segments, err
}

func (t tier) append(dir string, r Record) error {
	line, err := encode(r)
	if err != nil {
		return err
	}
	path := t.segmentAt(dir, r.To).path
	if _, err := os.Stat(path); err != nil {
		if err := errors.Join(os.MkdirAll(dir, 0o700), t.prune(dir)); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}

// prune makes room for a new file.
func (t tier) prune(dir string) error {
	segments, err := t.segments(dir)
	var size config.Bytes
	for i, s := range slices.Backward(segments) {
		info, statErr := os.Stat(s.path)
		if statErr == nil {
			size += config.Bytes(info.Size())
		}
		if len(segments)-i >= t.files || size > tierBytes {
			err = errors.Join(err, os.Remove(s.path))
		}
	}
	return err
}

// encode rounds the record in place, since digits beyond a reading's precision would be a third of the file.
// The newline comes first, so that a record that was torn by a crash or a full disk cannot spoil the next.
func encode(r Record) ([]byte, error) {
	round := func(value *float64) {
		scale := 100.0
		if *value > 1e6 {
			scale = 1
		}
		*value = math.Round(*value*scale) / scale
	}
	roundAll := func(means Means) {
		for metric, value := range means {
			round(&value)
			means[metric] = value
		}
	}
	roundAll(r.Host)
	r.Users.roundWith(round)
	for i := range r.GPUs {
		gpu := &r.GPUs[i]
		roundAll(gpu.Means)
		round(&gpu.Energy.Claims)
		round(&gpu.Energy.Outsiders)
		round(&gpu.Energy.Idle)
		for j := range gpu.Tenants {
			round(&gpu.Tenants[j].Util)
		}
	}
	body, err := json.Marshal(r)
	return fmt.Appendf(nil, "\n%d %d %s", r.From.UnixMilli(), r.To.UnixMilli(), body), err
}

// decode reads the records of a file that are wanted, which is decided from their times alone. It passes over damaged lines.
func decode(data []byte, wanted func(Record) bool) (records []Record) {
	for line := range bytes.Lines(data) {
		first, rest, _ := bytes.Cut(line, []byte(" "))
		second, body, _ := bytes.Cut(rest, []byte(" "))
		from, errFrom := strconv.ParseInt(string(first), 10, 48)
		to, errTo := strconv.ParseInt(string(second), 10, 48)
		r := Record{From: time.UnixMilli(from), To: time.UnixMilli(to)}
		if errFrom != nil || errTo != nil || from >= to || !wanted(r) {
			continue
		}
		err := json.Unmarshal(body, &r)
		if err == nil {
			records = append(records, r)
		}
	}
	return records
}
