package hosts

import (
	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/history"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
)

type reading = config.Maybe[float64]

// A Metric is something of a GPU or a process that is charted over time.
type Metric[T any] struct {
	Title string
	Style canvas.Style
	Spell func(float64) string
	Read  func(*T) reading
	// Full is the top of its chart.
	Full func(*T) float64
	// Recorded is its name in the history, for a GPU's.
	Recorded history.Metric
}

// The indices of the GPUMetrics that the panel draws too.
const (
	UtilMetric     = 0
	ActivityMetric = 2
)

// GPUMetrics are charted for each GPU.
var GPUMetrics = []Metric[machine.GPU]{
	{
		Title: "Utilisation", Style: theme.Accent, Spell: spell.Percent, Full: hundred[machine.GPU], Recorded: history.Util,
		Read: func(g *machine.GPU) reading { return g.Util },
	},
	{
		Title: "Memory", Style: theme.Memory, Spell: spell.Bytes, Recorded: history.Memory,
		Read: func(g *machine.GPU) reading { return number(g.MemoryUsed) },
		Full: func(g *machine.GPU) float64 { return float64(g.MemoryTotal.Value) },
	},
	{
		Title: "SM activity", Style: theme.Accent, Spell: spell.Percent, Full: hundred[machine.GPU], Recorded: history.SMActivity,
		Read: func(g *machine.GPU) reading { return g.SMActivity },
	},
	{
		Title: "SM occupancy", Style: theme.Accent, Spell: spell.Percent, Full: hundred[machine.GPU], Recorded: history.Occupancy,
		Read: func(g *machine.GPU) reading { return g.Occupancy },
	},
	{
		Title: "Tensor cores", Style: theme.Accent, Spell: spell.Percent, Full: hundred[machine.GPU], Recorded: history.Tensor,
		Read: func(g *machine.GPU) reading { return g.Tensor },
	},
	{
		Title: "Bandwidth", Style: theme.Memory, Spell: spell.Percent, Full: hundred[machine.GPU], Recorded: history.Bandwidth,
		Read: bandwidth,
	},
	{
		Title: "PCIe", Style: theme.Memory, Spell: spell.Rate, Full: gibibyte[machine.GPU], Recorded: history.PCIe,
		Read: pcieTraffic,
	},
	{
		Title: "Power", Style: theme.Heat, Spell: spell.Watts, Recorded: history.Power,
		Read: func(g *machine.GPU) reading { return g.Power },
		Full: func(g *machine.GPU) float64 { return g.PowerLimit.Value },
	},
	{
		Title: "Temperature", Style: theme.Heat, Spell: spell.Degrees, Full: hundred[machine.GPU], Recorded: history.Temperature,
		Read: func(g *machine.GPU) reading { return g.Temperature },
	},
}

// ProcessMetrics are charted for each process.
var ProcessMetrics = []Metric[machine.Process]{
	{
		Title: "Share of the GPU", Style: theme.Accent, Spell: spell.Percent, Full: hundred[machine.Process],
		Read: func(p *machine.Process) reading { return p.Util },
	},
	{
		Title: "GPU memory", Style: theme.Memory, Spell: spell.Bytes, Full: gibibyte[machine.Process],
		Read: func(p *machine.Process) reading { return number(p.Memory) },
	},
	{
		Title: "CPU with children", Style: theme.Accent, Spell: spell.Percent, Full: hundred[machine.Process],
		Read: func(p *machine.Process) reading {
			return reading{Value: p.CPU.Value + p.ChildCPU.Value, Known: p.CPU.Known}
		},
	},
	{
		Title: "RAM", Style: theme.Memory, Spell: spell.Bytes, Full: gibibyte[machine.Process],
		Read: func(p *machine.Process) reading { return number(p.RAM) },
	},
}

func hundred[T any](*T) float64  { return 100 }
func gibibyte[T any](*T) float64 { return float64(config.GiB) }

func number(b config.Maybe[config.Bytes]) reading {
	return reading{Value: float64(b.Value), Known: b.Known}
}

func bandwidth(g *machine.GPU) reading {
	if g.Bandwidth.Known {
		return g.Bandwidth
	}
	return g.MemoryUtil
}

func pcieTraffic(g *machine.GPU) reading {
	return reading{Value: float64(g.PCIeReceived.Value + g.PCIeSent.Value), Known: g.PCIeReceived.Known || g.PCIeSent.Known}
}
