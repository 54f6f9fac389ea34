package doctor

import (
	"fmt"
	"slices"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

// GPUs checks the driver and each GPU, in a snapshot that has the readings which need two samples.
func GPUs(snapshot monitor.Snapshot) []Check {
	if snapshot.Error != "" {
		return []Check{fromMessage("driver", Problem, string(snapshot.Error))}
	}
	checks := []Check{fine("driver", "%s, CUDA %s", snapshot.Driver, snapshot.CUDA)}
	if slices.ContainsFunc(snapshot.GPUs, func(g monitor.GPU) bool { return g.MemoryUsed.Known && !g.MemoryReserved.Known }) {
		checks[0].Result, checks[0].Cure = Warning, "upgrade the driver to 510 or later"
		checks[0].Detail += ": it counts its own share of memory as used"
	}
	for _, gpu := range snapshot.GPUs {
		name := "gpu " + gpu.Label()
		if gpu.Error != "" {
			checks = append(checks, fromMessage(name, Problem, string(gpu.Error)))
			continue
		}
		checks = append(checks, fine(name, "%s", describe(gpu)))
		checks = append(checks, troubles(name, gpu, snapshot.GPUs)...)
	}
	return checks
}

// Closures tells of the cards that the ledger has as closed. GPUs tells of a failed remapping.
func Closures(paths config.Paths, snapshot monitor.Snapshot) []Check {
	// An observer that saw the faults would write closures, and doctor changes nothing.
	var cards monitor.Snapshot
	for _, gpu := range snapshot.GPUs {
		if !gpu.Slice.Known && !gpu.RemapFailed.Value {
			cards.GPUs = append(cards.GPUs, monitor.GPU{Reading: monitor.Reading{Index: gpu.Index, UUID: gpu.UUID}})
		}
	}
	var checks []Check
	for _, card := range admit.NewObserver(paths, config.Default()).Observe(cards).GPUs {
		closure, closed := card.Closed.Get()
		if closed {
			checks = append(checks, Check{"gpu " + card.Label(), Problem, "it is " + closure.State(snapshot.Time), closure.Advice(card.Index)})
		}
	}
	return checks
}

type reading struct {
	name  string
	known bool
}

func describe(g monitor.GPU) string {
	facts := []string{g.Name}
	if g.Arch != "" {
		facts = append(facts, string(g.Arch))
	}
	if g.Unified {
		facts = append(facts, "the host's memory")
	} else if g.MemoryTotal.Known {
		facts = append(facts, g.MemoryTotal.Value.String())
	}
	readings := []reading{
		{"utilisation", g.Util.Known}, {"SM activity", g.SMActivity.Known}, {"occupancy", g.Occupancy.Known},
		{"tensor use", g.Tensor.Known}, {"bandwidth", g.Bandwidth.Known}, {"temperature", g.Temperature.Known},
		{"power", g.Power.Known}, {"energy", g.Energy.Known}, {"clocks", g.SMClock.Known}, {"throttling", g.ClockEvents.Known},
		{"fan", g.Fan.Known}, {"PCIe traffic", g.PCIeSent.Known}, {"video engines", g.Encoder.Known}, {"ECC", g.ECCErrors.Known},
	}
	if len(g.Processes) > 0 {
		readings = append(readings, reading{"utilisation per process", slices.ContainsFunc(g.Processes, func(p monitor.Process) bool { return p.Util.Known })})
	}
	var missing []string
	for _, r := range readings {
		if !r.known {
			missing = append(missing, r.name)
		}
	}
	if len(missing) == 0 {
		return strings.Join(facts, ", ") + "; gives every reading"
	}
	return strings.Join(facts, ", ") + "; does not report " + text.List(missing)
}

func troubles(name string, g monitor.GPU, all []monitor.GPU) (checks []Check) {
	add := func(found bool, result Result, detail, cure string) {
		if found {
			checks = append(checks, Check{name, result, detail, cure})
		}
	}
	every := func(holds func(monitor.Process) bool) bool {
		return len(g.Processes) > 0 && !slices.ContainsFunc(g.Processes, func(p monitor.Process) bool { return !holds(p) })
	}
	add(every(func(p monitor.Process) bool { return !p.Visible }), Warning,
		"its processes are in another PID namespace or hidden by /proc, so they have no names, and claims count in full",
		"run cotenant on the host, or start the container with --pid=host")
	add(every(func(p monitor.Process) bool { return !p.Memory.Known }), Warning,
		"the driver gives no memory per process, as under WSL, so a job's need cannot be learned", "give every job --mem")
	if g.Slice.Known {
		return checks // the rest is its card's
	}
	allow := fmt.Sprintf("sudo nvidia-smi -i %d --compute-mode=DEFAULT", g.Index)
	add(g.Mode == monitor.Prohibited, Problem, "its compute mode allows no job", allow)
	servedByMPS := slices.ContainsFunc(g.Processes, func(p monitor.Process) bool { return p.MPSServer })
	add(g.Mode == monitor.Exclusive && !servedByMPS, Warning, "its compute mode allows one process, so jobs cannot share it", allow)
	add(g.Partitioned && !slices.ContainsFunc(all, func(s monitor.GPU) bool { return s.Index == g.Index && s.Slice.Known }), Problem,
		"MIG is on and it has no slices, so it takes no job", fmt.Sprintf("make slices with `nvidia-smi mig`, or run `sudo nvidia-smi -i %d -mig 0`", g.Index))
	add(g.RemapFailed.Value, Problem, "it could not remap a bad row of its memory, so it takes no job", "have the card replaced")
	add(g.ECCErrors.Value > 0, Warning, text.Count(g.ECCErrors.Value, "uncorrected memory error")+" since the driver loaded",
		"reset the GPU or reboot; if they come back, have the card replaced")
	add(g.WorstXid.Known, Warning, fmt.Sprintf("it has just raised Xid error %d", g.WorstXid.Value.Code), "look the code up in NVIDIA's Xid catalogue, and see dmesg")
	add(g.ClockEvents.Value&(monitor.Thermal|monitor.HardwareSlowdown|monitor.PowerBrake) != 0, Warning,
		"heat or its power supply holds its clocks down", "check its fans, its airflow and its power cables")
	return checks
}
