package learn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
)

const (
	// Of pairs of jobs measured on one GPU, 95% took at most 17% more than the sum of their peaks alone.
	marginPercent = 17
	// Of 49 recorded training runs, one grew by more than this after it had settled, and three by more than the margin.
	growthPercent = 50
	// A small job's memory moves by an allocator's blocks, whatever its size.
	leastMargin = 128 * config.MiB
	claimStep   = 16 * config.MiB
	largestPeak = 1024 * config.TiB

	recordVersion = 1
	keptPerKind   = 3
	// Kinds are spread over 256 folders, so that keeping a book small never means listing all of it.
	kindsPerFolder = 32
)

// Claim is what to claim for a job that is expected to reach a peak. It can exceed what a GPU offers.
func Claim(peak config.Bytes) config.Bytes { return WithReserve(peak, true) }

// WithReserve is Claim, with room to grow unless a like job has run to its end.
func WithReserve(peak config.Bytes, finished bool) config.Bytes {
	claim := peak + max(peak*reservePercent(finished)/100, leastMargin)
	return (claim + claimStep - 1) / claimStep * claimStep
}

func reservePercent(finished bool) config.Bytes {
	if finished {
		return marginPercent
	}
	return growthPercent
}

// Reserve spells what WithReserve adds to a peak.
func Reserve(peak config.Bytes, finished bool) string {
	percent := reservePercent(finished)
	if peak*percent/100 < leastMargin {
		return leastMargin.String()
	}
	return strconv.Itoa(int(percent)) + "%"
}

// An Observation is what one run used on each of its GPUs.
type Observation struct {
	JobID int                   `json:"job_id,omitzero"` // 0 outside the queue
	Peak  config.Bytes          `json:"peak_bytes"`
	Util  config.Maybe[float64] `json:"util_percent"`
	// Complete says that the run succeeded, or that its use has settled. Any other may have stopped short
	// of its peak, so it can raise an estimate but not begin one.
	Complete bool `json:"complete"`
	// Unfinished says that the run has not succeeded, or not yet, so like jobs may grow later than it got.
	Unfinished bool `json:"-"`
}

// An Estimate is what jobs of one kind have needed.
type Estimate struct {
	Peak  config.Bytes // the highest seen
	Claim config.Bytes
	Util  config.Maybe[float64] // the highest seen, since a share of a busy GPU reads too low
	From  string                // such as "peak 6.1G of jobs 41 and 44, plus 17%"
	// Finished is set once one of them has run to its end.
	Finished bool
}

// A Book keeps the estimates of about the last 8,000 kinds. Any number of processes may use it at once.
// It holds nothing that another run cannot teach again, so it is not synced, and a damaged record is forgotten.
type Book struct{ dir string }

// NewBook returns a queue's book. It creates nothing.
func NewBook(paths config.Paths) Book { return Book{filepath.Join(paths.State, "lessons")} }

type record struct {
	Version  int  `json:"version"`
	Complete bool `json:"founded"` // one of its observations was
	// Unfinished is set while every complete one was. The first release wrote none, and its claims stay as they were.
	Unfinished bool                  `json:"unfinished,omitzero"`
	Util       config.Maybe[float64] `json:"util_percent"`
	Highest    []Observation         `json:"highest"` // the highest first
}

// Recall reads the estimate of a kind, if it has one.
func (b Book) Recall(kind job.Kind) (Estimate, bool) { return b.read(kind).estimate() }

// Record adds to the estimate of a kind. A job may be recorded again as it goes on. One never seen on a GPU teaches nothing.
func (b Book) Record(kind job.Kind, seen Observation) error {
	path, valid := b.path(kind)
	if !valid || seen.Peak <= 0 {
		return nil
	}
	before := b.read(kind)
	after := before.with(seen)
	if before.Complete == after.Complete && before.Unfinished == after.Unfinished && before.Util == after.Util && slices.Equal(before.Highest, after.Highest) {
		return nil
	}
	if err := write(path, after); err != nil {
		return fmt.Errorf("record what the job used: %w", err)
	}
	if len(before.Highest) == 0 {
		forgetOldest(filepath.Dir(path))
	}
	if estimate, known := after.estimate(); known {
		_ = write(b.recentPath(), b.recent().With(kind.Memory, estimate)) // a guess can do without
	}
	return nil
}

func (b Book) path(kind job.Kind) (path string, valid bool) {
	if len(kind.Memory) < 3 {
		return "", false
	}
	return filepath.Join(b.dir, kind.Memory[:2], kind.Memory[2:]), true
}

func (b Book) read(kind job.Kind) record {
	path, _ := b.path(kind)
	data, _ := os.ReadFile(path)
	return parseRecord(data)
}

func parseRecord(data []byte) (r record) {
	absurd := func(o Observation) bool { return o.Peak <= 0 || o.Peak > largestPeak }
	err := json.Unmarshal(data, &r)
	if err != nil || r.Version != recordVersion || slices.ContainsFunc(r.Highest, absurd) {
		return record{Version: recordVersion}
	}
	return r
}

func (r record) with(seen Observation) record {
	if seen.Complete {
		r.Unfinished = seen.Unfinished && (r.Unfinished || !r.Complete)
		r.Complete = true
	}
	if util, known := seen.Util.Get(); known && (seen.Complete || r.Util.Known) {
		r.Util = config.Known(max(util, r.Util.Value))
	}
	r.Highest = slices.Clone(r.Highest)
	i := slices.IndexFunc(r.Highest, func(o Observation) bool { return o.JobID == seen.JobID })
	if i < 0 {
		r.Highest = append(r.Highest, seen)
	} else if seen.Peak > r.Highest[i].Peak {
		r.Highest[i] = seen
	}
	slices.SortStableFunc(r.Highest, func(a, b Observation) int { return cmp.Compare(b.Peak, a.Peak) })
	r.Highest = r.Highest[:min(len(r.Highest), keptPerKind)]
	return r
}

func (r record) estimate() (Estimate, bool) {
	if !r.Complete || len(r.Highest) == 0 {
		return Estimate{}, false
	}
	peak := r.Highest[0].Peak
	finished := !r.Unfinished
	from := fmt.Sprintf("peak %s of %s, plus %s", peak, r.sources(), Reserve(peak, finished))
	if !finished {
		from += " until one has run to its end"
	}
	return Estimate{Peak: peak, Claim: WithReserve(peak, finished), Util: r.Util, From: from, Finished: finished}, true
}

func (r record) sources() string {
	var names []string
	for _, o := range slices.SortedFunc(slices.Values(r.Highest), func(a, b Observation) int { return a.JobID - b.JobID }) {
		if o.JobID != 0 {
			names = append(names, strconv.Itoa(o.JobID))
		}
	}
	queued := len(names)
	switch {
	case queued == 1:
		names[0] = "job " + names[0]
	case queued > 1:
		names[0] = "jobs " + names[0]
	}
	if queued < len(r.Highest) {
		names = append(names, "a run outside the queue")
	}
	return text.List(names)
}

func write(path string, content any) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return wholefile.WriteUnsynced(path, data)
}

func forgetOldest(dir string) {
	entries, _ := os.ReadDir(dir)
	if len(entries) <= kindsPerFolder {
		return
	}
	var files []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range files[min(len(files), kindsPerFolder):] {
		os.Remove(filepath.Join(dir, old.Name()))
	}
}
