package ui

import (
	"math"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/ui/internal/canvas"
)

// How many samples are kept, which bounds the memory of a dashboard that is open for weeks.
const gpuSamples, processSamples = 600, 200

// A metric is something of a GPU or a process that is charted over time.
type metric[T any] struct {
	title string
	style canvas.Style
	read  func(*T) config.Maybe[float64]
	spell func(float64) string
	// full is the top of its chart, which grows if a value is higher.
	full func(*T) float64
}

type (
	gpuMetric     = metric[machine.GPU]
	processMetric = metric[machine.Process]
	reading       = config.Maybe[float64]
)

func asNumber(b config.Maybe[config.Bytes]) reading {
	return reading{Value: float64(b.Value), Known: b.Known}
}

func spellPercent(v float64) string { return whole(v) + "%" }
func spellSize(v float64) string    { return config.Bytes(v).String() }
func spellRate(v float64) string    { return spellSize(v) + "/s" }
func spellWatts(v float64) string   { return whole(v) + "W" }
func spellDegrees(v float64) string { return whole(v) + "°C" }
func hundred[T any](*T) float64     { return 100 }
func gibibyte[T any](*T) float64    { return float64(config.GiB) }

// The metrics that the panel of GPUs draws too.
const utilMetric, activityMetric = 0, 2

var gpuMetrics = []gpuMetric{
	{"Utilisation", accent, func(g *machine.GPU) reading { return g.Util }, spellPercent, hundred[machine.GPU]},
	{
		"Memory", others, func(g *machine.GPU) reading { return asNumber(g.MemoryUsed) }, spellSize,
		func(g *machine.GPU) float64 { return float64(g.MemoryTotal.Value) },
	},
	{"SM activity", accent, func(g *machine.GPU) reading { return g.SMActivity }, spellPercent, hundred[machine.GPU]},
	{"SM occupancy", accent, func(g *machine.GPU) reading { return g.Occupancy }, spellPercent, hundred[machine.GPU]},
	{"Tensor cores", accent, func(g *machine.GPU) reading { return g.Tensor }, spellPercent, hundred[machine.GPU]},
	{
		"Bandwidth", others, func(g *machine.GPU) reading { return choose(g.Bandwidth.Known, g.Bandwidth, g.MemoryUtil) },
		spellPercent, hundred[machine.GPU],
	},
	{
		"PCIe", others,
		func(g *machine.GPU) reading {
			return reading{Value: float64(g.PCIeReceived.Value + g.PCIeSent.Value), Known: g.PCIeReceived.Known || g.PCIeSent.Known}
		},
		spellRate, gibibyte[machine.GPU],
	},
	{
		"Power", canvas.Magenta, func(g *machine.GPU) reading { return g.Power }, spellWatts,
		func(g *machine.GPU) float64 { return g.PowerLimit.Value },
	},
	{"Temperature", canvas.Magenta, func(g *machine.GPU) reading { return g.Temperature }, spellDegrees, hundred[machine.GPU]},
}

var processMetrics = []processMetric{
	{"Share of the GPU", accent, func(p *machine.Process) reading { return p.Util }, spellPercent, hundred[machine.Process]},
	{"GPU memory", others, func(p *machine.Process) reading { return asNumber(p.Memory) }, spellSize, gibibyte[machine.Process]},
	{
		"CPU with children", accent,
		func(p *machine.Process) reading {
			return reading{Value: p.CPU.Value + p.ChildCPU.Value, Known: p.CPU.Known}
		},
		spellPercent, hundred[machine.Process],
	},
	{"RAM", others, func(p *machine.Process) reading { return asNumber(p.RAM) }, spellSize, gibibyte[machine.Process]},
}

// A trace is a ring of the latest samples of several metrics. An unknown sample is NaN.
type trace struct {
	metrics, kept int
	count         int // ever recorded
	values        []float32
}

// record adds a sample to a trace, which may be nil, and returns the trace.
func record[T any](t *trace, metrics []metric[T], subject *T, keep int) *trace {
	if t == nil {
		t = &trace{metrics: len(metrics), kept: keep, values: make([]float32, keep*len(metrics))}
	}
	sample := t.values[t.count%t.kept*t.metrics:]
	for i, metric := range metrics {
		sample[i] = float32(metric.read(subject).Or(math.NaN()))
	}
	t.count++
	return t
}

// mean is that of a group of `step` samples, `back` groups before the latest. Groups are counted from the first
// sample, so that a chart scrolls without changing its shape.
func (t *trace) mean(metric, back, step int) float64 {
	first := ((t.count-1)/step - back) * step
	sum, n := 0.0, 0.0
	for i := max(first, t.count-t.kept, 0); i < min(first+step, t.count); i++ {
		if v := float64(t.values[i%t.kept*t.metrics+metric]); !math.IsNaN(v) {
			sum, n = sum+v, n+1
		}
	}
	return sum / n // NaN for none
}
