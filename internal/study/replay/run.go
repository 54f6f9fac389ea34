package replay

import (
	"fmt"
	"math/rand/v2"

	"cotenant/config"
	"cotenant/scheduler"
)

// Options say how to replay.
type Options struct {
	Admission config.Admission
	Queue     config.Queue
	Seed      uint64
	// Inflate, above zero, asks for the inflation test, up to this demand in multiples of the capacity.
	Inflate float64
	// Progress, if set, is told from time to time how much is done, from 0 to 1.
	Progress func(done float64)
}

// Placements lists those that a replay can use: the queue's own, then the published baselines.
func Placements(baselines bool) []config.Placement {
	placements := []config.Placement{config.LeastFragmentation, config.Pack, config.MostRoom}
	if baselines {
		return append(placements, scheduler.FGD, scheduler.BestFit, scheduler.Random)
	}
	return placements
}

// isBaseline reports whether a placement is a published one, which knows no drains.
func isBaseline(p config.Placement) bool {
	return p == scheduler.FGD || p == scheduler.BestFit || p == scheduler.Random
}

// once replays a trace on some machines. It changes neither, so several runs can share them.
func once(machines []Machine, trace *Trace, o Options) (Figures, error) {
	if o.Inflate == 0 && !trace.Timed {
		return Figures{}, fmt.Errorf("%s does not say how long its jobs run: add a column duration_s, or use --inflate 1.3", trace.Name)
	}
	random := rand.New(rand.NewPCG(o.Seed, 0))
	sim, err := newSimulation(machines, trace, o, random)
	if err != nil {
		return Figures{}, err
	}
	if o.Progress == nil {
		o.Progress = func(float64) {}
	}
	f := Figures{Policy: o.Queue.Policy, Placement: o.Queue.Placement, Seed: o.Seed, Seeds: 1, Nodes: len(machines), GPUs: int(sim.gauges.gpus)}
	if o.Inflate > 0 {
		err = sim.inflate(trace, o, random, &f)
	} else {
		err = sim.follow(trace, o, &f)
	}
	o.Progress(1)
	return f, err
}

// progressEvery is in jobs.
const progressEvery = 256
