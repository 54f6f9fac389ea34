package queue

import (
	"math"
	"slices"
	"time"

	"cotenant/internal/base/times"
	"cotenant/internal/daemon/store"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A Wait follows jobs until they have ended. Each look costs only as much as has happened since the last.
type Wait struct {
	q       *Queue
	targets api.Targets
	pending []*job.Job
	// Since is when a wait for some jobs began. For one for all it is when the last such wait ended,
	// so that each ending is reported once, as by a shell's.
	Since time.Time
}

// Await begins a wait for some jobs or, without targets, for all that are not held.
func (q *Queue) Await(awaited api.Awaited, now time.Time) (w *Wait, err error) {
	w = &Wait{q: q, targets: awaited.Targets, Since: awaited.Since}
	switch {
	case w.targets.Described():
		return nil, api.UsageErrorf("a wait takes ids and sweeps, since names and states change while it lasts")
	case !w.Since.IsZero(): // it goes on, and its jobs were there when it began
	case w.targets.Empty():
		w.Since = times.Later(q.meta.WaitedUntil, time.Unix(0, 1))
	default:
		w.Since = now
		_, err = q.Select(w.targets, false)
	}
	return w, err
}

// Done reports whether the jobs have ended.
func (w *Wait) Done() bool {
	if w.targets.Empty() {
		return w.q.Drained()
	}
	for len(w.pending) > 0 && w.q.live[w.pending[0].ID] == nil {
		w.pending = w.pending[1:]
	}
	if len(w.pending) > 0 {
		return false
	}
	// One that had ended may have been retried since.
	for _, r := range w.targets.Ranges {
		w.pending = append(w.pending, w.q.liveBetween(r)...)
	}
	for _, id := range w.targets.Sweeps {
		w.pending = append(w.pending, w.q.liveWhere(func(j *job.Job) bool { return j.Sweep == id })...)
	}
	return len(w.pending) == 0
}

// noteRemoval keeps a wait from taking a job that has vanished for one that has succeeded.
func (q *Queue) noteRemoval(j *job.Job, now time.Time) {
	if j.State == job.Succeeded {
		return
	}
	removal := store.Ending{ID: j.ID, Sweep: j.Sweep, State: j.State, At: now}
	if !j.State.Ended() {
		removal.State = job.Cancelled
	}
	q.removals = append(q.removals[max(len(q.removals)-job.MaxSubmission+1, 0):], removal)
}

// Drained reports whether nothing runs, and nothing will until a held job is released.
func (q *Queue) Drained() bool {
	if q.counts[job.Running] > 0 {
		return false
	}
	// Dependencies have no cycles, so if every queued job waits for another, all wait in the end for a held one.
	for _, lane := range q.lanes {
		if slices.ContainsFunc(lane.Jobs, func(j *job.Job) bool { return q.Blocker(j) == nil }) {
			return false
		}
	}
	return true
}

// Finish gives the endings of a wait that is done, by id.
func (w *Wait) Finish(now time.Time) ([]store.Ending, error) {
	var endings []store.Ending
	collect := func(first, last, sweep int, since time.Time) error {
		found, err := w.q.store.Endings(first, last, since)
		endings = append(endings, slices.DeleteFunc(found, func(e store.Ending) bool { return sweep > 0 && e.Sweep != sweep })...)
		return err
	}
	if w.targets.Empty() {
		if err := collect(0, math.MaxInt, 0, w.Since); err != nil {
			return nil, err
		}
		tx := w.q.Begin(now)
		tx.meta.WaitedUntil = now.Round(0)
		_ = tx.Commit() // failing that, the next wait reports these again
	}
	for _, r := range w.targets.Ranges {
		if err := collect(r.First, r.Last, 0, time.Time{}); err != nil {
			return nil, err
		}
	}
	for _, id := range w.targets.Sweeps {
		if sweep := w.q.sweeps[id]; sweep != nil {
			if err := collect(sweep.FirstID, math.MaxInt, id, time.Time{}); err != nil {
				return nil, err
			}
		}
	}
	for _, removal := range w.q.removals {
		within := func(r api.Range) bool { return r.First <= removal.ID && removal.ID <= r.Last }
		if !removal.At.Before(w.Since) && (slices.Contains(w.targets.Sweeps, removal.Sweep) || slices.ContainsFunc(w.targets.Ranges, within)) {
			endings = append(endings, removal)
		}
	}
	slices.SortFunc(endings, func(a, b store.Ending) int { return a.ID - b.ID })
	return slices.CompactFunc(endings, func(a, b store.Ending) bool { return a.ID == b.ID }), nil
}
