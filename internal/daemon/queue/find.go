package queue

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// Find returns a job, whatever its state.
func (q *Queue) Find(id int) (*job.Job, error) {
	jobs, err := q.Select(api.JobTarget(id), true)
	if err != nil {
		return nil, err
	}
	return jobs[0], nil
}

// Select lists the jobs that targets name, by id. It fails if a target names none. Without withEnded,
// the ended jobs of all but single ids and `last` are left out, which saves reading them.
func (q *Queue) Select(targets api.Targets, withEnded bool) ([]*job.Job, error) {
	var jobs []*job.Job
	for _, r := range targets.Ranges {
		found, err := q.between(r, withEnded || r.First == r.Last)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, found...)
	}
	for _, id := range targets.Sweeps {
		if q.sweeps[id] == nil || q.sweeps[id].Total() == 0 {
			return nil, fmt.Errorf("there is no sweep s%d: `cotenant ls --all` lists them", id)
		}
		jobs = append(jobs, q.liveWhere(func(j *job.Job) bool { return j.Sweep == id })...)
		if withEnded {
			ended, err := q.store.EndedOfSweep(id)
			if err != nil {
				return nil, err
			}
			jobs = append(jobs, ended...)
		}
	}
	described, err := q.selectDescribed(targets, withEnded)
	if err != nil {
		return nil, err
	}
	return sortedSet(append(jobs, described...)), nil
}

func (q *Queue) between(r api.Range, withEnded bool) (jobs []*job.Job, err error) {
	jobs = q.liveBetween(r)
	allLive := len(jobs) > 0 && len(jobs)-1 == r.Last-r.First
	if withEnded && !allLive {
		ended, err := q.store.EndedBetween(r.First, r.Last)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, ended...)
	}
	switch {
	case len(jobs) > 0 || r.Every() || (!withEnded && r.First <= q.meta.LastJob):
		return jobs, nil
	case r.First == r.Last:
		return nil, fmt.Errorf("there is no job %d: `cotenant ls --all` lists them", r.First)
	}
	return nil, fmt.Errorf("there is no job from %d to %d: `cotenant ls --all` lists them", r.First, r.Last)
}

func (q *Queue) liveBetween(r api.Range) (jobs []*job.Job) {
	for id := max(r.First, 1); id <= min(r.Last, q.meta.LastJob); id++ {
		if j := q.live[id]; j != nil {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (q *Queue) liveWhere(wanted func(*job.Job) bool) (jobs []*job.Job) {
	for _, j := range q.live {
		if wanted(j) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func sortedSet(jobs []*job.Job) []*job.Job {
	slices.SortFunc(jobs, byID)
	return slices.CompactFunc(jobs, func(a, b *job.Job) bool { return a.ID == b.ID })
}

// Total is how many jobs the sweep has.
func (s *Sweep) Total() (total int) {
	for _, count := range s.Counts {
		total += count
	}
	return total
}

// Unfinished is how many of the sweep's jobs have not ended.
func (s *Sweep) Unfinished() int {
	return s.Counts[job.Queued] + s.Counts[job.Held] + s.Counts[job.Running]
}

// List answers a query with jobs and sweeps, each by id.
func (q *Queue) List(query api.Query) (jobs []*job.Job, sweeps []*Sweep, err error) {
	switch {
	case query.CountsOnly:
		return nil, nil, nil
	case query.Targets.Empty():
		jobs, err = q.listAll(query)
	default:
		jobs, err = q.Select(query.Targets, true)
	}
	listed := map[int]bool{}
	for _, j := range jobs {
		listed[j.Sweep] = true
	}
	if query.Targets.Empty() {
		for _, sweep := range q.recentSweeps(query) {
			listed[sweep.ID] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		if sweep := q.sweeps[id]; sweep != nil {
			sweeps = append(sweeps, sweep)
		}
	}
	return jobs, sweeps, err
}

func (q *Queue) listAll(query api.Query) ([]*job.Job, error) {
	jobs := q.liveWhere(func(j *job.Job) bool {
		return !query.Fold || j.Sweep == 0 || j.State == job.Running || slices.Contains(query.Unfold, j.Sweep)
	})
	if limit := endedLimit(query); limit > 0 {
		ended, err := q.store.EndedLast(query.EndedSince, limit, !query.Fold)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, ended...)
	}
	for _, id := range query.Unfold {
		ended, err := q.store.EndedOfSweep(id)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, ended...)
	}
	return sortedSet(jobs), nil
}

func endedLimit(query api.Query) int {
	if query.Ended == 0 && !query.EndedSince.IsZero() {
		return math.MaxInt
	}
	return max(query.Ended, 0)
}

// recentSweeps are those that have not ended, and as many of the rest as the query wants of ended jobs.
func (q *Queue) recentSweeps(query api.Query) (sweeps []*Sweep) {
	var ended []*Sweep
	for _, sweep := range q.sweeps {
		if sweep.Unfinished() > 0 {
			sweeps = append(sweeps, sweep)
		} else if sweep.Total() > 0 && !sweep.LastEnd.Before(query.EndedSince) {
			ended = append(ended, sweep)
		}
	}
	slices.SortFunc(ended, func(a, b *Sweep) int { return b.LastEnd.Compare(a.LastEnd) })
	return append(sweeps, ended[:min(len(ended), endedLimit(query))]...)
}

// Prune removes some of the ended jobs that are too old or too many, and reports whether there are more.
func (q *Queue) Prune(keepFor time.Duration, keepJobs int, now time.Time) (more bool, err error) {
	const batch = 2000 // so that the daemon answers in between
	expired, err := q.store.Expired(now.Add(-keepFor), keepJobs, batch)
	if err != nil {
		return false, err
	}
	tx := q.Begin(now)
	for _, j := range expired {
		tx.remove(j)
	}
	if err := tx.Commit(); err != nil || len(expired) == batch {
		return err == nil, err
	}
	q.forgetDependencies()
	maps.DeleteFunc(q.sweeps, func(_ int, sweep *Sweep) bool { return sweep.Total() == 0 })
	return false, q.store.Tidy(now)
}

// UnfinishedInAnyOrder is Unfinished without the cost of sorting.
func (q *Queue) UnfinishedInAnyOrder() []*job.Job {
	return slices.AppendSeq(make([]*job.Job, 0, len(q.live)), maps.Values(q.live))
}

// SucceededLast lists at most limit of the jobs that succeeded after a time, the latest first.
func (q *Queue) SucceededLast(after time.Time, limit int) ([]*job.Job, error) {
	return q.store.SucceededLast(after, limit)
}

// Snapshots maps the jobs that have one to their snapshots.
func (q *Queue) Snapshots() (map[int]string, error) { return q.store.Snapshots() }
