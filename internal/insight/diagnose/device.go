package diagnose

import (
	"time"

	"cotenant/internal/admit/machine"
)

// A device is one GPU over the window: its latest reading, the readings before, and who is on it now.
type device struct {
	*machine.GPU
	place Place
	name  string // "GPU 2"
	now   time.Time
	// all is the whole window, oldest first. recent is its end, since the GPU last stood empty.
	all, recent series
	// tenants are the latest processes, busiest first.
	tenants []*tenant
}

func (w *Window) device(index int) *device {
	view := w.latest()
	gpu := &view.GPUs[index]
	g := &device{GPU: gpu, place: placeOf(gpu), now: view.Time, all: w.seriesOf(index, gpu.UUID)}
	g.name = g.place.Where()
	g.recent = g.all.last(recentSpan)
	sinceEmpty := g.recent.while(occupied)
	if len(sinceEmpty) > 0 {
		g.recent = sinceEmpty
	}
	g.tenants = tenantsOver(gpu, g.recent)
	return g
}

func (w *Window) seriesOf(index int, uuid string) series {
	all := make(series, 0, len(w.views))
	for _, view := range w.views {
		if index >= len(view.GPUs) || view.GPUs[index].UUID != uuid || view.GPUs[index].Error != "" {
			continue
		}
		// A slow GPU's reading is repeated in later views, and is still only one sample.
		s := sample{view.Time, &view.GPUs[index]}
		last := len(all) - 1
		if last >= 0 && !s.ReadAt.IsZero() && s.ReadAt.Equal(all[last].ReadAt) {
			all = all[:last]
		}
		all = append(all, s)
	}
	return all
}

func claimOn(gpu *machine.GPU, id string) *machine.Claim {
	for i := range gpu.Claims {
		if gpu.Claims[i].ID == id {
			return &gpu.Claims[i]
		}
	}
	return nil
}

// computes leaves out a desktop's processes, and an MPS server, which stays when its clients have gone.
func computes(p *machine.Process) bool { return !p.Graphics && !p.MPSServer }

func countComputing(gpu *machine.GPU) int {
	n := 0
	for i := range gpu.Processes {
		if computes(&gpu.Processes[i]) {
			n++
		}
	}
	return n
}

// occupied stops at the first computing process, since it is asked of every sample.
func occupied(s sample) bool {
	for i := range s.Processes {
		if computes(&s.Processes[i]) {
			return true
		}
	}
	return false
}

// workers are the tenants that work, or all that compute where the card does not say.
func (g *device) workers() []*tenant {
	return filter(g.tenants, func(t *tenant) bool {
		if t.util.n == 0 {
			return computes(t.Process)
		}
		return t.util.value() >= workingUtil && !t.MPSServer
	})
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
