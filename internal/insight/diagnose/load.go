package diagnose

import (
	"fmt"

	"cotenant/config"
	"cotenant/monitor"
)

// All in percent.
const (
	saturatedUtil = 95
	busyUtil      = 70
	// Even a plain copy reaches only about 90% of the memory's rated bandwidth.
	saturatedBandwidth = 80
	saturatedMemoryBus = 90
	lowSMActivity      = 30
	lowOccupancy       = 15
)

// load adds the findings about how a GPU spends its time.
func (d *Diagnosis) load(g *device, host monitor.Host) {
	if g.recent.average(util).n == 0 {
		if countComputing(g.GPU) > 0 {
			d.remark(TimeSliced, g, g.name+" reports no utilisation, so there is no telling whether its work is time-sliced, starved of input or idle.")
		}
		return
	}
	d.timeSliced(g)
	d.inputStarved(g, host)
	d.bandwidthBound(g)
	d.lowOccupancy(g)
}

func (d *Diagnosis) timeSliced(g *device) {
	shared := g.recent.while(func(s sample) bool { return len(s.Processes) > 1 })
	busy := shared.average(util)
	if !busy.atLeast(saturatedUtil) {
		return
	}
	tenants := g.tenants
	if len(shared) < len(g.recent) {
		tenants = tenantsOver(g.GPU, shared)
	}
	if tenants[0].util.value() == 0 {
		if countComputing(g.GPU) > 1 {
			d.remark(TimeSliced, g, g.name+" is saturated and has several processes, but does not report their shares, so there is no telling whether they take turns.")
		}
		return
	}
	// Among dozens of processes, each one's share is small.
	least := min(workingUtil, 50/float64(len(tenants)))
	rivals := filter(tenants, func(t *tenant) bool {
		return t.util.value() >= least && (!t.Graphics || t.util.value() >= 4*workingUtil)
	})
	if len(rivals) < 2 {
		return
	}
	d.add(Finding{
		Kind: TimeSliced, Severity: Warning, Place: g.place,
		Short: fmt.Sprintf("time-sliced %d ways", len(rivals)),
		Summary: fmt.Sprintf("%d processes take turns on %s, which is %s busy: %s.", len(rivals), g.name, busy,
			list(rivals, func(t *tenant) string { return fmt.Sprintf("%s gets %s", t, t.util) })),
		Advice: "Each runs slower than it would alone. Move one to another GPU, or queue them with --util, or without --mem, so that they do not start together.",
	}, rivals...)
}

func (d *Diagnosis) bandwidthBound(g *device) {
	bandwidth := g.recent.average(func(s sample) config.Maybe[float64] { return s.Bandwidth })
	bus := g.recent.average(func(s sample) config.Maybe[float64] { return s.MemoryUtil })
	var evidence string
	switch {
	case bandwidth.atLeast(saturatedBandwidth):
		evidence = fmt.Sprintf("%s uses %s of its memory bandwidth", g.name, bandwidth)
	case bandwidth.n == 0 && bus.atLeast(saturatedMemoryBus):
		evidence = fmt.Sprintf("%s reads or writes its memory %s of the time", g.name, bus)
	case bandwidth.n+bus.n == 0 && g.recent.average(util).atLeast(busyUtil):
		d.remark(BandwidthBound, g, g.name+" does not report the use of its memory bus, so there is no telling whether that is saturated.")
		return
	default:
		return
	}
	workers := g.workers()
	d.add(Finding{
		Kind: BandwidthBound, Severity: Hint, Place: g.place, Short: "memory bus saturated",
		Summary: evidence + ", so its kernels wait for memory and not for arithmetic." + runBy(workers),
		Advice:  "Move fewer bytes: use half precision or quantised weights, fuse kernels, or raise the batch size. Another job here would slow both.",
	}, workers...)
}

func (d *Diagnosis) lowOccupancy(g *device) {
	busy := g.recent.average(util)
	if !busy.atLeast(busyUtil) {
		return
	}
	active := g.recent.average(func(s sample) config.Maybe[float64] { return s.SMActivity })
	occupancy := g.recent.average(func(s sample) config.Maybe[float64] { return s.Occupancy })
	var short, evidence, advice string
	switch {
	case active.under(lowSMActivity):
		short = fmt.Sprintf("SMs only %s active", active)
		evidence = fmt.Sprintf("its SMs are only %s active", active)
		if occupancy.n > 0 {
			evidence += fmt.Sprintf(", at an occupancy of %s", occupancy)
		}
		advice = "Its kernels are too small to fill the card: raise the batch size, or launch more blocks."
	case occupancy.under(lowOccupancy):
		short = fmt.Sprintf("occupancy only %s", occupancy)
		evidence = fmt.Sprintf("only %s of its warp slots are occupied", occupancy)
		advice = "Too few warps are resident to hide memory latency: raise the batch size, or use fewer registers or less shared memory a block."
	case active.n+occupancy.n == 0:
		d.remark(LowOccupancy, g, g.name+" is busy, but reports no SM activity or occupancy (Hopper and newer do), so there is no telling how much of it the kernels fill.")
		return
	default:
		return
	}
	workers := g.workers()
	d.add(Finding{
		Kind: LowOccupancy, Severity: Hint, Place: g.place, Short: short,
		Summary: fmt.Sprintf("%s runs a kernel %s of the time, but %s.%s", g.name, busy, evidence, runBy(workers)),
		Advice:  advice + " `cotenant kernels occupancy` shows what limits a kernel. Sharing would not help: without MPS, processes take turns on the whole GPU.",
	}, workers...)
}
