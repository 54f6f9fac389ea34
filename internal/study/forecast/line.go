package forecast

import (
	"cmp"
	"math"
	"slices"
	"time"

	"cotenant/internal/base/times"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

// The planner is offered only the first few jobs, and is asked again if the rest might fit too.
const (
	offeredPerLane = 8
	offeredAtMost  = 256
)

// A waiter is a queued job.
type waiter struct {
	*job.Job
	lane *lane
	// obstacles counts what it waits for besides room: other jobs, and a time.
	obstacles int
}

type lane struct {
	need scheduler.Need
	// mayBeTried is set when its jobs could start on trial.
	mayBeTried bool

	ready []*waiter // in order of arrival
	// offered counts its jobs in the last offer that have not started.
	offered int
}

type sweep struct {
	Pace
	running int
}

// allows is how many more of the sweep's jobs may start now.
func (s *sweep) allows(now time.Time) int {
	allowed := math.MaxInt
	if s.Limit > 0 {
		allowed = max(s.Limit-s.running, 0)
	}
	switch {
	case s.Stagger <= 0:
		return allowed
	case now.Before(s.LastStart.Add(s.Stagger)):
		return 0
	}
	return min(allowed, 1)
}

// A line holds the jobs that wait for nothing but room and their sweeps' pace.
type line struct {
	lanes  []*lane // those with a job that is ready
	sweeps map[int]*sweep

	// The last offer, in order of arrival.
	offer []*waiter
	jobs  []scheduler.Job
	// cut is set when the offer left lanes out.
	cut bool
}

func byTurn(a, b *waiter) int { return a.Turn - b.Turn }

// PreemptibleLast compares two queued jobs as the planner does, before it looks at their priorities.
func PreemptibleLast(a, b *job.Job) int {
	switch {
	case a.Spec.Preemptible == b.Spec.Preemptible:
		return 0
	case a.Spec.Preemptible:
		return 1
	}
	return -1
}

func (l *line) sweepOf(j *job.Job) *sweep {
	if l.sweeps[j.Sweep] == nil {
		l.sweeps[j.Sweep] = &sweep{}
	}
	return l.sweeps[j.Sweep]
}

// clear takes one obstacle from a job, which joins the line after its last.
func (l *line) clear(w *waiter) {
	w.obstacles--
	if w.obstacles > 0 {
		return
	}
	if len(w.lane.ready) == 0 {
		l.lanes = append(l.lanes, w.lane)
	}
	at, _ := slices.BinarySearchFunc(w.lane.ready, w, byTurn)
	w.lane.ready = slices.Insert(w.lane.ready, at, w)
}

// makeOffer gives the jobs for the next plan. They are valid until the next call.
func (l *line) makeOffer(now time.Time) []scheduler.Job {
	slices.SortFunc(l.lanes, func(a, b *lane) int {
		first := a.ready[0]
		second := b.ready[0]
		return cmp.Or(PreemptibleLast(first.Job, second.Job), cmp.Compare(second.Spec.Priority, first.Spec.Priority), byTurn(first, second))
	})
	l.offer = l.offer[:0]
	l.cut = false
	ofSweep := map[int]int{}
	for _, lane := range l.lanes {
		// Jobs without a GPU never wait behind the rest.
		if len(l.offer) >= offeredAtMost && lane.need.GPUs > 0 {
			l.cut = true
			continue
		}
		head := lane.ready[0]
		lane.offered = min(len(lane.ready), offeredPerLane, l.sweepOf(head.Job).allows(now)-ofSweep[head.Sweep])
		ofSweep[head.Sweep] += lane.offered
		l.offer = append(l.offer, lane.ready[:lane.offered]...)
	}
	slices.SortFunc(l.offer, byTurn)
	l.jobs = l.jobs[:0]
	for _, w := range l.offer {
		l.jobs = append(l.jobs, scheduler.Job{ID: w.ID, Priority: w.Spec.Priority, Since: readyFrom(w.Job), Need: w.lane.need})
	}
	return l.jobs
}

func readyFrom(j *job.Job) time.Time { return times.Later(j.ReadyAt, j.Spec.NotBefore) }

// take removes a job of the last offer. It reports whether jobs that were not offered might now start too.
func (l *line) take(id int) (w *waiter, more bool) {
	w = l.offer[slices.IndexFunc(l.offer, func(w *waiter) bool { return w.ID == id })]
	from := w.lane
	// It is near the front, so the jobs before it are the fewer to move.
	at := slices.Index(from.ready, w)
	copy(from.ready[1:], from.ready[:at])
	from.ready = from.ready[1:]
	from.offered--
	if len(from.ready) == 0 {
		l.lanes = slices.DeleteFunc(l.lanes, func(other *lane) bool { return other == from })
	}
	return w, l.cut || from.offered == 0 && len(from.ready) > 0
}
