// Package queue is a user's jobs and the rules by which they change. It starts no process.
//
// Jobs that have not ended are in memory, and the rest only in the store. Every change is a transaction on copies, which
// replace the originals once they are on disk. So a failed write changes nothing, and a *job.Job never changes under its reader.
package queue

import (
	"maps"
	"math"
	"slices"
	"time"

	"cotenant/internal/base/times"
	"cotenant/internal/daemon/store"
	"cotenant/internal/job"
)

// A Queue is used by one goroutine.
type Queue struct {
	store      *store.Store
	meta       store.Meta
	version    int
	live       map[int]*job.Job
	counts     map[job.State]int // of the live jobs
	lanes      map[laneKey]*Lane
	laneOrder  []*Lane // stale while lanesMoved
	lanesMoved bool
	dependents map[int][]int // may hold jobs that no longer depend on it
	sweeps     map[int]*Sweep
	contexts   map[string]job.Context // a cache
	removals   []store.Ending         // of the latest jobs that were removed without having succeeded
	stalls     map[Stall]int          // how many readers wait for each

	// OnCommit is told of the jobs that each transaction changed.
	OnCommit func(changes []Change)
}

// A Change is one job before and after a transaction. Before is nil for a new job, and After for a removed one.
type Change struct{ Before, After *job.Job }

// EndsRun reports whether a job that was running has ended.
func (c Change) EndsRun() bool {
	return c.Before != nil && c.After != nil && c.Before.State == job.Running && c.After.State.Ended()
}

// A Sweep is its record, and a tally of its jobs.
type Sweep struct {
	store.Sweep
	Counts    map[job.State]int
	RanFor    time.Duration // its succeeded and failed jobs together
	LastStart time.Time
	LastEnd   time.Time
}

// Open reads the queue in a state folder.
func Open(dir string) (*Queue, error) {
	s, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	q := &Queue{
		store: s, live: map[int]*job.Job{}, counts: map[job.State]int{}, lanes: map[laneKey]*Lane{}, dependents: map[int][]int{},
		sweeps: map[int]*Sweep{}, contexts: map[string]job.Context{}, stalls: map[Stall]int{}, OnCommit: func([]Change) {},
	}
	q.meta, err = s.Meta()
	if err != nil {
		return nil, err
	}
	if err := q.loadSweeps(); err != nil {
		return nil, err
	}
	jobs, err := s.Unfinished()
	slices.SortFunc(jobs, byTurn)
	for _, j := range jobs {
		q.install(Change{After: j}, time.Time{})
	}
	return q, err
}

func (q *Queue) loadSweeps() error {
	records, err := q.store.Sweeps()
	if err != nil || len(records) == 0 {
		return err
	}
	for _, record := range records {
		q.putSweep(*record)
	}
	endings, err := q.store.Endings(0, math.MaxInt, time.Time{})
	for _, ending := range endings {
		if sweep := q.sweeps[ending.Sweep]; sweep != nil {
			sweep.Counts[ending.State]++
			sweep.RanFor += ending.RanFor
			sweep.LastEnd = times.Later(sweep.LastEnd, ending.At)
		}
	}
	return err
}

// Close closes the store.
func (q *Queue) Close() error { return q.store.Close() }

// Version changes with each commit, and when a stall begins or ends.
func (q *Queue) Version() int { return q.version }

// Paused reports whether launching is stopped.
func (q *Queue) Paused() bool { return q.meta.Paused }

// Count is how many jobs are queued, held or running.
func (q *Queue) Count(state job.State) int { return q.counts[state] }

// Live returns a job that has not ended, or nil.
func (q *Queue) Live(id int) *job.Job { return q.live[id] }

// Unfinished lists the jobs that have not ended, by id.
func (q *Queue) Unfinished() []*job.Job { return slices.SortedFunc(maps.Values(q.live), byID) }

