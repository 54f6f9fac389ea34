package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
)

const (
	// Inference servers take 90% on purpose, so nearly full is above that.
	nearlyFull = 0.93
	// A few seconds of growth on a GPU that is emptier than this is a model being loaded.
	halfFull = 0.5

	// A slow leak shows only over many minutes, so memory is followed for longer than the window, and more coarsely.
	trendStep   = 20 * time.Second
	trendPoints = 31
	// Growth must be there in each of this many parts of the time watched. Healthy runs rise in a few steps, as when
	// validation first runs. Where samples are few, fewestParts will do.
	growthParts = 6
	fewestParts = 4
	longWatch   = 3 * time.Minute
	// Each part must have this share of what it would have if the growth were even.
	leastOfEven = 0.3
	// Growth is projected over this many times the span in which it was seen, and no further than farthestForecast.
	forecastReach    = 100
	farthestForecast = 12 * time.Hour
	imminent         = 5 * time.Minute
)

// A level is how much of a GPU's memory was in use at one moment.
type level struct {
	at time.Time
	// unplanned leaves out use within a claim, which is expected to grow up to it.
	unplanned config.Bytes
	// processes tell who grew.
	processes []machine.Process
}

func levelOf(s sample) level { return level{s.at, unplanned(s), s.Processes} }

func (l level) heldBy(pid int) config.Bytes {
	for i := range l.processes {
		if l.processes[i].PID == pid {
			return l.processes[i].Memory.Value
		}
	}
	return 0
}

func unplanned(s sample) config.Bytes {
	used := s.MemoryUsed.Value
	for i := range s.Claims {
		used -= min(s.Claims[i].Use.Value, s.Claims[i].Memory.Value)
	}
	return used
}

func (w *Window) followMemory(view *machine.View) {
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		trend := w.trends[gpu.UUID]
		due := len(trend) == 0 || view.Time.Sub(trend[len(trend)-1].at) >= trendStep
		if !due || !gpu.MemoryUsed.Known {
			continue
		}
		if len(trend) == trendPoints {
			trend = slices.Delete(trend, 0, 1)
		}
		w.trends[gpu.UUID] = append(trend, levelOf(sample{view.Time, gpu}))
	}
}

func (d *Diagnosis) memoryPressure(g *device, trend []level) {
	usable := g.MemoryUsed.Value + g.MemoryFree.Value
	if !g.MemoryUsed.Known || !g.MemoryFree.Known || usable == 0 {
		d.remark(MemoryPressure, g, g.name+" does not report its memory, so there is no telling whether it is running out.")
		return
	}
	full := float64(g.MemoryUsed.Value) / float64(usable)
	grown, growing := g.growthOver(len(trend), func(i int) level { return trend[i] })
	if !growing && full >= halfFull {
		grown, growing = g.growthOver(len(g.all), func(i int) level { return levelOf(g.all[i]) })
	}
	switch {
	case growing:
		d.growingMemory(g, grown)
	case full >= nearlyFull:
		d.fullMemory(g, full, usable)
	}
}

// A growth is a steady rise of the memory in use.
type growth struct {
	from level
	rise config.Bytes
	span time.Duration
	// left is how long the free memory lasts at this rate.
	left time.Duration
}

// growthOver looks for a steady rise through n levels, oldest first. The GPU as it is now stands in for the last.
func (g *device) growthOver(n int, levelAt func(int) level) (growth, bool) {
	if n <= fewestParts {
		return growth{}, false
	}
	from := levelAt(0)
	now := levelOf(sample{g.now, g.GPU})
	grown := growth{from: from, rise: now.unplanned - from.unplanned, span: now.at.Sub(from.at)}
	if grown.rise <= 0 {
		return growth{}, false
	}
	parts := min(growthParts, n-1)
	least := leastOfEven * float64(grown.rise) / float64(parts)
	flat := 0
	end := now
	for part := parts - 1; part >= 0; part-- {
		start := levelAt(part * (n - 1) / parts)
		if float64(end.unplanned-start.unplanned) < least {
			flat++
		}
		end = start
	}
	// A neighbour that frees some memory must not hide a leak that has been watched for long.
	excused := flat == 1 && grown.span >= longWatch
	if flat > 0 && !excused {
		return growth{}, false
	}
	seconds := grown.span.Seconds() * float64(g.MemoryFree.Value) / float64(grown.rise)
	if seconds > min(forecastReach*grown.span, farthestForecast).Seconds() {
		return growth{}, false
	}
	grown.left = time.Duration(seconds * float64(time.Second))
	return grown, true
}

func (d *Diagnosis) growingMemory(g *device, grown growth) {
	riseOf := func(t *tenant) config.Bytes { return t.Memory.Value - grown.from.heldBy(t.PID) }
	growers := filter(g.tenants, func(t *tenant) bool { return t.Memory.Value > 0 && riseOf(t) >= grown.rise/10 })
	slices.SortStableFunc(growers, func(a, b *tenant) int { return cmp.Compare(riseOf(b), riseOf(a)) })
	finding := Finding{
		Kind: MemoryPressure, Severity: Warning, Place: g.place,
		Short: "memory full in " + text.Duration(grown.left),
		Summary: fmt.Sprintf("%s's memory grew by %s in %s, and at that rate the %s that is free is gone in about %s.",
			g.name, grown.rise, text.Duration(grown.span), g.MemoryFree.Value, text.Duration(grown.left)),
		Advice: "Unless it is still loading, save a checkpoint and look for a leak, such as tensors that are kept from every step.",
	}
	if grown.left <= imminent {
		finding.Severity = Critical
	}
	if len(growers) > 0 {
		finding.Summary += " It went to " + list(growers, func(t *tenant) string { return fmt.Sprintf("%s with %s", t, riseOf(t)) }) + "."
	}
	d.add(finding, growers...)
}

// fullMemory is only a hint, because frameworks take a whole card at their start and keep it.
func (d *Diagnosis) fullMemory(g *device, full float64, usable config.Bytes) {
	holders := filter(g.tenants, func(t *tenant) bool { return t.Memory.Value > 0 })
	slices.SortStableFunc(holders, func(a, b *tenant) int { return cmp.Compare(b.Memory.Value, a.Memory.Value) })
	summary := fmt.Sprintf("%s has only %s of %s free", g.name, g.MemoryFree.Value, usable)
	if len(holders) > 0 {
		summary += ": " + list(holders, func(t *tenant) string { return fmt.Sprintf("%s holds %s", t, t.Memory.Value) })
	}
	d.add(Finding{
		Kind: MemoryPressure, Severity: Hint, Place: g.place,
		Short:   fmt.Sprintf("memory %.0f%% full", 100*full),
		Summary: summary + ".",
		Advice: "That is no fault while it does not grow, but no other job fits. TensorFlow and JAX take a whole card " +
			"unless TF_FORCE_GPU_ALLOW_GROWTH=true or XLA_PYTHON_CLIENT_PREALLOCATE=false is set.",
	}, holders...)
}
