package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/times"
)

// Read returns the records that overlap a span, in order and without overlapping each other. They are as long
// as they can be without exceeding the resolution, and longer where finer ones are no longer kept.
// The cost follows the number of steps of that resolution, and not the length of the span.
func Read(paths config.Paths, from, to time.Time, resolution time.Duration) ([]Record, error) {
	best := 0
	for best+1 < len(tiers) && tiers[best+1].step <= resolution {
		best++
	}
	// Finer tiers have the latest minutes, and those that a killed daemon never summed up. Coarser ones have the distant past.
	order := slices.Clone(tiers[:])
	slices.Reverse(order[:best+1])
	var records []Record
	for _, t := range order {
		var err error
		records, err = t.fill(folder(paths), records, from, to)
		if err != nil {
			return nil, fmt.Errorf("read the history: %w", err)
		}
	}
	return records, nil
}

// At returns the finest record that has a moment in it. The daemon writes every few seconds, so one that ended just before will do.
func At(paths config.Paths, moment time.Time) (Record, bool, error) {
	for _, before := range []time.Duration{0, tiers[0].step + time.Second} {
		records, err := Read(paths, moment.Add(-before), moment.Add(time.Millisecond), 0)
		if err != nil {
			return Record{}, false, err
		}
		if len(records) > 0 {
			return records[len(records)-1], true, nil
		}
	}
	return Record{}, false, nil
}

// LastLook returns the newest record of all, if it ended no longer before the moment than a daemon rests.
func LastLook(paths config.Paths, moment, now time.Time) (Record, bool, error) {
	records, err := Read(paths, moment.Add(-longestRest), now, 0)
	if err != nil || len(records) == 0 {
		return Record{}, false, err
	}
	last := records[len(records)-1]
	return last, !last.To.After(moment), nil
}

// Start returns when the oldest record begins, and false if there is none.
func Start(paths config.Paths) (start time.Time, found bool, err error) {
	for _, t := range tiers {
		segments, err := t.segments(folder(paths))
		if err != nil {
			return time.Time{}, false, fmt.Errorf("read the history: %w", err)
		}
		for _, s := range segments[:min(1, len(segments))] {
			data, _ := os.ReadFile(s.path) // it may just have been pruned
			decode(data, func(r Record) bool {
				if !found || r.From.Before(start) {
					start = r.From
					found = true
				}
				return false
			})
		}
	}
	return start, found, nil
}

// fill adds the tier's records that lie in the gaps between those that there are.
func (t tier) fill(dir string, have []Record, from, to time.Time) ([]Record, error) {
	segments, err := t.segments(dir)
	if err != nil {
		return nil, err
	}
	records := slices.Clip(have)
	for _, s := range segments {
		// A record is filed under its end, so it can begin in the segment before.
		start := times.Later(from, s.start.Add(-2*t.step-longestRest))
		end := s.start.Add(t.segment)
		if to.Before(end) {
			end = to
		}
		if !start.Before(end) || covered(have, start, end) == end.Sub(start) {
			continue
		}
		data, err := os.ReadFile(s.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		records = append(records, decode(data, func(r Record) bool {
			return r.Overlap(from, to) > 0 && covered(have, r.From, r.To) == 0
		})...)
	}
	slices.SortStableFunc(records, func(a, b Record) int { return a.From.Compare(b.From) })
	// After the clock was set back, the same time has been recorded twice.
	var end time.Time
	return slices.DeleteFunc(records, func(r Record) bool {
		if r.From.Before(end) {
			return true
		}
		end = r.To
		return false
	}), nil
}

// covered is how much of a span the records, which are in order, have.
func covered(records []Record, from, to time.Time) (sum time.Duration) {
	first, _ := slices.BinarySearchFunc(records, from, func(r Record, t time.Time) int { return r.To.Compare(t) })
	for _, r := range records[first:] {
		if !r.From.Before(to) {
			break
		}
		sum += r.Overlap(from, to)
	}
	return sum
}