// Sweep returns one, or nil.
func (q *Queue) Sweep(id int) *Sweep { return q.sweeps[id] }

// Template is the sweep that made a job's command, or nil.
func (q *Queue) Template(j *job.Job) *job.Sweep {
	if j.Template != nil {
		return &job.Sweep{Template: j.Template}
	}
	if sweep := q.sweeps[j.Sweep]; sweep != nil && !j.Edited {
		return new(sweep.Sweep.Sweep)
	}
	return nil
}

// Context returns what a job was submitted in. The caller must not change its environment.
func (q *Queue) Context(j *job.Job) (job.Context, error) {
	const mostCached = 64
	if c, cached := q.contexts[j.Context]; cached {
		return c, nil
	}
	c, err := q.store.Context(j.Context)
	if err == nil {
		if len(q.contexts) >= mostCached {
			clear(q.contexts)
		}
		q.contexts[j.Context] = c
	}
	return c, err
}

// Blocker is a job that this one still has to wait for, or nil.
func (q *Queue) Blocker(j *job.Job) *job.Job {
	// The last is likeliest to be unfinished.
	for _, ids := range [][]int{j.Spec.After, j.Spec.AfterAny} {
		for _, id := range slices.Backward(ids) {
			if blocker := q.live[id]; blocker != nil {
				return blocker
			}
		}
	}
	return nil
}

// Blockers lists all the jobs that this one still has to wait for.
func (q *Queue) Blockers(j *job.Job) (blockers []*job.Job) {
	for _, id := range j.Spec.Awaited() {
		if blocker := q.live[id]; blocker != nil {
			blockers = append(blockers, blocker)
		}
	}
	return blockers
}

func (q *Queue) putSweep(record store.Sweep) {
	if q.sweeps[record.ID] == nil {
		q.sweeps[record.ID] = &Sweep{Counts: map[job.State]int{}}
	}
	q.sweeps[record.ID].Sweep = record
}

// install makes a committed change in memory.
func (q *Queue) install(c Change, now time.Time) {
	q.moveInLanes(c)
	if j := c.Before; j != nil {
		q.tally(j, -1)
		delete(q.live, j.ID)
	}
	j := c.After
	if j == nil {
		q.noteRemoval(c.Before, now)
		return
	}
	q.tally(j, +1)
	if sweep := q.sweeps[j.Sweep]; sweep != nil && j.State == job.Running {
		if c.Before != nil && c.Before.State != job.Running {
			sweep.LastStart = time.Time{} // this one is the last, even if the clock was set back
		}
		sweep.LastStart = times.Later(sweep.LastStart, j.Last().StartedAt)
	}
	if j.State.Ended() {
		return
	}
	q.live[j.ID] = j
	if c.Before == nil || c.Before.State.Ended() || !sameDependencies(c.Before.Spec, j.Spec) {
		q.noteDependencies(j)
	}
}

// noteDependencies covers the jobs that have succeeded too, because one may be retried and then fail.
func (q *Queue) noteDependencies(j *job.Job) {
	for _, id := range j.Spec.Awaited() {
		q.dependents[id] = append(q.dependents[id], j.ID)
	}
}

// forgetDependencies drops those of the jobs that have ended.
func (q *Queue) forgetDependencies() {
	q.dependents = map[int][]int{}
	for _, j := range q.live {
		q.noteDependencies(j)
	}
}

func (q *Queue) tally(j *job.Job, sign int) {
	if !j.State.Ended() {
		q.counts[j.State] += sign
	}
	if sweep := q.sweeps[j.Sweep]; sweep != nil {
		sweep.Counts[j.State] += sign
		sweep.RanFor += time.Duration(sign) * j.RanFor()
		sweep.LastEnd = times.Later(sweep.LastEnd, j.EndedAt)
	}
}

func byID(a, b *job.Job) int   { return a.ID - b.ID }
func byTurn(a, b *job.Job) int { return a.Turn - b.Turn }
