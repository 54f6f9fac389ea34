package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

const (
	// An idle card narrows its link and lowers its clocks to save power, so both count only from this utilisation up.
	loadedUtil = 30
	// An Xid is an event and not a state, so it is reported for this long.
	xidMatters = time.Hour
	// containedXid is a memory error that the card kept to one program.
	containedXid = 94
)

func (d *Diagnosis) driverFault(view *machine.View) {
	if view.Error == "" {
		return
	}
	d.add(Finding{
		Kind: DeviceFault, Severity: Critical,
		Short:   "no GPU can be read",
		Summary: "No GPU can be read: " + sentence(view.Error),
		Advice:  "`cotenant doctor` checks the driver.",
	})
}

// deviceFault joins all of a GPU's faults into one finding, which the worst of them leads.
func (d *Diagnosis) deviceFault(g *device, past CardPast) {
	if unreadButSound(g) && !g.Closed.Known {
		d.remark(DeviceFault, g, g.name+" is "+sentence(g.Error))
	}
	faults := []Finding{closure(g), unreadable(g), failedRemapping(g), xidFault(g, past), memoryErrors(g), narrowedLink(g, past)}
	faults = slices.DeleteFunc(faults, func(f Finding) bool { return f.Severity == "" })
	if len(faults) == 0 {
		return
	}
	slices.SortStableFunc(faults, Compare)
	finding := faults[0]
	finding.Kind = DeviceFault
	finding.Place = g.place
	for _, fault := range faults[1:] {
		finding.Summary += " " + fault.Summary
		finding.Advice += " " + fault.Advice
	}
	d.add(finding)
}

// unreadButSound covers a GPU that is not permitted, because a container may have been given only the others.
func unreadButSound(g *device) bool {
	return g.Fault == monitor.NotPermitted || g.Fault == monitor.Released || g.Fault == monitor.Waking
}

func sentence(untrusted monitor.Text) string {
	return strings.TrimSuffix(text.Clean(untrusted), ".") + "."
}

// Each function below gives the zero Finding for a GPU without its fault.

func closure(g *device) Finding {
	// A slice is closed with its card, which speaks for it.
	if !g.Closed.Known || g.Slice.Known {
		return Finding{}
	}
	closed := g.Closed.Value
	return Finding{
		Severity: Critical,
		Short:    text.Shorten("closed: "+closed.Why(), longestShort),
		Summary:  fmt.Sprintf("%s is %s.", g.name, closed.State(g.now)),
		Advice:   "No job starts on it: " + closed.Advice(g.Index) + ".",
	}
}

func unreadable(g *device) Finding {
	if g.Error == "" || unreadButSound(g) {
		return Finding{}
	}
	return Finding{
		Severity: Critical,
		Short:    text.Shorten(text.Clean(cmp.Or(g.Fault, monitor.Unreadable)), longestShort),
		Summary:  g.name + " is " + sentence(g.Error),
		Advice:   "No job starts on it until it answers again. `sudo dmesg` has the details.",
	}
}

func failedRemapping(g *device) Finding {
	if !g.RemapFailed.Value || g.Closed.Value.Cause == machine.RemapFailed {
		return Finding{}
	}
	return Finding{
		Severity: Critical,
		Short:    "row remapping failed",
		Summary:  g.name + " could not take a bad row of its memory out of use.",
		Advice:   "Distrust its results, and have the card replaced.",
	}
}

func isFatal(xid monitor.Xid) bool { return xid.Class() >= monitor.XidNeedsReset }

// recentXid is the worst that still matters. A harmless one often follows a fatal one.
func recentXid(g *device, past CardPast) (monitor.Xid, bool) {
	for _, xid := range []config.Maybe[monitor.Xid]{g.WorstXid, g.Xid, past.Xid} {
		if xid.Known && g.now.Sub(xid.Value.Time) < xidMatters {
			return xid.Value, true
		}
	}
	return monitor.Xid{}, false
}

func xidFault(g *device, past CardPast) Finding {
	xid, found := recentXid(g, past)
	if !found || g.Closed.Value.Cause == machine.FatalXid {
		return Finding{}
	}
	fault := Finding{
		Severity: Warning,
		Short:    fmt.Sprintf("Xid %d", xid.Code),
		Summary:  fmt.Sprintf("%s reported Xid %d, %s ago.", g.name, xid.Code, text.Duration(g.now.Sub(xid.Time))),
	}
	switch {
	case xid.Class() == monitor.XidNeedsReboot:
		fault.Severity = Critical
		fault.Advice = "After this code the machine needs a reboot."
	case xid.Class() == monitor.XidNeedsReset:
		fault.Severity = Critical
		fault.Advice = fmt.Sprintf("After this code the card needs `sudo nvidia-smi -r -i %d`.", g.Index)
	case xid.Class() == monitor.XidApplication:
		fault.Advice = "This code usually means that a program crashed on the GPU, and not that the card is bad: run it under compute-sanitizer."
	case xid.Code == containedXid:
		fault.Advice = "The card kept a memory error to one program. Run that again; the others are unharmed."
	default:
		fault.Advice = "The card stays in service. If the code returns, see `sudo dmesg` and NVIDIA's Xid catalogue, which may advise a reset."
	}
	return fault
}

// memoryErrors only warns, because the card takes bad rows out of use. When that fails, or an error spreads, it says so otherwise.
func memoryErrors(g *device) Finding {
	count := g.ECCErrors.Value
	if count == 0 {
		return Finding{}
	}
	return Finding{
		Severity: Warning,
		Short:    text.Count(count, "ECC error"),
		Summary:  fmt.Sprintf("%s has had %s in its memory since the driver loaded.", g.name, text.Count(count, "uncorrected ECC error")),
		Advice:   "Run again what crashed then; later work is unharmed. The next reset retires the bad rows. If the count keeps rising, have the card replaced.",
	}
}

// narrowedLink goes by the widest that the link has been, since a card in a narrow slot still reports its own maximum.
func narrowedLink(g *device, past CardPast) Finding {
	widest := max(g.WidestPCIeWidth.Value, past.WidestPCIeWidth)
	narrow := g.all.while(func(s sample) bool { return s.PCIeWidth.Known && s.PCIeWidth.Value < widest })
	loaded := filter(narrow, func(s sample) bool { return s.Util.Value >= loadedUtil })
	if g.Error != "" || len(loaded) < enoughSamples {
		return Finding{}
	}
	return Finding{
		Severity: Warning,
		Short:    fmt.Sprintf("PCIe link x%d, was x%d", g.PCIeWidth.Value, widest),
		Summary:  fmt.Sprintf("%s's PCIe link runs at x%d under load, and ran at x%d before, so copies to and from it are slower.", g.name, g.PCIeWidth.Value, widest),
		Advice:   "Reseat the card and any riser.",
	}
}
