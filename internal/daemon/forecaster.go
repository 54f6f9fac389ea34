package daemon

import (
	"cmp"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/progress"
	"cotenant/internal/runner"
	"cotenant/internal/study/forecast"
)

const (
	// Jobs that ended before the last so many successes say nothing of how long others take.
	mostSamples = 1000
	// The jobs of further lanes get no estimate, since each lane's claim may have to be read from the disk.
	mostForecastLanes = 2 * plannedAtMost
	// A queue that is longer than this keeps a forecast for a while even after a change.
	shortQueue = 200
	// A forecast of more starts leaves megabytes behind.
	startsWorthFreeing = 10_000
)

// A forecaster tells listings when their jobs will start. It works only when one asks: the loop copies the state, and
// another goroutine runs the planner forward on it. Its methods are for the loop.
type forecaster struct {
	samples     []forecast.Sample
	sampledUpTo time.Time
	// previous has finished, and stands in while latest has not.
	previous, latest *forecastRun

	order   queueOrder
	orderOf orderInputs
}

type orderInputs struct {
	version    int
	byPriority bool
}

// A forecastRun's result and cost may be read once it is done.
type forecastRun struct {
	version int // the queue's
	long    bool
	began   time.Time
	done    chan struct{}
	result  keptForecast
	cost    time.Duration
}

func (r *forecastRun) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *forecastRun) outdated(version int, now time.Time) bool {
	age := now.Sub(r.began).Abs()
	if !r.finished() || r.long && age < min(r.cost*forecastRestFactor, longestForecastRest) {
		return false
	}
	return version != r.version || age >= forecastFreshFor
}

// consult gives none when a listing has no use for a forecast.
func (f *forecaster) consult(d *daemon, query api.Query, jobs []*job.Job) expectations {
	listsQueued := slices.ContainsFunc(jobs, func(j *job.Job) bool { return j.State == job.Queued })
	listsMany := query.Targets.Empty() || len(jobs) > 1
	if query.CountsOnly || !d.hasWork() || !listsQueued && !listsMany {
		return expectations{}
	}
	if f.latest == nil || f.latest.outdated(d.queue.Version(), d.now()) {
		f.previous = f.latest
		f.latest = f.begin(d)
	}
	e := expectations{jobs: jobs, previous: f.previous, latest: f.latest}
	if listsQueued {
		e.order = f.currentOrder(d.queue, d.settings.Queue.Policy)
	}
	return e
}

func (f *forecaster) begin(d *daemon) *forecastRun {
	run := &forecastRun{version: d.queue.Version(), long: d.queue.Count(job.Queued) > shortQueue, began: d.now(), done: make(chan struct{})}
	f.takeSamples(d.queue)
	state := forecastState(d)
	state.Samples = f.samples
	paths := d.options.Paths
	go func() {
		defer close(run.done)
		began := time.Now()
		_ = catchPanic(func() error { // which logs it, and a listing can do without estimates
			state.BarEnds = readBarEnds(paths, state.Unfinished, state.Now)
			run.result = keep(forecast.Run(state))
			return nil
		})
		if len(run.result.starts) > startsWorthFreeing {
			debug.FreeOSMemory()
		}
		run.cost = time.Since(began)
	}()
	return run
}

// takeSamples only appends, so a forecast may go on reading those that it was given.
func (f *forecaster) takeSamples(q *queue.Queue) {
	succeeded, _ := q.SucceededLast(f.sampledUpTo, mostSamples) // a listing can do without estimates
	for _, j := range slices.Backward(succeeded) {
		f.sampledUpTo = j.EndedAt
		if j.Last() != nil && j.Last().Cluster == "" {
			f.samples = append(f.samples, forecast.SampleOf(j))
		}
	}
	f.samples = f.samples[max(len(f.samples)-mostSamples, 0):]
}

// forecastState shares only jobs with the queue, and those never change.
func forecastState(d *daemon) forecast.State {
	state := forecast.State{Now: d.now(), Machine: d.gate.Outlook(), Unfinished: d.queue.UnfinishedInAnyOrder(), Sweeps: map[int]forecast.Pace{}}
	if !d.startsJobs() {
		return state
	}
	lanes := d.queue.Lanes()
	for _, lane := range lanes[:min(len(lanes), mostForecastLanes)] {
		head := lane.Jobs[0]
		if forCluster(head) {
			continue
		}
		need := d.gate.Need(d.estimates.request(head, false))
		state.Lanes = append(state.Lanes, forecast.Lane{Need: need, Jobs: slices.Clone(lane.Jobs)})
		if sweep := d.queue.Sweep(head.Sweep); sweep != nil {
			state.Sweeps[sweep.ID] = forecast.Pace{Limit: sweep.Limit, Stagger: sweep.Stagger, LastStart: sweep.LastStart}
		}
	}
	return state
}

func (d *daemon) startsJobs() bool { return !d.queue.Paused() && d.whyUnplanned() == "" }

func readBarEnds(paths config.Paths, jobs []*job.Job, now time.Time) map[int]time.Time {
	ends := map[int]time.Time{}
	for _, j := range jobs {
		if j.State != job.Running || j.Last().Cluster != "" {
			continue
		}
		bar := progress.Read(runner.IDOf(j, len(j.Attempts)).Log(paths), j.Last().StartedAt, now).Value
		if bar.WholeJob && bar.EndsAt.Known {
			ends[j.ID] = bar.EndsAt.Value
		}
	}
	return ends
}

func (f *forecaster) currentOrder(q *queue.Queue, policy config.Policy) queueOrder {
	inputs := orderInputs{version: q.Version(), byPriority: policy != config.FIFO && policy != config.MMU}
	if f.order != nil && f.orderOf == inputs {
		return f.order
	}
	queued := make([]*job.Job, 0, q.Count(job.Queued))
	for _, lane := range q.Lanes() {
		queued = append(queued, lane.Jobs...)
	}
	compare := func(a, b *job.Job) int {
		if a.Spec.Preemptible != b.Spec.Preemptible {
			return forecast.PreemptibleLast(a, b)
		}
		if inputs.byPriority && a.Spec.Priority != b.Spec.Priority {
			return cmp.Compare(b.Spec.Priority, a.Spec.Priority)
		}
		return a.Turn - b.Turn
	}
	sort := sync.OnceFunc(func() { slices.SortFunc(queued, compare) })
	f.orderOf = inputs
	f.order = func(j *job.Job) int {
		sort()
		at, _ := slices.BinarySearchFunc(queued, j, compare)
		return at + 1
	}
	return f.order
}
