package replay

import (
	"container/heap"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	record "cotenant/internal/job"
	"cotenant/internal/study/forecast"
	"cotenant/scheduler"
)

// likeKinds are the experiments of a week. Each is a shape of its trace, in this order.
var likeKinds = []struct {
	need    scheduler.Need
	typical time.Duration
}{
	{scheduler.Need{GPUs: 1, Util: 100}, 2 * time.Hour},
	{scheduler.Need{GPUs: 1, Util: 90}, 40 * time.Minute},
	{scheduler.Need{GPUs: 2, Util: 100}, 90 * time.Minute},
	{scheduler.Need{GPUs: 1, Util: 45, Memory: config.Memory{Bytes: 10 * config.GiB}}, time.Hour},
	{scheduler.Need{GPUs: 1, Util: 25, Memory: config.Memory{Bytes: 4 * config.GiB}}, 15 * time.Minute},
}

const (
	// Run times are log-normal about their kind's, with this deviation. Some jobs fail, at any point of their run.
	runTimeSpread = 0.2
	failingShare  = 0.05
)

// weekOfLikeJobs has batches of 1 to 12 jobs of a kind, at random times in the working hours of seven days.
func weekOfLikeJobs(random *rand.Rand) (trace *Trace, fails map[int]bool) {
	trace = &Trace{Timed: true}
	for _, kind := range likeKinds {
		trace.shapes = append(trace.shapes, kind.need)
	}
	var arrivals []time.Duration
	for day := range 7 {
		for range 9 {
			hour := float64(24*day+9) + 10*random.Float64()
			arrivals = append(arrivals, time.Duration(hour*float64(time.Hour)))
		}
	}
	slices.Sort(arrivals)
	fails = map[int]bool{}
	for _, arrival := range arrivals {
		shape := random.IntN(len(likeKinds))
		for range 1 + random.IntN(12) {
			duration := float64(likeKinds[shape].typical) * math.Exp(runTimeSpread*random.NormFloat64())
			if random.Float64() < failingShare {
				fails[len(trace.jobs)] = true
				duration *= random.Float64()
			}
			trace.jobs = append(trace.jobs, job{shape: shape, arrival: arrival, duration: time.Duration(duration)})
		}
	}
	return trace, fails
}

// A forecastWeek replays a trace, and keeps the records that a queue would. A job's id is its place in the trace, plus 1.
type forecastWeek struct {
	sim        *simulation
	empty      scheduler.Node
	started    running
	unfinished map[int]*record.Job
	samples    []forecast.Sample
}

// state knows no job's duration, and has no progress bar or time limit to go by.
func (w *forecastWeek) state(trace *Trace, now time.Time) forecast.State {
	state := forecast.State{Now: now, Samples: w.samples, Unfinished: slices.Collect(maps.Values(w.unfinished))}
	state.Machine.State = w.sim.state
	state.Machine.State.Nodes = []scheduler.Node{w.empty}
	for _, r := range w.started {
		occupant := admit.Occupant{Job: r.Job, Tenant: r.tenant, Claims: map[int]scheduler.Claim{}}
		for _, gpu := range r.GPUs {
			occupant.Claims[gpu] = r.claim
		}
		state.Machine.Occupants = append(state.Machine.Occupants, occupant)
	}
	state.Lanes = make([]forecast.Lane, len(trace.shapes))
	for _, waiting := range w.sim.state.Waiting {
		lane := &state.Lanes[trace.jobs[waiting.ID-1].shape]
		lane.Need = waiting.Need
		lane.Jobs = append(lane.Jobs, w.unfinished[waiting.ID])
	}
	return state
}

// startErrors gives, for each job that had to wait, the error of the estimate at its submission as a share of its wait.
// A job that got none counts as infinitely wrong.
func startErrors(seed uint64) (errors []float64, jobs int) {
	random := rand.New(rand.NewPCG(seed, 0))
	trace, fails := weekOfLikeJobs(random)
	sim := must(newSimulation(Workstation(4, 24*config.GiB), trace, study().Options, random))
	w := forecastWeek{sim: sim, empty: sim.state.Nodes[0], unfinished: map[int]*record.Job{}}
	w.empty.GPUs = slices.Clone(w.empty.GPUs)
	origin := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	estimates := map[int]time.Time{}
	for next := 0; next < len(trace.jobs) || len(w.started) > 0; {
		clock := never
		if next < len(trace.jobs) {
			clock = trace.jobs[next].arrival
		}
		if len(w.started) > 0 {
			clock = min(clock, w.started[0].ends)
		}
		now := origin.Add(clock)
		for len(w.started) > 0 && w.started[0].ends == clock {
			ended := heap.Pop(&w.started).(startedJob)
			w.end(ended, fails[ended.Job-1], now)
		}
		firstNew := next + 1
		for ; next < len(trace.jobs) && trace.jobs[next].arrival == clock; next++ {
			w.arrive(next+1, trace.jobs[next], now)
		}
		for _, start := range sim.plan(now) {
			j := trace.jobs[start.Job-1]
			w.start(start, j, clock, now)
			if wait := clock - j.arrival; wait > 0 {
				errors = append(errors, relativeError(estimates[start.Job], now, wait))
			}
		}
		if firstNew > next {
			continue
		}
		for id, start := range forecast.Run(w.state(trace, now)).Starts {
			if id >= firstNew {
				estimates[id] = start
			}
		}
	}
	return errors, len(trace.jobs)
}

func relativeError(estimate, start time.Time, wait time.Duration) float64 {
	if estimate.IsZero() {
		return math.Inf(1)
	}
	return float64(estimate.Sub(start).Abs()) / float64(wait)
}

func (w *forecastWeek) arrive(id int, j job, now time.Time) {
	w.sim.arrive(id, j, now)
	kind := strconv.Itoa(j.shape)
	w.unfinished[id] = &record.Job{ID: id, Turn: id, State: record.Queued, ReadyAt: now, Kind: record.Kind{Memory: kind}}
}

func (w *forecastWeek) start(start scheduler.Start, j job, clock time.Duration, now time.Time) {
	r := w.sim.start(start, j, now)
	r.ends = clock + j.duration
	heap.Push(&w.started, r)
	w.unfinished[start.Job].State = record.Running
	w.unfinished[start.Job].Attempts = []record.Attempt{{StartedAt: now}}
}

func (w *forecastWeek) end(r startedJob, failed bool, now time.Time) {
	w.sim.end(r)
	j := w.unfinished[r.Job]
	delete(w.unfinished, r.Job)
	if !failed {
		j.State = record.Succeeded
		j.Last().EndedAt = now
		w.samples = append(w.samples, forecast.SampleOf(j))
	}
}

func TestStartEstimatesOnAWeekOfLikeJobs(t *testing.T) {
	t.Parallel()
	var all []float64
	var jobs int
	for seed := range uint64(5) {
		errors, count := startErrors(seed)
		slices.Sort(errors)
		median := errors[len(errors)/2]
		t.Logf("week %d: %d of %d jobs waited; the median error is %.1f%% of the wait", seed, len(errors), count, 100*median)
		if median >= 0.2 {
			t.Errorf("week %d: that is a fifth or more", seed)
		}
		all = append(all, errors...)
		jobs += count
	}
	slices.Sort(all)
	estimated, _ := slices.BinarySearch(all, math.Inf(1))
	t.Logf("in all: %d of %d jobs waited, and %d of those had an estimate; the median error is %.1f%%",
		len(all), jobs, estimated, 100*all[len(all)/2])
}
