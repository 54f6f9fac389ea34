package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

const (
	saturatedCPU  = 95   // percent of all cores
	leastSpareRAM = 0.05 // of the total
	// A GPU process is named when it has this share of the host's cores or RAM, and at least half a core.
	notableShare = 0.1
	notableCores = 0.5
)

func (d *Diagnosis) scarceRAM(host monitor.Host, gpus []*device) {
	available := host.RAMAvailable.Value
	total := host.RAMTotal.Value
	if !host.RAMAvailable.Known || float64(available) >= leastSpareRAM*float64(total) {
		return
	}
	summary := fmt.Sprintf("The host has only %s of its %s of RAM available", available, total)
	if host.SwapUsed.Value > 0 {
		summary += fmt.Sprintf(", and %s is in swap", host.SwapUsed.Value)
	}
	culprits := largest(gpus, func(t *tenant) float64 { return float64(t.RAM.Value) / float64(total) })
	if len(culprits) > 0 {
		summary += ": " + list(culprits, func(t *tenant) string { return fmt.Sprintf("%s holds %s", t, t.RAM.Value) })
	}
	d.add(Finding{
		Kind: HostPressure, Severity: Critical,
		Short:   "host short of RAM",
		Summary: summary + ".",
		Advice:  "The kernel will soon kill a process. Use fewer data loader workers or smaller caches, and queue jobs with --ram.",
	}, culprits...)
}

func (d *Diagnosis) scarceCPU(views []*machine.View, gpus []*device) {
	latest := views[len(views)-1]
	var cpu average
	for i, view := range slices.Backward(views) {
		if latest.Time.Sub(view.Time) <= recentSpan || len(views)-i <= enoughSamples {
			cpu.add(view.Host.CPU)
		}
	}
	if !cpu.atLeast(saturatedCPU) {
		return
	}
	host := latest.Host
	summary := fmt.Sprintf("The host's %d cores are %s busy", host.CPUs, cpu)
	if host.Load.Known {
		summary += fmt.Sprintf(", at a load of %.1f", host.Load.Value)
	}
	cores := func(t *tenant) float64 { return t.hostCPU() / 100 }
	culprits := largest(gpus, func(t *tenant) float64 { return cores(t) / float64(max(host.CPUs, 1)) })
	culprits = filter(culprits, func(t *tenant) bool { return cores(t) >= notableCores })
	if len(culprits) > 0 {
		summary += ": " + list(culprits, func(t *tenant) string { return fmt.Sprintf("%s uses %.1f of them", t, cores(t)) })
	}
	d.add(Finding{
		Kind: HostPressure, Severity: Warning,
		Short:   "host short of CPU",
		Summary: summary + ".",
		Advice:  "Jobs wait for a core to feed their GPUs. Lower OMP_NUM_THREADS or the loaders' workers, and queue jobs with --cpus; `top` shows the rest.",
	}, culprits...)
}

// largest lists the GPU processes with a notable share of something, largest first, and each once.
func largest(gpus []*device, share func(*tenant) float64) []*tenant {
	var tenants []*tenant
	for _, g := range gpus {
		for _, t := range g.tenants {
			if share(t) >= notableShare && indexOfPID(tenants, t.PID) < 0 {
				tenants = append(tenants, t)
			}
		}
	}
	slices.SortStableFunc(tenants, func(a, b *tenant) int { return cmp.Compare(share(b), share(a)) })
	return tenants
}
