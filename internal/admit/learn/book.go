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
	// A small job's memory moves by an allocator's blocks, whatever its size.
	leastMargin = 128 * config.MiB
	claimStep   = 16 * config.MiB

	pageVersion = 1
	runsPerKind = 3
	// Kinds are spread over 256 folders, so that keeping a book small never means listing all of it.
	kindsPerFolder = 32
)

// Claim is what to claim for a job that is expected to reach a peak. It can exceed what a GPU offers.
func Claim(peak config.Bytes) config.Bytes {
	claim := peak + max(peak*marginPercent/100, leastMargin)
	return (claim + claimStep - 1) / claimStep * claimStep
}

// An Observation is what one run used on each of its GPUs.
type Observation struct {
	JobID int                   `json:"job_id,omitzero"` // 0 outside the queue
	Peak  config.Bytes          `json:"peak_bytes"`
	Util  config.Maybe[float64] `json:"util_percent"`
	// Complete says that the run succeeded, or that its use has settled. Any other may have stopped short
	// of its peak, so it can raise a lesson but not found one.
	Complete bool `json:"complete"`
}

// A Lesson is what jobs of one kind have needed.
type Lesson struct {
	Peak  config.Bytes // the highest seen
	Claim config.Bytes
	Util  config.Maybe[float64] // the highest seen, since a share of a busy GPU reads too low
	From  string                // such as "peak 6.1G of jobs 41 and 44, plus 17%"
}

// A Book keeps the lessons of about the last 8,000 kinds. Any number of processes may use it at once.
// It holds nothing that another run cannot teach again, so it is not synced, and a damaged page is forgotten.
type Book struct{ dir string }

// NewBook returns a queue's book. It creates nothing.
func NewBook(paths config.Paths) Book { return Book{filepath.Join(paths.State, "lessons")} }

type page struct {
	Version int                   `json:"version"`
	Founded bool                  `json:"founded"`
	Util    config.Maybe[float64] `json:"util_percent"`
	Highest []Observation         `json:"highest"` // the highest first
}

// Recall reads the lesson of a kind, if it has one.
func (b Book) Recall(kind job.Kind) (Lesson, bool) { return b.read(kind).lesson() }

// Record adds to the lesson of a kind. A job may be recorded again as it goes on. One never seen on a GPU teaches nothing.
func (b Book) Record(kind job.Kind, seen Observation) error {
	path, valid := b.path(kind)
	if !valid || seen.Peak <= 0 {
		return nil
	}
	before := b.read(kind)
	after := before.with(seen)
	if before.Founded == after.Founded && before.Util == after.Util && slices.Equal(before.Highest, after.Highest) {
		return nil
	}
	if err := write(path, after); err != nil {
		return fmt.Errorf("record what the job used: %w", err)
	}
	if len(before.Highest) == 0 {
		forgetOldest(filepath.Dir(path))
	}
	return nil
}

func (b Book) path(kind job.Kind) (path string, valid bool) {
	if len(kind.Memory) < 3 {
		return "", false
	}
	return filepath.Join(b.dir, kind.Memory[:2], kind.Memory[2:]), true
}

func (b Book) read(kind job.Kind) page {
	path, _ := b.path(kind)
	data, _ := os.ReadFile(path)
	return parsePage(data)
}

func parsePage(data []byte) (p page) {
	absurd := func(run Observation) bool { return run.Peak <= 0 || run.Peak > 1024*config.TiB }
	if json.Unmarshal(data, &p) != nil || p.Version != pageVersion || slices.ContainsFunc(p.Highest, absurd) {
		return page{Version: pageVersion}
	}
	return p
}

func (p page) with(seen Observation) page {
	p.Founded = p.Founded || seen.Complete
	if util, known := seen.Util.Get(); known && (seen.Complete || p.Util.Known) {
		p.Util = config.Known(max(util, p.Util.Value))
	}
	p.Highest = slices.Clone(p.Highest)
	if i := slices.IndexFunc(p.Highest, func(run Observation) bool { return run.JobID == seen.JobID }); i < 0 {
		p.Highest = append(p.Highest, seen)
	} else if seen.Peak > p.Highest[i].Peak {
		p.Highest[i] = seen
	}
	slices.SortStableFunc(p.Highest, func(a, b Observation) int { return cmp.Compare(b.Peak, a.Peak) })
	p.Highest = p.Highest[:min(len(p.Highest), runsPerKind)]
	return p
}

func (p page) lesson() (Lesson, bool) {
	if !p.Founded || len(p.Highest) == 0 {
		return Lesson{}, false
	}
	peak := p.Highest[0].Peak
	margin := strconv.Itoa(marginPercent) + "%"
	if peak*marginPercent/100 < leastMargin {
		margin = leastMargin.String()
	}
	from := fmt.Sprintf("peak %s of %s, plus %s", peak, p.sources(), margin)
	return Lesson{Peak: peak, Claim: Claim(peak), Util: p.Util, From: from}, true
}

func (p page) sources() string {
	var names []string
	for _, run := range slices.SortedFunc(slices.Values(p.Highest), func(a, b Observation) int { return a.JobID - b.JobID }) {
		if run.JobID != 0 {
			names = append(names, strconv.Itoa(run.JobID))
		}
	}
	queued := len(names)
	switch {
	case queued == 1:
		names[0] = "job " + names[0]
	case queued > 1:
		names[0] = "jobs " + names[0]
	}
	if queued < len(p.Highest) {
		names = append(names, "a run outside the queue")
	}
	return text.List(names)
}

func write(path string, p page) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	data, err := json.Marshal(p)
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
	var pages []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			pages = append(pages, info)
		}
	}
	slices.SortFunc(pages, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range pages[min(len(pages), kindsPerFolder):] {
		os.Remove(filepath.Join(dir, old.Name()))
	}
}
