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

// Below this, a card's utilisation says too little to doubt that of its processes.
const leastHiddenUtil = 10

// listProcesses gives what the driver knows of a device's processes, in order of PID.
func (c *card) listProcesses(handle nvml.Device, deviceUtil float64, now time.Time) ([]Process, nvml.Return) {
	compute, ret := c.driver.lists.compute(handle)
	graphics, _ := c.driver.lists.graphics(handle)
	clients, _ := c.driver.lists.mpsClients(handle)
	processes := mergeLists(compute, graphics, clients)
	if len(processes) == 0 || !c.driver.processUtil {
		return processes, ret
	}
	samples, ok := utilSamples(handle, now.Add(-utilWindow))
	if ok {
		shareOut(processes, samples, deviceUtil)
	}
	return processes, ret
}

// mergeLists counts a process once: each list that has it repeats its memory.
func mergeLists(compute, graphics, mpsClients []nvml.ProcessInfo) []Process {
	processes := make([]Process, 0, len(compute)+len(graphics)+len(mpsClients))
	add := func(info nvml.ProcessInfo) *Process {
		at, found := findPID(processes, info.Pid)
		if !found {
			processes = slices.Insert(processes, at, Process{PID: int(info.Pid)})
		}
		p := &processes[at]
		if info.UsedGpuMemory <= math.MaxInt64 {
			p.Memory = config.Known(max(p.Memory.Value, config.Bytes(info.UsedGpuMemory)))
		}
		return p
	}
	for _, info := range compute {
		add(info)
	}
	for _, info := range graphics {
		add(info).Graphics = true
	}
	for _, info := range mpsClients {
		add(info).MPSClient = true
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
func shareOut(processes []Process, samples []nvml.ProcessUtilizationSample, deviceUtil float64) {
	tallies := make([]struct{ sum, sane, all float64 }, len(processes))
	var listed bool
	var credited float64 // to any process, listed or not
	for _, sample := range samples {
		at, found := findPID(processes, sample.Pid)
		if !found {
			credited += float64(sample.SmUtil)
			continue
		}
		listed = true
		tallies[at].all++
		if sample.SmUtil <= 100 {
			tallies[at].sane++
			tallies[at].sum += float64(sample.SmUtil)
		}
	}
	if credited > 0 && !listed {
		return // the two calls may be naming the same processes in different PID namespaces
	}
	for _, tally := range tallies {
		credited += tally.sum / max(tally.sane, 1)
	}
	// Some drivers credit nobody with a busy card's work. Any process that reads 0 could then be doing it.
	hidden := deviceUtil >= leastHiddenUtil && credited < deviceUtil/2
	for i, tally := range tallies {
		onlyAbsurd := tally.all > 0 && tally.sane == 0
		if onlyAbsurd || processes[i].MPSClient || hidden && tally.sum == 0 {
			continue
		}
		processes[i].Util = config.Known(tally.sum / max(tally.sane, 1))
	}
}
