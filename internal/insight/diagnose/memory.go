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
	// Growth is projected over this many times the span in which it was seen, and no further than farthestForecast.
	forecastReach    = 100
	farthestForecast = 12 * time.Hour
	imminent         = 5 * time.Minute
	// Less than this is the driver's and the contexts' own.
	leastUnexplained = config.GiB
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

func (d *Diagnosis) memoryPressure(g *device, trend []level) {
	used, free := g.MemoryUsed.Value, g.MemoryFree.Value
	if !g.MemoryUsed.Known || !g.MemoryFree.Known || used+free == 0 {
		d.remark(MemoryPressure, g, g.name+" does not report its memory, so there is no telling whether it is running out.")
		return
	}
	full := float64(used) / float64(used+free)
	now := levelOf(sample{g.now, g.GPU})
	var from level
	var left time.Duration
	var growing bool
	if n := len(trend); n > enoughSamples {
		from = trend[0]
		left, growing = forecast([4]level{from, trend[n/3], trend[2*n/3], now}, free)
	}
	// A few seconds of growth on a GPU that is mostly empty is a model being loaded.
	if n := len(g.all); !growing && full >= 0.5 && n > enoughSamples {
		from = levelOf(g.all[0])
		left, growing = forecast([4]level{from, levelOf(g.all[n/3]), levelOf(g.all[2*n/3]), now}, free)
	}
	holders := filter(g.tenants, func(t *tenant) bool { return t.Memory.Value > 0 })
	finding := Finding{Kind: MemoryPressure, Severity: Warning, Place: g.place}
	switch {
	case growing:
		grown := func(t *tenant) config.Bytes { return t.Memory.Value - from.heldBy(t.PID) }
		rise := now.unplanned - from.unplanned
		holders = filter(holders, func(t *tenant) bool { return grown(t) >= rise/10 })
		slices.SortStableFunc(holders, func(a, b *tenant) int { return cmp.Compare(grown(b), grown(a)) })
		if left <= imminent {
			finding.Severity = Critical
		}
		finding.Short = "memory full in " + text.Duration(left)
		finding.Summary = fmt.Sprintf("%s's memory grew by %s in %s, and at that rate the %s that is free is gone in about %s.",
			g.name, rise, text.Duration(now.at.Sub(from.at)), free, text.Duration(left))
		if len(holders) > 0 {
			finding.Summary += " It went to " + list(holders, func(t *tenant) string { return fmt.Sprintf("%s with %s", t, grown(t)) }) + "."
		}
		finding.Advice = "Unless it is still loading, save a checkpoint and look for a leak, such as tensors that are kept from every step."
	case full >= nearlyFull:
		slices.SortStableFunc(holders, func(a, b *tenant) int { return cmp.Compare(b.Memory.Value, a.Memory.Value) })
		finding.Short = fmt.Sprintf("memory %.0f%% full", 100*full)
		finding.Summary = fmt.Sprintf("%s has only %s of %s free", g.name, free, used+free)
		if len(holders) > 0 {
			finding.Summary += ": " + list(holders, func(t *tenant) string { return fmt.Sprintf("%s holds %s", t, t.Memory.Value) })
		}
		finding.Summary += "."
		finding.Advice = "The next large allocation will fail. Lower the batch size, or move a process to a GPU with room."
	default:
		return
	}
	d.add(finding, holders...)
}

// forecast says how long the free memory will last, if use rose from each mark to the next. One large allocation is no trend.
func forecast(marks [4]level, free config.Bytes) (left time.Duration, growing bool) {
	rise, span := marks[3].unplanned-marks[0].unplanned, marks[3].at.Sub(marks[0].at)
	for i := range 3 {
		if step := marks[i+1].unplanned - marks[i].unplanned; step <= 0 || step < rise/10 {
			return 0, false
		}
	}
	seconds := span.Seconds() * float64(free) / float64(rise)
	if seconds > min(forecastReach*span, farthestForecast).Seconds() {
		return 0, false
	}
	return time.Duration(seconds * float64(time.Second)), true
}

func (d *Diagnosis) unexplainedMemory(g *device) {
	if g.Unified || len(g.all) < 2 {
		return
	}
	// Memory and processes come from two calls, and a process may start or end between them.
	least := g.MemoryUsed.Value
	for _, s := range g.all[max(0, len(g.all)-enoughSamples):] {
		least = min(least, unexplained(s))
	}
	if least < leastUnexplained {
		return
	}
	if slices.ContainsFunc(g.tenants, func(t *tenant) bool { return t.Visible && !t.Memory.Known }) {
		d.remark(UnexplainedMemory, g, g.name+" does not report each process's memory, so there is no telling who holds how much.")
		return
	}
	unseen := filter(g.tenants, func(t *tenant) bool { return !t.Visible })
	finding := Finding{
		Kind: UnexplainedMemory, Severity: Warning, Place: g.place,
		Short:   fmt.Sprintf("%s held by nobody visible", least),
		Summary: fmt.Sprintf("%s of %s's memory is in use, and no visible process holds it.", least, g.name),
		Advice:  "It belongs to a container, or to the workers of a process that crashed: `sudo fuser -v /dev/nvidia*` lists them.",
	}
	if len(unseen) > 0 {
		finding.Severity = Hint
		finding.Summary += " The driver names " + list(unseen, (*tenant).String) + ", in another PID namespace or hidden from you."
		finding.Advice = "Look from the host, outside any container, to see whose it is."
	}
	d.add(finding, unseen...)
}

func unexplained(s sample) config.Bytes {
	rest := s.MemoryUsed.Value
	for i := range s.Processes {
		if p := &s.Processes[i]; p.Visible || p.ClaimID != "" {
			rest -= p.Memory.Value
		}
	}
	// A job in a container cannot be matched to its claim, which still accounts for that much.
	for i := range s.Claims {
		if claim := &s.Claims[i]; !claim.Use.Known {
			rest -= claim.Memory.Or(max(rest, 0))
		}
	}
	return rest
}
