package replay

import (
	"cmp"
	"container/heap"
	"fmt"
	"math"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/scheduler"
)

// running is a heap of jobs, the first to end on top.
type running []startedJob

func (r running) Len() int           { return len(r) }
func (r running) Less(i, j int) bool { return r[i].ends < r[j].ends }
func (r running) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *running) Push(x any)        { *r = append(*r, x.(startedJob)) }

func (r *running) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}

const never = time.Duration(math.MaxInt64)

// follow replays jobs at their own times. It plans whenever one arrives or ends, as the daemon does.
func (sim *simulation) follow(trace *Trace, o Options, f *Figures) error {
	jobs, err := sim.admissible(trace, f)
	if err != nil {
		return err
	}
	origin := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	t := timeline{began: jobs[0].arrival, clock: jobs[0].arrival}
	var started running
	for next := 0; next < len(jobs) || len(started) > 0; {
		clock := never
		if next < len(jobs) {
			clock = jobs[next].arrival
		}
		if len(started) > 0 {
			clock = min(clock, started[0].ends)
		}
		t.advance(clock, &sim.gauges, len(sim.state.Waiting))
		now := origin.Add(clock)
		for len(started) > 0 && started[0].ends == clock {
			ended := heap.Pop(&started).(startedJob)
			sim.end(ended)
		}
		for ; next < len(jobs) && jobs[next].arrival == clock; next++ {
			sim.arrive(next, jobs[next], now)
		}
		for _, start := range sim.plan(now) {
			j := jobs[start.Job]
			r := sim.start(start, j, now)
			r.ends = clock + min(j.duration, cmp.Or(sim.shapes[j.shape].TimeLimit, never))
			if r.ends < clock {
				return fmt.Errorf("%s would run for centuries: are its times in seconds?", trace.Name)
			}
			heap.Push(&started, r)
			t.waits = append(t.waits, wait{(clock - j.arrival).Seconds(), sim.gauges.size(&sim.shapes[j.shape])})
			if len(t.waits)%progressEvery == 0 {
				o.Progress(float64(len(t.waits)) / float64(len(jobs)))
			}
		}
	}
	f.Jobs = len(trace.jobs)
	f.NotStarted = len(trace.jobs) - len(t.waits)
	t.report(f)
	return nil
}

// admissible gives the jobs in order of arrival, without those that `add` would refuse.
func (sim *simulation) admissible(trace *Trace, f *Figures) ([]job, error) {
	refused := make([]bool, len(sim.shapes))
	for shape, need := range sim.shapes {
		if err := sim.planner.Refuse(need); err != nil {
			refused[shape] = true
			f.Refusal = cmp.Or(f.Refusal, err.Error())
		}
	}
	jobs := slices.DeleteFunc(slices.Clone(trace.jobs), func(j job) bool { return refused[j.shape] })
	if len(jobs) == 0 {
		return nil, fmt.Errorf("no job in %s could ever start; of the first, %s", trace.Name, f.Refusal)
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.arrival, b.arrival) })
	return jobs, nil
}

// plan takes the jobs that start off the queue.
func (sim *simulation) plan(now time.Time) []scheduler.Start {
	if len(sim.state.Waiting) == 0 {
		return nil
	}
	result := sim.planner.Plan(now)
	sim.state.Drain = result.Drain
	sim.state.Served = result.Served
	for _, start := range result.Starts {
		waiting := sim.state.Waiting
		at, _ := slices.BinarySearchFunc(waiting, start.Job, func(j scheduler.Job, id int) int { return j.ID - id })
		if at < len(waiting)/2 { // most starts are near the front, so move the shorter side
			copy(waiting[1:], waiting[:at])
			sim.state.Waiting = waiting[1:]
		} else {
			sim.state.Waiting = slices.Delete(waiting, at, at+1)
		}
	}
	return result.Starts
}

// A timeline sums the gauges over time.
type timeline struct {
	began, clock time.Duration
	level        level // in GPU-seconds
	variance     config.Maybe[float64]
	waits        []wait
	queue        []queueLength
}

type wait struct{ seconds, gpus float64 }

// A queueLength is how many jobs waited up to some time.
type queueLength struct {
	until time.Duration
	jobs  int
}

func (t *timeline) advance(to time.Duration, g *gauges, waiting int) {
	span := (to - t.clock).Seconds()
	t.level.allocated += span * g.total.allocated
	t.level.fragments += span * g.total.fragments
	if v, ok := g.variance().Get(); ok {
		t.variance = config.Known(t.variance.Value + span*v)
	}
	t.clock = to
	t.queue = append(t.queue, queueLength{to, waiting})
}

// queuePoints is how many slices of the makespan Figures.Waiting has.
const queuePoints = 24

func (t *timeline) report(f *Figures) {
	span := (t.clock - t.began).Seconds()
	f.Makespan = config.Known(span)
	f.setWaits(t.waits)
	f.Waiting = make([]int, queuePoints)
	if span == 0 {
		f.setLevels(level{}, t.variance)
		return
	}
	t.variance.Value /= span
	f.setLevels(level{t.level.allocated / span, t.level.fragments / span}, t.variance)
	from := 0
	for _, q := range t.queue {
		to := min(queuePoints-1, int((q.until-t.began).Seconds()/span*queuePoints))
		for ; from <= to; from++ {
			f.Waiting[from] = max(f.Waiting[from], q.jobs)
		}
		from = to
	}
}
