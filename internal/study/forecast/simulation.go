package forecast

import (
	"maps"
	"slices"
	"sort"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/times"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

// mostWork bounds a forecast's cost, in jobs and lanes looked at over all its plans. It is enough for the longest queue in a few lanes.
const mostWork = 4_000_000

// A simulation goes from one event to the next, and plans after each.
type simulation struct {
	now      time.Time
	machine  *machine
	line     line
	runTimes runTimes
	// dependents has, by id, those who wait for a job's end.
	dependents map[int][]*waiter
	events     []event // the earliest first
	work       int
	// askedToStop has the IDs of the preemptible tenants that are making way, or have.
	askedToStop map[string]bool
	// sweepsOfStoppable has this queue's preemptible jobs.
	sweepsOfStoppable map[*admit.Occupant]*sweep
	// measuredFrom is when a job is first measured for a trial beside it. What comes of that cannot be foreseen.
	measuredFrom config.Maybe[time.Time]

	starts, ends map[int]time.Time
	// unsure has the jobs that a trial may start long before that.
	unsure map[int]bool
	// guesses gives an end to every job, and guessed is set once such an end has come.
	guesses, guessed bool
}

type event struct {
	at     time.Time
	happen func()
}

func newSimulation(state State, guesses bool) *simulation {
	sim := &simulation{
		now:        state.Now,
		guesses:    guesses,
		machine:    newMachine(state.Machine),
		line:       line{sweeps: map[int]*sweep{}},
		dependents: map[int][]*waiter{},
		starts:     map[int]time.Time{},
		ends:       map[int]time.Time{},

		askedToStop:       map[string]bool{},
		sweepsOfStoppable: map[*admit.Occupant]*sweep{},
		unsure:            map[int]bool{},
	}
	for id, pace := range state.Sweeps {
		sim.line.sweeps[id] = &sweep{Pace: pace}
		sim.awaitStagger(pace)
	}
	sim.awaitBookings()
	unfinished := make(map[int]bool, len(state.Unfinished))
	running := map[int]*job.Job{}
	for _, j := range state.Unfinished {
		unfinished[j.ID] = true
		if j.State == job.Running {
			running[j.ID] = j
		}
	}
	sim.runTimes = newRunTimes(slices.Concat(state.Samples, samplesOfBars(running, state.BarEnds)))
	sim.addRunning(state, running)
	for _, rival := range state.Machine.State.Rivals {
		sim.makeWay(rival.Clearings)
	}
	for _, l := range state.Lanes {
		sim.addLane(l, unfinished)
	}
	return sim
}

// samplesOfBars lets a sweep's first jobs tell of the rest before any has ended.
func samplesOfBars(running map[int]*job.Job, barEnds map[int]time.Time) (samples []Sample) {
	for _, id := range slices.Sorted(maps.Keys(barEnds)) {
		if j := running[id]; j != nil {
			samples = append(samples, Sample{likenessOf(j), barEnds[id].Sub(j.Last().StartedAt)})
		}
	}
	return samples
}

func (sim *simulation) addRunning(state State, running map[int]*job.Job) {
	byJob := map[int]*admit.Occupant{}
	for _, occupant := range state.Machine.Occupants {
		sim.awaitShelter(&occupant)
		if running[occupant.Job] != nil {
			byJob[occupant.Job] = &occupant
		} else {
			sim.occupy(&occupant, sim.orGuessed(occupant.Deadline, occupant.Since))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(running)) {
		j := running[id]
		occupant := byJob[id]
		switch {
		case j.Last().Cluster != "":
			sim.line.sweepOf(j).running++ // and it may not even have started there
		case occupant == nil:
			sim.runJob(j, &admit.Occupant{}, sim.now) // its end has yet to be recorded
		case j.Stop != "" && j.Stop != job.StopToCancel:
			sim.occupy(occupant, sim.now) // it may run again, so it has no end yet
		default:
			sim.runJob(j, occupant, sim.endOf(j, j.Last().StartedAt, state.BarEnds[id]))
			sim.noteMeasuring(j, occupant)
		}
	}
}

func (sim *simulation) addLane(from Lane, unfinished map[int]bool) {
	l := &lane{need: from.Need, mayBeTried: from.Need.Trial}
	// A forecast measures nothing, so it neither waits for that nor counts on a trial.
	l.need.JoinsUnmeasured = true
	l.need.Trial = false
	for _, j := range from.Jobs {
		w := &waiter{Job: j, lane: l, obstacles: 1}
		for _, id := range j.Spec.Awaited() {
			if unfinished[id] {
				w.obstacles++
				sim.dependents[id] = append(sim.dependents[id], w)
			}
		}
		if ready := readyFrom(j); ready.After(sim.now) {
			sim.schedule(ready, func() { sim.line.clear(w) })
		} else {
			sim.line.clear(w)
		}
	}
}

// endOf is zero when there is no basis. So is barEnd for a job without a bar.
func (sim *simulation) endOf(j *job.Job, started, barEnd time.Time) time.Time {
	if j.Stop != "" {
		return sim.now
	}
	end := barEnd
	if end.IsZero() {
		if took, known := sim.runTimes.expected(j, sim.now.Sub(started)).Get(); known {
			end = started.Add(took)
		}
	}
	deadline := started.Add(j.Spec.TimeLimit)
	if j.Spec.TimeLimit > 0 && (end.IsZero() || deadline.Before(end)) {
		return deadline
	}
	return sim.orGuessed(end, started)
}

// occupy takes the zero time for never.
func (sim *simulation) occupy(occupant *admit.Occupant, until time.Time) {
	sim.machine.enter(occupant)
	if !until.IsZero() {
		sim.schedule(until, func() { sim.machine.leave(occupant) })
	}
}

// runJob is occupy for a job of this queue.
func (sim *simulation) runJob(j *job.Job, occupant *admit.Occupant, until time.Time) {
	sim.occupy(occupant, until)
	ofSweep := sim.line.sweepOf(j)
	ofSweep.running++
	if j.Spec.Preemptible {
		sim.sweepsOfStoppable[occupant] = ofSweep
	}
	if until.IsZero() {
		return
	}
	sim.ends[j.ID] = times.Later(until, sim.now)
	sim.schedule(until, func() {
		_, stillEnds := sim.ends[j.ID]
		if !stillEnds {
			return // it has made way
		}
		ofSweep.running--
		for _, w := range sim.dependents[j.ID] {
			sim.line.clear(w)
		}
	})
}

// noteMeasuring takes a job of this queue that runs. Once it has settled, the real planner has tried what it could beside it.
func (sim *simulation) noteMeasuring(j *job.Job, occupant *admit.Occupant) {
	if sim.measuredFrom.Known || !j.Spec.Restartable() {
		return
	}
	for _, claim := range occupant.Claims {
		if !claim.TakesTrial {
			sim.measuredFrom = config.Known(sim.now)
		}
	}
}

func (sim *simulation) awaitBookings() {
	for _, gpu := range sim.machine.node().GPUs {
		for _, booking := range gpu.Bookings {
			sim.planAt(sim.now.Add(booking.BeginsIn))
			sim.planAt(sim.now.Add(booking.BeginsIn + booking.Lasts))
		}
	}
}

func (sim *simulation) planAt(at time.Time) { sim.schedule(at, func() {}) }

func (sim *simulation) awaitStagger(pace Pace) {
	if pace.Stagger > 0 {
		sim.planAt(pace.LastStart.Add(pace.Stagger))
	}
}

func (sim *simulation) schedule(at time.Time, happen func()) {
	place := sort.Search(len(sim.events), func(i int) bool { return sim.events[i].at.After(at) })
	sim.events = slices.Insert(sim.events, place, event{at, happen})
}

// runUntil stops after the first plan that satisfies done, if one does.
func (sim *simulation) runUntil(done func() bool) {
	for sim.work < mostWork {
		for len(sim.events) > 0 && !sim.events[0].at.After(sim.now) {
			next := sim.events[0]
			sim.events = sim.events[1:]
			next.happen()
		}
		more := sim.plan()
		if done() {
			return
		}
		if more {
			continue
		}
		if len(sim.events) == 0 {
			return
		}
		next := times.Later(sim.now, sim.events[0].at)
		sim.machine.pass(next.Sub(sim.now))
		sim.now = next
	}
}

// plan starts the jobs that have room now, and reports whether another plan might start more.
func (sim *simulation) plan() (more bool) {
	offer := sim.line.makeOffer(sim.now)
	sim.work += len(offer) + len(sim.line.lanes)
	if len(offer) == 0 {
		return false
	}
	result := sim.machine.plan(offer, sim.now)
	for _, start := range result.Starts {
		w, uncovers := sim.line.take(start.Job)
		more = more || uncovers
		sim.start(w, start)
	}
	sim.makeWay(result.Clearings)
	for _, yield := range result.Yielded {
		more = true
		if occupant := sim.machine.startOfRival(yield, sim.now); occupant != nil {
			sim.occupy(occupant, sim.orGuessed(occupant.Deadline, sim.now))
		}
	}
	return more
}

func (sim *simulation) start(w *waiter, start scheduler.Start) {
	sim.starts[w.ID] = sim.now
	ofSweep := sim.line.sweepOf(w.Job)
	ofSweep.LastStart = sim.now
	sim.awaitStagger(ofSweep.Pace)
	occupant := occupantOf(start, w.lane.need, scheduler.Claim{User: sim.machine.state.User, Own: true, ID: strconv.Itoa(w.ID)}, sim.now)
	occupant.Job = w.ID
	sim.runJob(w.Job, occupant, sim.endOf(w.Job, sim.now, time.Time{}))
	if w.lane.mayBeTried && sim.measuredFrom.Known && sim.now.After(sim.measuredFrom.Value) {
		sim.unsure[w.ID] = true
	}
	sim.noteMeasuring(w.Job, occupant)
}
