package trial

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

// The simulation joins the planner, learn and Review as the daemon does, with the default settings and a sample a second.
// Its GPUs slice time ideally. A job that is stopped takes its whole grace, and one that is killed is gone by the next sample.

// A phase is a second of a job's work.
type phase struct {
	memory config.Bytes
	util   float64
}

type simJob struct {
	id     int
	kind   string
	phases []phase
	// declared is its true --mem and --util, or else it has --mem auto.
	declared config.Maybe[phase]
	whole    bool
	// untriable stands for --grace and --retries 0.
	untriable bool

	stops, trials int
	needed        config.Bytes
	raised        config.Bytes
	done          bool
}

type simRun struct {
	Tenant
	job      *simJob
	gpu      *simGPU
	started  time.Time
	work     float64
	util     float64   // in the last second
	utils    []float64 // in the last window
	counted  float64
	guessed  bool
	progress learn.Progress
	// leaptAt is the last sample within which it outgrew its claim.
	leaptAt time.Time
	goneAt  time.Time
}

type simGPU struct {
	uuid string
	size config.Bytes
	runs []*simRun
	// foreign is another user's job, which stays throughout.
	foreign config.Bytes
}

type simulation struct {
	settings  config.Settings
	now       time.Time
	gpus      []*simGPU
	waiting   []*simJob
	runs      []*simRun
	estimates map[string]learn.Estimate
	recent    learn.Recent
	drain     config.Maybe[scheduler.Drain]

	// onStart is called before the job is on its GPU, and onHarm when one fails or is stopped for an overrun.
	onStart func(*simRun)
	onStop  func(Stop)
	onHarm  func(*simRun)
	tally
}

type tally struct {
	took, lost                   time.Duration
	undone, madeWay, harmed, oom int
}

var simOrigin = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func newSimulation(jobs []*simJob, sizes ...config.Bytes) *simulation {
	s := &simulation{
		settings: config.Default(), now: simOrigin, waiting: slices.Clone(jobs), estimates: map[string]learn.Estimate{},
		onStart: func(*simRun) {}, onStop: func(Stop) {}, onHarm: func(*simRun) {},
	}
	for i, size := range sizes {
		s.gpus = append(s.gpus, &simGPU{uuid: strconv.Itoa(i), size: size - 400*config.MiB})
	}
	return s
}

// run reports whether all jobs were done within a time.
func (s *simulation) run(limit time.Duration) bool {
	for ; len(s.waiting)+len(s.runs) > 0; s.now = s.now.Add(time.Second) {
		s.took = s.now.Sub(simOrigin)
		if s.took > limit {
			return false
		}
		for _, gpu := range s.gpus {
			s.work(gpu)
		}
		s.review()
		s.plan()
	}
	return true
}

func (gpu *simGPU) free() config.Bytes {
	free := gpu.size - gpu.foreign
	for _, r := range gpu.runs {
		free -= r.Use
	}
	return free
}

func (r *simRun) phase() phase { return r.job.phases[min(int(r.work), len(r.job.phases)-1)] }

func (gpu *simGPU) demand() (demand float64) {
	for _, r := range gpu.runs {
		demand += r.phase().util
	}
	return demand
}

func (gpu *simGPU) load() (load float64) {
	for _, r := range gpu.runs {
		load += r.counted
	}
	return load
}

func (s *simulation) work(gpu *simGPU) {
	for _, r := range slices.Clone(gpu.runs) {
		if r.Leaving && s.now.After(r.goneAt) {
			s.requeue(r)
		}
	}
	demand := gpu.demand()
	pace := 100 / max(demand, 100)
	for _, r := range slices.Clone(gpu.runs) {
		now := r.phase()
		switch {
		case r.Leaving:
			continue
		case r.work >= float64(len(r.job.phases)):
			s.finish(r)
			continue
		}
		if r.Claim > 0 && r.Use <= r.Claim && now.memory > r.Claim {
			r.leaptAt = s.now
		}
		if now.memory-r.Use > gpu.free() {
			s.runOutOfMemory(r, now.memory)
			continue
		}
		r.Use = now.memory
		r.util = now.util * pace
		r.work += pace
		s.measure(r, demand >= 97 && len(gpu.runs) > 1)
	}
}

