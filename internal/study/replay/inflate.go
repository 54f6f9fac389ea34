package replay

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"cotenant/config"
)

// inflate is the inflation test: jobs come one by one and never leave, and one that does not fit is turned away.
func (sim *simulation) inflate(trace *Trace, o Options, random *rand.Rand, f *Figures) error {
	jobs, err := sim.inflated(trace, o.Inflate*sim.gauges.gpus, random)
	if err != nil {
		return err
	}
	var now time.Time
	for id, j := range jobs {
		sim.arrive(id, j, now)
		if starts := sim.planner.Plan(now).Starts; len(starts) > 0 {
			sim.start(starts[0], j, now)
		} else {
			f.NotStarted++
		}
		sim.state.Waiting = sim.state.Waiting[:0]
		if id%progressEvery == 0 {
			o.Progress(float64(id) / float64(len(jobs)))
		}
	}
	f.Inflate = config.Known(o.Inflate)
	f.Jobs = len(jobs)
	f.setLevels(sim.gauges.total, sim.gauges.variance())
	return nil
}

// inflated shuffles the jobs, then adds random copies or drops the last, so that they ask for so many GPUs in all.
func (sim *simulation) inflated(trace *Trace, gpus float64, random *rand.Rand) ([]job, error) {
	var asked float64
	for _, j := range trace.jobs {
		asked += sim.gauges.size(&sim.shapes[j.shape])
	}
	switch {
	case asked == 0:
		return nil, fmt.Errorf("no job in %s asks for a GPU, so it cannot be inflated", trace.Name)
	case gpus/asked*float64(len(trace.jobs)) > maxInflated:
		return nil, fmt.Errorf("inflating %s that far takes more than %d jobs: lower --inflate, or use fewer nodes", trace.Name, maxInflated)
	}
	jobs := slices.Clone(trace.jobs)
	random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	for i := 0; ; i++ {
		if i == len(jobs) {
			jobs = append(jobs, trace.jobs[random.IntN(len(trace.jobs))])
		}
		gpus -= sim.gauges.size(&sim.shapes[jobs[i].shape])
		if gpus < 0 {
			return jobs[:i], nil
		}
	}
}
