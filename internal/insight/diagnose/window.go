package diagnose

import (
	"maps"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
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
)

// A Window remembers the latest views, since when each process has done no work, and which findings are shown.
// It is not safe for concurrent use.
type Window struct {
	views  []*machine.View
	quiet  map[holder]Quiet
	trends map[string][]level // by UUID
	tracks []Track
	// judged is set once findings have been given, here or by the window that this one carries on from.
	judged bool
	// recalled is what that window knew of each card, by UUID.
	recalled map[string]CardPast
}

// NewWindow returns an empty window.
func NewWindow() *Window {
	return &Window{quiet: map[holder]Quiet{}, trends: map[string][]level{}}
}

// A Past is what a window needs to carry on from another, so that both show the same findings.
type Past struct {
	Quiet  []Quiet             `json:"quiet"`
	Tracks []Track             `json:"tracks,omitzero"`
	Judged bool                `json:"judged,omitzero"`
	Cards  map[string]CardPast `json:"cards,omitzero"` // by UUID
}

// A CardPast is what only someone who was watching knows of a card.
type CardPast struct {
	// Xid is never a fatal one. Those close the GPU, until someone opens it again.
	Xid             config.Maybe[monitor.Xid] `json:"xid"`
	WidestPCIeWidth int                       `json:"widest_pcie_width"`
}

// Past shares nothing that the window will change.
func (w *Window) Past() Past {
	past := Past{
		Quiet:  slices.Collect(maps.Values(w.quiet)),
		Tracks: slices.Clone(w.tracks),
		Judged: w.judged,
		Cards:  map[string]CardPast{},
	}
	if len(w.views) == 0 {
		return past
	}
	view := w.latest()
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		card := CardPast{WidestPCIeWidth: gpu.WidestPCIeWidth.Value}
		if !isFatal(gpu.Xid.Value) {
			card.Xid = gpu.Xid
		}
		past.Cards[gpu.UUID] = card
	}
	return past
}

// Recall takes over what another window knew a moment ago. Call it before the first Add.
func (w *Window) Recall(past Past) {
	for _, q := range past.Quiet {
		w.quiet[q.holder] = q
	}
	w.tracks = past.Tracks
	w.judged = past.Judged
	w.recalled = past.Cards
}

func (w *Window) latest() *machine.View { return w.views[len(w.views)-1] }

// Add takes the next view, which must not be changed afterwards.
func (w *Window) Add(view machine.View) {
	if w.brokenBy(view.Time) {
		judged := w.judged
		*w = *NewWindow()
		w.judged = judged
	}
	n := len(w.views)
	if n > 1 && w.views[n-1].Time.Sub(w.views[n-2].Time) < closestViews {
		w.views = w.views[:n-1]
	}
	w.views = append(w.views, &view)
	for w.tooLong() {
		w.views = slices.Delete(w.views, 0, 1)
	}
	w.followQuiet(&view)
	w.followMemory(&view)
}

// brokenBy reports whether a view of this time comes after a long gap, or after the clock was set back.
func (w *Window) brokenBy(next time.Time) bool {
	if len(w.views) == 0 {
		return false
	}
	gap := next.Sub(w.latest().Time)
	return gap < 0 || gap > longestGap
}

func (w *Window) tooLong() bool {
	if len(w.views) > mostViews {
		return true
	}
	return len(w.views) > fewestViews && w.latest().Time.Sub(w.views[0].Time) > windowSpan
}

// Findings judges the machine as it is in the latest view. What it gives depends on what it gave before,
// so that a finding does not come and go with every reading. Call it every few seconds, or only once.
func (w *Window) Findings(settings config.Settings) Diagnosis {
	if len(w.views) == 0 {
		return Diagnosis{Findings: []Finding{}, Remarks: []Remark{}}
	}
	d := w.smooth(w.judge(settings), w.latest())
	slices.SortStableFunc(d.Findings, Compare)
	return d
}

// judge goes by the readings alone.
func (w *Window) judge(settings config.Settings) Diagnosis {
	d := Diagnosis{Remarks: []Remark{}}
	view := w.latest()
	var working []*device
	for i := range view.GPUs {
		g := w.device(i)
		d.deviceFault(g, w.recalled[g.UUID])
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
	d.scarceRAM(view.Host, working)
	d.scarceCPU(w.views, working)
	return d
}