func (s *simulation) measure(r *simRun, saturated bool) {
	if r.Use == 0 {
		return
	}
	window := s.settings.Admission.UtilWindow
	r.Peak = max(r.Peak, r.Use)
	r.progress.Observe(s.now, r.Use, config.Known(r.util), window)
	r.utils = append(r.utils[max(0, len(r.utils)-int(window.Seconds())):], r.util)
	var mean float64
	for _, util := range r.utils {
		mean += util / float64(len(r.utils))
	}
	if r.guessed && r.progress.Worked && !saturated {
		r.counted = mean
	} else if r.progress.Steady {
		r.counted = max(r.counted, mean)
	}
	if r.progress.Settled() {
		r.Settle(s.now)
	}
	if r.HasSettled() {
		s.learn(r.job, r.Peak, mean, false)
	}
}

func (s *simulation) learn(j *simJob, peak config.Bytes, util float64, finished bool) {
	e := s.estimates[j.kind]
	e.Peak = max(e.Peak, peak)
	e.Util = config.Known(max(e.Util.Value, util))
	e.Finished = e.Finished || finished
	e.Claim = learn.WithReserve(e.Peak, e.Finished)
	if e != s.estimates[j.kind] {
		s.estimates[j.kind] = e
		s.recent = s.recent.With(j.kind, e)
	}
}

func (s *simulation) remove(r *simRun) {
	same := func(other *simRun) bool { return other == r }
	s.runs = slices.DeleteFunc(s.runs, same)
	r.gpu.runs = slices.DeleteFunc(r.gpu.runs, same)
}

func (s *simulation) finish(r *simRun) {
	s.remove(r)
	r.job.done = true
	s.learn(r.job, r.Peak, 0, true)
}

func (s *simulation) requeue(r *simRun) {
	s.remove(r)
	s.lost += s.now.Sub(r.started)
	r.job.needed = max(r.job.needed, r.Peak)
	s.waiting = append(s.waiting, r.job)
	slices.SortFunc(s.waiting, func(a, b *simJob) int { return cmp.Compare(a.id, b.id) })
}

func (s *simulation) runOutOfMemory(r *simRun, asked config.Bytes) {
	r.Peak = asked
	if r.HasSettled() {
		s.learn(r.job, asked, 0, false)
		Expect(s.tenants(), r.Kind, asked)
	}
	s.oom++
	if r.OnTrial {
		s.undone++
		r.job.stops++
	} else {
		s.harm(r)
	}
	s.requeue(r)
}

func (s *simulation) harm(r *simRun) {
	s.harmed++
	s.onHarm(r)
	r.job.raised = learn.Claim(r.Peak)
}

func (s *simulation) tenants() (tenants []*Tenant) {
	for _, r := range s.runs {
		tenants = append(tenants, &r.Tenant)
	}
	return tenants
}

func (s *simulation) review() {
	offered := map[string]config.Bytes{}
	for _, gpu := range s.gpus {
		offered[gpu.uuid] = gpu.size - gpu.foreign - s.settings.Admission.Headroom
		planned := s.planned(gpu)
		for i, r := range gpu.runs {
			_, r.Overruns = scheduler.Endangers(planned, i)
			r.Overloaded = gpu.demand() >= 97 && Overloads(gpu.load(), s.settings.Admission.MaxUtil)
			r.Estimate = s.estimates[r.Kind]
		}
	}
	decisions := Review(s.tenants(), offered, s.settings.Admission.UtilWindow, s.now)
	for _, stop := range decisions.Stops {
		s.onStop(stop)
		if stop.OnTrial {
			s.undone++
		} else {
			s.madeWay++
		}
	}
	for _, r := range s.runs {
		switch {
		case !r.goneAt.IsZero():
			continue
		case r.Leaving:
			r.job.stops++
		case r.Overruns && !slices.Contains(decisions.Excused, &r.Tenant):
			s.harm(r)
			r.Leaving = true
		default:
			continue
		}
		r.goneAt = s.now.Add(job.DefaultGrace)
		if r.OnTrial {
			r.goneAt = s.now.Add(Grace)
		}
	}
	inTheWay := InTheWay(s.tenants(), offered)
	for _, r := range s.runs {
		if slices.Contains(inTheWay, &r.Tenant) {
			r.goneAt = s.now
		}
	}
}

