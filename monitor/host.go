package monitor

import (
	"runtime"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
	"github.com/shirou/gopsutil/v3/load"
	"github.com/shirou/gopsutil/v3/mem"

	"cotenant/config"
)

// A hostMeter reads the processors and the memory.
type hostMeter struct {
	host     Host
	times    config.Maybe[cpu.TimesStat]
	memoryAt time.Time
}

// measure takes the processors' use since it was last called.
func (h *hostMeter) measure() {
	h.host.CPUs = runtime.NumCPU()
	average, err := load.Avg()
	if err == nil {
		h.host.Load = config.Known(average.Load1)
	}
	all, err := cpu.Times(false)
	if err != nil || len(all) == 0 {
		return
	}
	now := all[0]
	before := h.times.Value
	// A guest's time is part of User and Nice already.
	busy := func(t cpu.TimesStat) float64 { return t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal }
	worked := max(busy(now)-busy(before), 0)
	waited := max(now.Iowait-before.Iowait, 0)
	span := worked + waited + max(now.Idle-before.Idle, 0)
	if h.times.Known && span > 0 {
		h.host.CPU = config.Known(tenths(100 * worked / span))
		h.host.IOWait = config.Known(tenths(100 * waited / span))
	}
	h.times = config.Known(now)
}

// complete gives the host's readings, and gives its memory to the GPUs that have none of their own.
func (h *hostMeter) complete(gpus []GPU, now time.Time) Host {
	if now.Sub(h.memoryAt) >= gaugeLife || slices.ContainsFunc(gpus, func(g GPU) bool { return g.Unified }) {
		h.memoryAt = now
		m, err := mem.VirtualMemory()
		if err == nil {
			h.host.RAMTotal = config.Known(config.Bytes(m.Total))
			h.host.RAMAvailable = config.Known(config.Bytes(m.Available))
			h.host.SwapUsed = config.Known(config.Bytes(m.SwapTotal - m.SwapFree))
		}
	}
	for i := range gpus {
		if gpus[i].Unified && h.host.RAMTotal.Known {
			unify(&gpus[i], h.host.RAMTotal.Value, h.host.RAMAvailable.Value)
		}
	}
	return h.host
}

// unify counts what the host uses for itself as reserved, so that a GPU with no processes is idle here too.
func unify(gpu *GPU, total, available config.Bytes) {
	var used config.Bytes
	for _, p := range gpu.Processes {
		used = min(used+p.Memory.Value, total)
	}
	free := min(available, total-used)
	gpu.MemoryTotal = config.Known(total)
	gpu.MemoryUsed = config.Known(used)
	gpu.MemoryFree = config.Known(free)
	gpu.MemoryReserved = config.Known(total - used - free)
}
