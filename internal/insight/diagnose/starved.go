package diagnose

import (
	"fmt"
	"slices"
	"time"

	"cotenant/internal/base/text"
	"cotenant/monitor"
)

// All in percent.
const (
	burstUtil  = 30 // the least that counts as a burst of work
	burstIdle  = 25 // of the time, between bursts
	boundCPU   = 50 // of one core, between bursts
	boundForIO = 50 // of the samples between bursts
)

func (d *Diagnosis) inputStarved(g *device, host monitor.Host) {
	samples := g.all.while(occupied)
	pauses, idle, bursty := pausesOf(samples)
	if !bursty {
		return
	}
	suspects := tenantsThroughout(g, samples, pauses)
	// On a crowded host, a process that wants a whole core gets only its part of one.
	part := float64(host.CPUs) / max(host.Load.Value, 1)
	bound := boundCPU * min(max(part, 0.1), 1)
	starved := filter(suspects, func(t *tenant) bool { return t.waitsForIO() || t.hostCPU() >= bound })
	if len(starved) == 0 {
		if slices.ContainsFunc(suspects, func(t *tenant) bool { return !t.Visible }) {
			d.remark(InputStarved, g, g.name+" idles in bursts, but its process is not visible from here, so there is no telling what it waits for.")
		}
		return
	}
	finding := Finding{
		Kind: InputStarved, Severity: Warning, Place: g.place,
		Short: "waits for the CPU",
		Summary: fmt.Sprintf("%s works in bursts, and stood waiting for %s of the last %s, while %s.",
			g.name, idle, text.Duration(samples.span()), list(starved, hostWork)),
		Advice: "Give the data loader more workers, prefetch batches, or do the preprocessing beforehand or on the GPU.",
	}
	if slices.ContainsFunc(starved, (*tenant).waitsForIO) {
		finding.Short = "waits for the disk"
		finding.Advice = "Copy the data to a local SSD, pack small files into large ones, or prefetch with more workers."
	}
	d.add(finding, starved...)
}

// pausesOf gives the samples under half of the peak utilisation, their share, and whether they make the work bursty.
func pausesOf(samples series) (pauses series, idle average, bursty bool) {
	var peak float64
	for _, s := range samples {
		peak = max(peak, s.Util.Value)
	}
	paused := func(s sample) bool { return s.Util.Known && s.Util.Value < peak/2 }
	swings := 0
	for i, s := range samples {
		idle.count(paused(s))
		if i > 0 && paused(s) != paused(samples[i-1]) {
			swings++
		}
	}
	// One pause in a long window is a checkpoint or an evaluation. A short window has no room for more.
	fewestSwings := 2
	if samples.span() > 5*time.Second {
		fewestSwings = 4
	}
	bursty = peak >= burstUtil && idle.atLeast(burstIdle) && swings >= fewestSwings
	return filter(samples, paused), idle, bursty
}

// tenantsThroughout gives those who may make the bursts, with their averages over the pauses.
// Short jobs that follow each other also make bursts, and each is busy on the CPU while it starts, so they are left out.
func tenantsThroughout(g *device, samples, pauses series) []*tenant {
	stayers := filter(tenantsOver(g.GPU, samples), func(t *tenant) bool {
		stays := t.waitIO.n >= len(samples)/2
		mayWork := t.util.n == 0 || t.util.value() > 0
		return stays && mayWork && computes(t.Process)
	})
	return filter(tenantsOver(g.GPU, pauses), func(t *tenant) bool { return indexOfPID(stayers, t.PID) >= 0 })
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