func (s *simulation) planned(gpu *simGPU) scheduler.GPU {
	planned := scheduler.GPU{UUID: gpu.uuid, Label: gpu.uuid, Usable: gpu.size, Free: gpu.free()}
	for _, r := range gpu.runs {
		planned.Claims = append(planned.Claims, scheduler.Claim{
			Own: true, Whole: r.Claim == 0, Memory: r.Claim, Use: r.Use, Util: r.counted,
			Unmeasured: r.guessed && !r.progress.Worked || r.OnTrial && !r.HasSettled(),
			TakesTrial: r.progress.Settled() && !r.job.untriable,
		})
	}
	if gpu.foreign > 0 {
		planned.Claims = append(planned.Claims, scheduler.Claim{User: "ann", Memory: gpu.foreign, Use: gpu.foreign, Util: 10, TakesTrial: true})
	}
	return planned
}

func (s *simulation) need(j *simJob, guess learn.Guess) scheduler.Need {
	need := scheduler.Need{GPUs: 1}
	if declared, given := j.declared.Get(); given {
		need.Memory.Bytes = declared.memory
		need.Util = declared.util
		return need
	}
	estimate := s.estimates[j.kind]
	need.Util = estimate.Util.Or(guess.Util.Or(s.settings.Admission.AssumedUtil))
	need.UtilGuessed = !estimate.Util.Known
	claim := max(estimate.Claim, j.raised)
	switch {
	case j.whole || j.stops >= MostStops || claim > s.gpus[0].size-2*config.GiB:
	case claim > 0:
		need.Memory.Bytes = claim
	case !j.untriable:
		need.Trial = true
		need.LeastMemory = LeastRoom(guess, j.needed)
	}
	return need
}

func (s *simulation) plan() {
	if len(s.waiting) == 0 {
		return
	}
	state := scheduler.State{Admission: s.settings.Admission, Queue: s.settings.Queue, Nodes: []scheduler.Node{{}}, Drain: s.drain}
	for _, gpu := range s.gpus {
		state.Nodes[0].GPUs = append(state.Nodes[0].GPUs, s.planned(gpu))
	}
	guess := s.recent.Guess()
	for _, j := range s.waiting {
		state.Waiting = append(state.Waiting, scheduler.Job{ID: j.id, Since: simOrigin, Need: s.need(j, guess)})
	}
	plan := scheduler.NewPlanner(&state).Plan(s.now)
	s.drain = plan.Drain
	waiting := slices.Clone(s.waiting)
	for _, start := range plan.Starts {
		i := slices.IndexFunc(waiting, func(j *simJob) bool { return j.id == start.Job })
		s.start(waiting[i], state.Waiting[i].Need, start)
	}
}

func (s *simulation) start(j *simJob, need scheduler.Need, start scheduler.Start) {
	gpu := s.gpus[start.GPUs[0]]
	auto := !j.declared.Known && !j.whole
	r := &simRun{job: j, gpu: gpu, started: s.now, counted: need.Util, guessed: need.UtilGuessed}
	r.Tenant = Tenant{
		Job: j.id, Kind: j.kind, GPUs: []string{gpu.uuid}, Auto: auto, Floor: j.raised, Movable: auto && !j.untriable,
		Claim: start.Memory, OnTrial: need.Trial && start.Memory > 0,
	}
	if r.OnTrial {
		j.trials++
	}
	s.onStart(r)
	s.waiting = slices.DeleteFunc(s.waiting, func(other *simJob) bool { return other == j })
	s.runs = append(s.runs, r)
	gpu.runs = append(gpu.runs, r)
}
