package diagnose

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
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

	burstUtil  = 30 // the least that counts as a burst of work
	burstIdle  = 25 // of the time, between bursts
	boundCPU   = 50 // of one core, between bursts
	boundForIO = 50 // of the samples between bursts
)

// load adds the findings about how a GPU spends its time.
func (d *Diagnosis) load(g *device, host monitor.Host) {
	if g.recent.average(util).n == 0 {
		if computing(g.GPU) > 0 {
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
		if computing(g.GPU) > 1 {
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

func (d *Diagnosis) inputStarved(g *device, host monitor.Host) {
	samples := g.all.while(occupied)
	peak, pauses, swings := bursts(samples)
	idle := average{100 * float64(len(pauses)), len(samples)}
	// One pause in a long window is a checkpoint or an evaluation. A short window has no room for more.
	fewestSwings := 2
	if samples.span() > 5*time.Second {
		fewestSwings = 4
	}
	if peak < burstUtil || !idle.atLeast(burstIdle) || swings < fewestSwings {
		return
	}
	bursting := map[int]bool{}
	for _, t := range tenantsOver(g.GPU, samples) {
		// Short jobs that follow each other also make bursts, and each is busy on the CPU while it starts.
		stays := t.waitIO.n >= len(samples)/2
		bursting[t.PID] = stays && !t.Graphics && (t.util.n == 0 || t.util.value() > 0)
	}
	// On a crowded host, a process that wants a whole core gets only its part of one.
	bound := boundCPU * min(max(float64(host.CPUs)/max(host.Load.Value, 1), 0.1), 1)
	var starved []*tenant
	var onDisk, unseen bool
	for _, t := range tenantsOver(g.GPU, pauses) {
		if !bursting[t.PID] {
			continue
		}
		unseen = unseen || !t.Visible
		if t.waitsForIO() || t.cpu.value()+t.childCPU.value() >= bound {
			starved, onDisk = append(starved, t), onDisk || t.waitsForIO()
		}
	}
	if len(starved) == 0 {
		if unseen {
			d.remark(InputStarved, g, g.name+" idles in bursts, but its process is not visible from here, so there is no telling what it waits for.")
		}
		return
	}
	short, advice := "waits for the CPU", "Give the data loader more workers, prefetch batches, or do the preprocessing beforehand or on the GPU."
	if onDisk {
		short, advice = "waits for the disk", "Copy the data to a local SSD, pack small files into large ones, or prefetch with more workers."
	}
	d.add(Finding{
		Kind: InputStarved, Severity: Warning, Place: g.place, Short: short, Advice: advice,
		Summary: fmt.Sprintf("%s works in bursts, and stood waiting for %s of the last %s, while %s.",
			g.name, idle, text.Duration(samples.span()), list(starved, hostWork)),
	}, starved...)
}

// bursts gives the peak utilisation, the samples under half of it, and how often it crossed that line.
func bursts(samples series) (peak float64, pauses series, swings int) {
	for _, s := range samples {
		peak = max(peak, s.Util.Value)
	}
	paused := func(s sample) bool { return s.Util.Known && s.Util.Value < peak/2 }
	for i := 1; i < len(samples); i++ {
		if paused(samples[i]) != paused(samples[i-1]) {
			swings++
		}
	}
	return peak, filter(samples, paused), swings
}

func (t *tenant) waitsForIO() bool { return t.waitIO.value() >= boundForIO }

func hostWork(t *tenant) string {
	switch {
	case t.waitsForIO():
		return fmt.Sprintf("%s waited for I/O %s of the time", t, t.waitIO)
	case t.childCPU.value() > t.cpu.value():
		return fmt.Sprintf("%s used %s of a core, and its workers %s", t, t.cpu, t.childCPU)
	}
	return fmt.Sprintf("%s used %s of a core", t, t.cpu)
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
		short, evidence = fmt.Sprintf("SMs only %s active", active), fmt.Sprintf("its SMs are only %s active", active)
		if occupancy.n > 0 {
			evidence += fmt.Sprintf(", at an occupancy of %s", occupancy)
		}
		advice = "Its kernels are too small to fill the card: raise the batch size, or launch more blocks."
	case occupancy.under(lowOccupancy):
		short, evidence = fmt.Sprintf("occupancy only %s", occupancy), fmt.Sprintf("only %s of its warp slots are occupied", occupancy)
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
		Advice:  advice + " `cotenant kernels occupancy` shows what limits a kernel.",
	}, workers...)
}
