package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job/link"
	"cotenant/monitor"
)

const (
	mostGPUs = 256 // 32 cards, each with seven slices
	// Every entry takes hundreds of bytes of memory, and can be spelled in three.
	mostEntries = 50_000
	mostMemory  = 1024 * config.TiB
)

// decode reads one line of `status --json`. The view is named as the user names the host, and a figure
// that no machine could have is unknown, so that nothing downstream has to doubt it.
func decode(host string, line []byte) (machine.View, error) {
	// A login shell's greeting may lack its newline.
	line = line[max(0, bytes.Index(line, []byte(`{"time"`))):]
	var view machine.View
	if bytes.Count(line, []byte(",")) > 25*mostEntries || bytes.Count(line, []byte("{")) > mostEntries {
		return view, fmt.Errorf("it has over %d entries", mostEntries)
	}
	if err := json.Unmarshal(line, &view); err != nil {
		return view, err
	}
	switch {
	case view.GPUs == nil:
		return view, errors.New(`it has no "gpus"`)
	case len(view.GPUs) > mostGPUs:
		return view, fmt.Errorf("it has over %d GPUs", mostGPUs)
	}
	view.Hostname = host
	view.Error = monitor.Text(link.Hint(host, string(view.Error)))
	view.Waiters = orEmpty(view.Waiters)
	view.Bookings = orEmpty(view.Bookings)
	within(100, &view.Host.CPU, &view.Host.IOWait)
	within(mostMemory, &view.Host.RAMTotal, &view.Host.RAMAvailable, &view.Host.SwapUsed)
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		gpu.Error = monitor.Text(link.Hint(host, string(gpu.Error)))
		bound(gpu)
	}
	for i := range view.Waiters {
		w := &view.Waiters[i]
		w.On = orEmpty(w.On)
		within(mostMemory, &w.Memory)
	}
	return view, nil
}

func bound(g *machine.GPU) {
	g.Claims = orEmpty(g.Claims)
	g.Processes = orEmpty(g.Processes)
	within(100, &g.Util, &g.MemoryUtil, &g.SMActivity, &g.Occupancy, &g.Tensor, &g.Bandwidth, &g.Encoder, &g.Decoder)
	within(1e5, &g.Temperature, &g.Fan, &g.Power, &g.PowerLimit)
	within(mostMemory, &g.MemoryTotal, &g.PCIeReceived, &g.PCIeSent)
	total := g.MemoryTotal.Or(mostMemory)
	within(total, &g.MemoryReserved, &g.MemoryUsed, &g.MemoryFree, &g.Room)
	g.Uncredited = min(max(g.Uncredited, 0), 100)
	g.Promised = min(max(g.Promised, 0), total)
	for i := range g.Claims {
		within(mostMemory, &g.Claims[i].Memory, &g.Claims[i].Use)
	}
	for i := range g.Processes {
		p := &g.Processes[i]
		within(100, &p.Util)
		within(1e6, &p.CPU, &p.ChildCPU)
		within(mostMemory, &p.Memory, &p.RAM)
	}
}

func within[T float64 | config.Bytes](limit T, figures ...*config.Maybe[T]) {
	for _, figure := range figures {
		if figure.Value < 0 || figure.Value > limit {
			*figure = config.Maybe[T]{}
		}
	}
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
