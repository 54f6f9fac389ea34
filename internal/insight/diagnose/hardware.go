package diagnose

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

const (
	// An idle card narrows its link and lowers its clocks to save power, so both count only from this utilisation up.
	loadedUtil = 30
	// An Xid is an event and not a state, so it is reported for this long.
	xidMatters = time.Hour
)

func (d *Diagnosis) driverFault(view *machine.View) {
	if view.Error != "" {
		d.add(Finding{
			Kind: DeviceFault, Severity: Critical, Short: "no GPU can be read",
			Summary: "No GPU can be read: " + strings.TrimSuffix(text.Clean(view.Error), ".") + ".",
			Advice:  "`cotenant doctor` checks the driver.",
		})
	}
}

func (d *Diagnosis) deviceFault(g *device) {
	var faults []Finding
	if g.Error != "" {
		// The monitor's errors read "state: cause; cure".
		state, rest, _ := strings.Cut(text.Clean(g.Error), ": ")
		cause, cure, _ := strings.Cut(rest, "; ")
		summary := fmt.Sprintf("%s is %s: %s.", g.name, state, cmp.Or(cause, "it cannot be read"))
		if state == "not permitted" { // as in a container that was given the other GPUs
			d.remark(DeviceFault, g, summary)
			return
		}
		faults = append(faults, Finding{
			Severity: Critical, Short: text.Shorten(state, 29), Summary: summary,
			Advice: "No job starts on it until it answers again: " + cmp.Or(cure, "look in dmesg") + ".",
		})
	}
	if errors := g.ECCErrors.Value; errors > 0 {
		faults = append(faults, Finding{
			Severity: Critical, Short: text.Count(errors, "ECC error"),
			Summary: fmt.Sprintf("%s has had %s in its memory since the driver loaded.", g.name, text.Count(errors, "uncorrected ECC error")),
			Advice:  "Distrust its results. A reset retires the bad pages; if the errors return, the card needs replacing.",
		})
	}
	if xid, ok := g.Xid.Get(); ok && g.now.Sub(xid.Time) < xidMatters {
		faults = append(faults, xidFault(g, xid))
	}
	narrow := g.recent.while(func(s sample) bool { return s.PCIeWidth.Known && s.PCIeWidth.Value < s.MaxPCIeWidth.Value })
	if g.Error == "" && narrow.average(util).atLeast(loadedUtil) {
		faults = append(faults, Finding{
			Severity: Warning, Short: fmt.Sprintf("PCIe link x%d of x%d", g.PCIeWidth.Value, g.MaxPCIeWidth.Value),
			Summary: fmt.Sprintf("%s's PCIe link runs at x%d under load, and could run at x%d, so copies to and from it are slower.", g.name, g.PCIeWidth.Value, g.MaxPCIeWidth.Value),
			Advice:  "Reseat the card and any riser, and check whether its slot shares lanes with another.",
		})
	}
	if len(faults) == 0 {
		return
	}
	finding := faults[0]
	finding.Kind, finding.Place = DeviceFault, g.place
	for _, fault := range faults[1:] {
		finding.Summary += " " + fault.Summary
		finding.Advice += " " + fault.Advice
	}
	d.add(finding)
}

func xidFault(g *device, xid monitor.Xid) Finding {
	fault := Finding{
		Severity: Critical, Short: fmt.Sprintf("Xid %d", xid.Code),
		Summary: fmt.Sprintf("%s reported Xid %d, %s ago.", g.name, xid.Code, text.Duration(g.now.Sub(xid.Time))),
		Advice:  "`sudo dmesg` has the details, and NVIDIA's Xid catalogue says what the code means.",
	}
	switch xid.Code {
	case 13, 31, 43, 45:
		fault.Severity = Warning
		fault.Advice = "This code usually means that a program crashed on the GPU, and not that the card is bad: run it under compute-sanitizer."
	}
	return fault
}

func (d *Diagnosis) throttled(g *device) {
	if !g.ClockEvents.Known {
		if g.recent.average(util).atLeast(loadedUtil) {
			d.remark(Throttled, g, g.name+" does not report what holds its clocks down, so there is no telling whether it is throttled.")
		}
		return
	}
	// A card at its limit goes in and out of throttling.
	mostly := func(events monitor.ClockEvents) bool {
		var share average
		for _, s := range g.recent {
			share.count(s.ClockEvents.Value&events != 0)
		}
		return share.n > 1 && share.value() >= 30
	}
	var state []string
	if g.SMClock.Known && g.MaxSMClock.Known {
		state = append(state, fmt.Sprintf("%d of %d MHz", g.SMClock.Value, g.MaxSMClock.Value))
	}
	if g.Temperature.Known {
		state = append(state, fmt.Sprintf("%.0f C", g.Temperature.Value))
	}
	var evidence string
	if len(state) > 0 {
		evidence = ": it runs at " + text.List(state)
	}
	finding := Finding{Kind: Throttled, Severity: Warning, Place: g.place}
	switch {
	case mostly(monitor.Thermal):
		finding.Short, finding.Summary = "throttled by heat", "Heat holds "+g.name+"'s clocks down"
		finding.Advice = "Check its fans, the dust and the air around it, or lower its power limit with `sudo nvidia-smi -pl`."
	case mostly(monitor.PowerBrake):
		finding.Short, finding.Summary = "throttled by power brake", "The power supply's brake holds "+g.name+"'s clocks down"
		finding.Advice = "Check its power cables, and that the supply can feed all the cards at once."
	case mostly(monitor.HardwareSlowdown):
		finding.Short, finding.Summary = "hardware slowdown", "A hardware slowdown holds "+g.name+"'s clocks down"
		finding.Advice = "It comes from heat or from a weak power supply: check the cooling and the power cables."
	case mostly(monitor.PowerCap) && g.recent.average(util).atLeast(loadedUtil):
		d.remark(Throttled, g, g.name+" is at its power cap, which is normal under load"+evidence+".")
		return
	default:
		return
	}
	workers := g.workers()
	finding.Summary += evidence + "."
	if len(workers) > 0 {
		finding.Summary += " That slows " + list(workers, (*tenant).String) + "."
	}
	d.add(finding, workers...)
}
