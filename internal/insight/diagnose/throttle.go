package diagnose

import (
	"fmt"

	"cotenant/internal/base/text"
	"cotenant/monitor"
)

// A card at its limit goes in and out of throttling, so this percentage of the samples is enough.
const throttledShare = 30

func (d *Diagnosis) throttled(g *device) {
	loaded := g.recent.average(util).atLeast(loadedUtil)
	if !g.ClockEvents.Known {
		if loaded {
			d.remark(Throttled, g, g.name+" does not report what holds its clocks down, so there is no telling whether it is throttled.")
		}
		return
	}
	finding := Finding{Kind: Throttled, Severity: Warning, Place: g.place}
	var cause string
	switch {
	case g.oftenHeldBy(monitor.Thermal):
		cause = "Heat"
		finding.Short = "throttled by heat"
		finding.Advice = "Check its fans, the dust and the air around it, or lower its power limit with `sudo nvidia-smi -pl`."
	case g.oftenHeldBy(monitor.PowerBrake):
		cause = "The power supply's brake"
		finding.Short = "throttled by power brake"
		finding.Advice = "Check its power cables, and that the supply can feed all the cards at once."
	case g.oftenHeldBy(monitor.HardwareSlowdown):
		cause = "A hardware slowdown"
		finding.Short = "hardware slowdown"
		finding.Advice = "It comes from heat or from a weak power supply: check the cooling and the power cables."
	case g.oftenHeldBy(monitor.PowerCap) && loaded:
		d.remark(Throttled, g, g.name+" is at its power cap, which is normal under load"+g.clocksAndHeat()+".")
		return
	default:
		return
	}
	finding.Summary = fmt.Sprintf("%s holds %s's clocks down%s.", cause, g.name, g.clocksAndHeat())
	workers := g.workers()
	if len(workers) > 0 {
		finding.Summary += " That slows " + list(workers, (*tenant).String) + "."
	}
	d.add(finding, workers...)
}

func (g *device) oftenHeldBy(events monitor.ClockEvents) bool {
	var share average
	for _, s := range g.recent {
		share.count(s.ClockEvents.Value&events != 0)
	}
	return share.n > 1 && share.value() >= throttledShare
}

// clocksAndHeat is the end of a sentence, or empty where neither is known.
func (g *device) clocksAndHeat() string {
	var state []string
	if g.SMClock.Known && g.MaxSMClock.Known {
		state = append(state, fmt.Sprintf("%d of %d MHz", g.SMClock.Value, g.MaxSMClock.Value))
	}
	if g.Temperature.Known {
		state = append(state, fmt.Sprintf("%.0f C", g.Temperature.Value))
	}
	if len(state) == 0 {
		return ""
	}
	return ": it runs at " + text.List(state)
}
