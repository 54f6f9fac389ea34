package status

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
)

// A CSV writes a row for each GPU of each view, under one header. A figure that is unknown is an empty cell.
type CSV struct {
	out    *csv.Writer
	headed bool
}

// NewCSV writes nothing yet.
func NewCSV(w io.Writer) *CSV { return &CSV{out: csv.NewWriter(w)} }

// Write gives a machine that cannot be read one row, with its error.
func (c *CSV) Write(view machine.View) error {
	gpus := view.GPUs
	if view.Error != "" {
		gpus = make([]machine.GPU, 1)
	}
	var rows [][]string
	for _, g := range gpus {
		var header, row []string
		for _, cell := range cells(view, g) {
			header = append(header, cell[0])
			row = append(row, cell[1])
		}
		if !c.headed {
			rows = append(rows, header)
			c.headed = true
		}
		rows = append(rows, row)
	}
	return c.out.WriteAll(rows)
}

// cells pairs each column's name with its value. New columns go at the end.
func cells(view machine.View, g machine.GPU) [][2]string {
	label := g.Label()
	problem := g.Error
	if view.Error != "" {
		label = ""
		problem = view.Error
	}
	processes := make([]string, len(g.Processes))
	for i, p := range g.Processes {
		processes[i] = fmt.Sprintf("%s (%s, %d)", p.Name, p.User, p.PID)
		if !p.Visible {
			processes[i] = fmt.Sprintf("unknown (%d)", p.PID)
		}
	}
	readable := problem == ""
	return [][2]string{
		{"time", view.Time.Format("2006-01-02T15:04:05.000Z07:00")}, {"hostname", words(view.Hostname)},
		{"gpu", label}, {"uuid", words(g.UUID)}, {"name", words(g.Name)}, {"error", words(problem)},
		{"memory_total_bytes", number(g.MemoryTotal)}, {"memory_used_bytes", number(g.MemoryUsed)}, {"memory_free_bytes", number(g.MemoryFree)},
		{"memory_promised_bytes", number(config.Maybe[config.Bytes]{Value: g.Promised, Known: readable})}, {"memory_room_bytes", number(g.Room)},
		{"util_percent", number(g.Util)}, {"memory_util_percent", number(g.MemoryUtil)},
		{"sm_activity_percent", number(g.SMActivity)}, {"sm_occupancy_percent", number(g.Occupancy)},
		{"tensor_percent", number(g.Tensor)}, {"memory_bandwidth_percent", number(g.Bandwidth)},
		{"encoder_percent", number(g.Encoder)}, {"decoder_percent", number(g.Decoder)},
		{"temperature_celsius", number(g.Temperature)}, {"fan_percent", number(g.Fan)},
		{"power_watts", number(g.Power)}, {"power_limit_watts", number(g.PowerLimit)}, {"energy_joules", number(g.Energy)},
		{"sm_clock_mhz", number(g.SMClock)}, {"memory_clock_mhz", number(g.MemoryClock)},
		{"pcie_rx_bytes_per_second", number(g.PCIeReceived)}, {"pcie_tx_bytes_per_second", number(g.PCIeSent)},
		{"process_count", number(config.Maybe[int]{Value: len(processes), Known: readable})}, {"processes", words(strings.Join(processes, "; "))},
	}
}

func words[S ~string](untrusted S) string { return tabular.AsText(text.Clean(untrusted)) }

func number[T int | float64 | config.Bytes](m config.Maybe[T]) string {
	if !m.Known {
		return ""
	}
	return strconv.FormatFloat(float64(m.Value), 'f', -1, 64)
}
