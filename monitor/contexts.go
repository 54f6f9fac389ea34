package monitor

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
)

// A process's utilisation is always taken over this long, however often it is asked for.
const utilWindow = time.Second

// listProcesses gives what the driver knows of a device's processes, in order of PID.
func (c *card) listProcesses(handle nvml.Device, now time.Time) ([]Process, nvml.Return) {
	compute, ret := handle.GetComputeRunningProcesses()
	graphics, _ := handle.GetGraphicsRunningProcesses()
	if c.driver.mpsList {
		clients, _ := handle.GetMPSComputeRunningProcesses()
		compute = append(compute, clients...)
	}
	processes := mergeLists(compute, graphics)
	if len(processes) > 0 && c.driver.processUtil {
		if samples, ok := utilSamples(handle, now.Add(-utilWindow)); ok {
			shareOut(processes, samples)
		}
	}
	return processes, ret
}

// mergeLists counts a process once: each list that has it repeats its memory.
func mergeLists(compute, graphics []nvml.ProcessInfo) []Process {
	processes := make([]Process, 0, len(compute)+len(graphics))
	for i, info := range slices.Concat(compute, graphics) {
		at, found := findPID(processes, info.Pid)
		if !found {
			processes = slices.Insert(processes, at, Process{PID: int(info.Pid)})
		}
		p := &processes[at]
		p.Graphics = p.Graphics || i >= len(compute)
		if info.UsedGpuMemory <= math.MaxInt64 {
			p.Memory = config.Known(max(p.Memory.Value, config.Bytes(info.UsedGpuMemory)))
		}
	}
	return processes
}

func findPID(sorted []Process, pid uint32) (int, bool) {
	return slices.BinarySearchFunc(sorted, int(pid), func(p Process, pid int) int { return cmp.Compare(p.PID, pid) })
}

func utilSamples(handle nvml.Device, since time.Time) (samples []nvml.ProcessUtilizationSample, ok bool) {
	// go-nvml panics when a process appears between its two calls. That reading stays unknown.
	defer func() { _ = recover() }()
	samples, ret := handle.GetProcessUtilization(uint64(since.UnixMicro()))
	if ret == nvml.ERROR_NOT_FOUND {
		return nil, true
	}
	return samples, ret == nvml.SUCCESS
}

// shareOut sets each process's utilisation. The driver has no sample for an idle process, and its
// samples include empty rows, processes that have gone, and values far over 100.
func shareOut(processes []Process, samples []nvml.ProcessUtilizationSample) {
	tallies := make([]struct{ sum, sane, all float64 }, len(processes))
	var listed, strangers bool
	for _, sample := range samples {
		at, found := findPID(processes, sample.Pid)
		if !found {
			strangers = strangers || sample.SmUtil > 0
			continue
		}
		listed = true
		tallies[at].all++
		if sample.SmUtil <= 100 {
			tallies[at].sane++
			tallies[at].sum += float64(sample.SmUtil)
		}
	}
	if strangers && !listed {
		return // the two calls may be naming the same processes in different PID namespaces
	}
	for i, tally := range tallies {
		if tally.sane > 0 || tally.all == 0 {
			processes[i].Util = config.Known(tally.sum / max(tally.sane, 1))
		}
	}
}
