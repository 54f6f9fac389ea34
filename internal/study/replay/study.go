package replay

import (
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"cotenant/config"
)

// A Study is a set of replays of one trace: every policy with every placement.
type Study struct {
	Options
	Policies   []config.Policy
	Placements []config.Placement
	// Seeds is how many runs each figure is the mean of, from Options.Seed on.
	Seeds int
	// MoreGPUs, above zero, repeats every replay with that many more.
	MoreGPUs int
	// DrainBaselines gives the published placements the queue's drains, which they do not have as published.
	DrainBaselines bool
}

// Policies lists those that could differ on a trace.
func (t *Trace) Policies() []config.Policy {
	if slices.ContainsFunc(t.jobs, func(j job) bool { return j.priority != t.jobs[0].priority }) {
		return []config.Policy{config.PriorityMMU, config.MMU, config.PriorityFIFO, config.FIFO}
	}
	return []config.Policy{config.MMU, config.FIFO}
}

type variant struct {
	machines []Machine
	Options
}

func (s Study) variants(machines []Machine) (all []variant) {
	for _, policy := range s.Policies {
		for _, placement := range s.Placements {
			v := variant{machines, s.Options}
			v.Queue.Policy = policy
			v.Queue.Placement = placement
			if isBaseline(placement) && !s.DrainBaselines {
				v.Queue.StarveAfter = 0
			}
			all = append(all, v)
			if s.MoreGPUs > 0 {
				v.machines = withMoreGPUs(machines, s.MoreGPUs)
				if v.Queue.MaxGPUs > 0 {
					v.Queue.MaxGPUs += s.MoreGPUs
				}
				all = append(all, v)
			}
		}
	}
	return all
}

// Run makes the replays, on all cores.
func (s Study) Run(machines []Machine, trace *Trace) ([]Figures, error) {
	variants := s.variants(machines)
	runs := make([]Figures, len(variants)*s.Seeds)
	done := make([]float64, len(variants)*s.Seeds)
	var total float64
	var progress sync.Mutex
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range runs {
		v := variants[i/s.Seeds]
		v.Seed += uint64(i % s.Seeds)
		v.Progress = func(now float64) {
			progress.Lock()
			defer progress.Unlock()
			total += now - done[i]
			done[i] = now
			if s.Progress != nil {
				s.Progress(total / float64(len(runs)))
			}
		}
		group.Go(func() (err error) {
			runs[i], err = once(v.machines, trace, v.Options)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var means []Figures
	for seeds := range slices.Chunk(runs, s.Seeds) {
		means = append(means, mean(seeds))
	}
	return means, nil
}
