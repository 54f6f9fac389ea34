package trial

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
)

// randomKind starts up, works, and may then creep or leap.
func randomKind(random *rand.Rand) []phase {
	memory := config.Bytes(500+random.ExpFloat64()*3000) * config.MiB
	util := float64(4 + random.IntN(30))
	if random.IntN(4) == 0 {
		util = float64(50 + random.IntN(50))
	}
	phases := slices.Concat(steady(random.IntN(8), 0, 0), steady(random.IntN(15), 500*config.MiB, 0), steady(5+random.IntN(80), memory, util))
	switch random.IntN(5) {
	case 0:
		for range 60 {
			memory += memory / 60
			phases = append(phases, phase{memory, util})
		}
	case 1:
		phases = append(phases, steady(20, memory*config.Bytes(110+random.IntN(200))/100, util)...)
	}
	for i := range phases {
		phases[i].memory = min(phases[i].memory, 20*config.GiB)
	}
	return phases
}

func randomJobs(random *rand.Rand) (jobs []*simJob) {
	for len(jobs) < 25 {
		like := simJob{kind: strconv.Itoa(len(jobs)), phases: randomKind(random)}
		switch random.IntN(12) {
		case 0:
			like.whole = true
		case 1:
			like.untriable = true
		case 2:
			like.declared = config.Known(phase{peakOf(like.phases), like.phases[len(like.phases)-1].util})
		}
		for range max(1, random.IntN(12)-7) {
			j := like
			j.id = len(jobs) + 1
			jobs = append(jobs, &j)
		}
	}
	return jobs
}

// A referee holds a simulation to the rules of trials.
type referee struct {
	t *testing.T
	*simulation
}

func (r referee) checkStart(run *simRun) {
	beside := run.gpu.runs
	idle := func(gpu *simGPU) bool { return len(gpu.runs) == 0 && gpu.foreign == 0 }
	if run.guessed && !idle(run.gpu) && slices.ContainsFunc(r.gpus, idle) {
		r.t.Errorf("job %d was packed on a guess while a GPU was idle", run.Job)
	}
	if slices.ContainsFunc(beside, func(other *simRun) bool { return other.guessed && !other.progress.Worked }) {
		r.t.Errorf("job %d joined one that was not measured", run.Job)
	}
	if !run.OnTrial {
		return
	}
	if run.job.untriable || run.gpu.foreign > 0 || run.job.trials > MostStops {
		r.t.Errorf("job %d must not be tried: %+v", run.Job, run.Tenant)
	}
	if slices.ContainsFunc(beside, func(other *simRun) bool { return !other.progress.Settled() || other.job.untriable }) {
		r.t.Errorf("job %d was tried beside one that takes no trial", run.Job)
	}
}

func (r referee) checkStop(stop Stop) {
	place := func(id int) int { return slices.IndexFunc(r.runs, func(run *simRun) bool { return run.Job == id }) }
	stopped := r.runs[place(stop.Job)].job
	if stopped.untriable || stopped.declared.Known || stopped.whole || stopped.stops >= MostStops {
		r.t.Errorf("job %d must not be stopped for another", stop.Job)
	}
	if stop.Cause != TookReserve && place(stop.For) >= place(stop.Job) {
		r.t.Errorf("job %d was stopped for job %d, which came later", stop.Job, stop.For)
	}
}

// checkHarm allows it where the job outgrew its own claim within this very sample, or where no later job is there on a guess.
func (r referee) checkHarm(run *simRun) {
	beside := run.gpu.runs
	if run.leaptAt.Equal(r.now) {
		return
	}
	later := beside[slices.Index(beside, run)+1:]
	if slices.ContainsFunc(later, func(other *simRun) bool { return other.Movable }) {
		r.t.Errorf("job %d paid for a later one, at %s on a claim of %s", run.Job, run.Use, run.Claim)
	}
}

func TestTheJobThatCameFirstPaysForNoGuess(t *testing.T) {
	t.Parallel()
	const leapsDuringAGrace = 335
	long := os.Getenv("COTENANT_LONG") != ""
	var all tally
	for seed := range uint64(1000) {
		if !long && seed >= 20 && seed != leapsDuringAGrace {
			continue
		}
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			jobs := randomJobs(random)
			s := newSimulation(jobs, slices.Repeat([]config.Bytes{24 * config.GiB}, 1+random.IntN(3))...)
			s.settings.Queue.StarveAfter = 10 * time.Minute
			if len(s.gpus) > 1 && random.IntN(3) == 0 {
				s.gpus[1].foreign = 2 * config.GiB
			}
			r := referee{t, s}
			s.onStart = r.checkStart
			s.onStop = r.checkStop
			s.onHarm = r.checkHarm
			var oneByOne time.Duration
			for _, j := range jobs {
				oneByOne += time.Duration(len(j.phases)+2) * time.Second
			}
			if !s.run(2 * oneByOne) {
				t.Errorf("%d jobs starve", len(s.waiting))
			}
			all.undone += s.undone
			all.madeWay += s.madeWay
			all.harmed += s.harmed
		})
	}
	t.Logf("%+v", all)
	if all.undone == 0 || all.madeWay == 0 {
		t.Error("the rules were never put to the test")
	}
}

func TestAJobThatFailedItsTrialsIsNotPassedForEver(t *testing.T) {
	t.Parallel()
	runs := [][]phase{steady(100, config.GiB, 5), steady(100, 23*config.GiB, 5)}
	for range 150 {
		runs = append(runs, steady(100, config.GiB, 5))
	}
	jobs := distinctJobs(runs)
	s := newSimulation(jobs, 24*config.GiB)
	s.settings.Queue.StarveAfter = 5 * time.Minute
	s.run(10 * time.Minute)
	if !jobs[1].done || len(s.waiting) == 0 {
		t.Errorf("the large job is done: %t, and %d wait", jobs[1].done, len(s.waiting))
	}
}
