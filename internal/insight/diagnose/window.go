package diagnose

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
)

const (
	// The window has the views of the last windowSpan, but at least fewestViews and at most mostViews.
	windowSpan  = 30 * time.Second
	fewestViews = 6
	mostViews   = 64
	// A burst of views must not push the others out.
	closestViews = 80 * time.Millisecond
	// After a longer gap, what was seen before says nothing about now.
	longestGap = 5 * time.Minute

	// A slow leak shows only over many minutes, so memory is followed for longer, and more coarsely.
	trendStep   = 20 * time.Second
	trendPoints = 31
)

// A Window remembers the latest views, and since when each process has done no work. It is not safe for concurrent use.
type Window struct {
	views  []*machine.View
	quiet  map[holder]Quiet
	trends map[string][]level // by UUID
}

// NewWindow returns an empty window.
func NewWindow() *Window {
	return &Window{quiet: map[holder]Quiet{}, trends: map[string][]level{}}
}

// Add takes the next view, which must not be changed afterwards.
func (w *Window) Add(view machine.View) {
	if n := len(w.views); n > 0 {
		if gap := view.Time.Sub(w.views[n-1].Time); gap < 0 || gap > longestGap {
			*w = *NewWindow()
		} else if n > 1 && w.views[n-1].Time.Sub(w.views[n-2].Time) < closestViews {
			w.views = w.views[:n-1]
		}
	}
	w.views = append(w.views, &view)
	for len(w.views) > mostViews || len(w.views) > fewestViews && view.Time.Sub(w.views[0].Time) > windowSpan {
		w.views = slices.Delete(w.views, 0, 1)
	}
	w.followQuiet(&view)
	w.followMemory(&view)
}

func (w *Window) followMemory(view *machine.View) {
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		trend := w.trends[gpu.UUID]
		if !gpu.MemoryUsed.Known || len(trend) > 0 && view.Time.Sub(trend[len(trend)-1].at) < trendStep {
			continue
		}
		if len(trend) == trendPoints {
			trend = slices.Delete(trend, 0, 1)
		}
		w.trends[gpu.UUID] = append(trend, levelOf(sample{view.Time, gpu}))
	}
}

// Findings judges the machine as it is in the latest view.
func (w *Window) Findings(settings config.Settings) Diagnosis {
	d := Diagnosis{Findings: []Finding{}, Remarks: []Remark{}}
	if len(w.views) == 0 {
		return d
	}
	view := w.views[len(w.views)-1]
	var working []*device
	for i := range view.GPUs {
		g := w.device(i)
		d.deviceFault(g)
		if g.Error != "" {
			continue
		}
		if !g.Slice.Known {
			d.throttled(g)
		}
		if g.Partitioned {
			continue
		}
		working = append(working, g)
		d.wrongGPU(g, view)
		d.memoryPressure(g, w.trends[g.UUID])
		d.idleHolder(g, w.quiet, view.Waiters, settings)
		d.unexplainedMemory(g)
		d.load(g, view.Host)
	}
	d.driverFault(view)
	d.imbalanced(working, settings.Admission.IdleMemory)
	d.hostPressure(w.views, working)
	slices.SortStableFunc(d.Findings, Compare)
	return d
}
