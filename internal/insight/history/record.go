// Package history keeps a bounded, downsampled record of the machine in files, which the daemon writes and anyone of its user reads.
package history

import (
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/energy"
)

// A record keeps this many tenants for each GPU, and this many findings, so that its size is bounded.
const (
	mostTenants  = 16
	mostFindings = 32
)

// A Record sums up the machine from one moment to another. Its text is safe to print.
type Record struct {
	From     time.Time `json:"-"`
	To       time.Time `json:"-"`
	Host     Means     `json:"host"` // CPU and RAM
	GPUs     []GPU     `json:"gpus"`
	Findings []Finding `json:"findings,omitzero"` // worst first
	// Sparse is how much of the record lies between the rare looks of a resting daemon.
	Sparse time.Duration `json:"sparse,omitzero"`
	// Users is of as much of the record as UsersKnown says. The first release did not count them.
	Users      Users         `json:"users,omitempty"`
	UsersKnown time.Duration `json:"users_known,omitzero"`
}

// Means are averages over a record. A metric that was never known is absent.
type Means map[Metric]float64

// A Metric is something that can be charted.
type Metric string

// The metrics. Those that name no unit are in percent.
const (
	Util        Metric = "util"
	SMActivity  Metric = "sm"
	Occupancy   Metric = "occupancy"
	Tensor      Metric = "tensor"
	Bandwidth   Metric = "bandwidth"
	Memory      Metric = "memory" // bytes in use
	PCIe        Metric = "pcie"   // bytes a second, both ways together
	Power       Metric = "power"  // watts
	Temperature Metric = "temp"   // °C
	CPU         Metric = "cpu"
	RAM         Metric = "ram" // bytes in use
)

// A GPU is a card or a MIG slice over a record.
type GPU struct {
	UUID        string       `json:"uuid"`
	Label       string       `json:"label"` // "2", or "2:0" for a MIG slice
	MemoryTotal config.Bytes `json:"memory_total,omitzero"`
	Means       Means        `json:"means"`
	// Busy is the time in which it had work, however little.
	Busy time.Duration `json:"busy,omitzero"`
	// Energy is in joules. It is zero for a MIG slice, and for a card that reports none.
	Energy  energy.Use `json:"energy,omitzero"`
	Tenants []Tenant   `json:"tenants,omitzero"` // largest first
}

// IsSlice tells a MIG slice from a card.
func (g GPU) IsSlice() bool { return strings.Contains(g.Label, ":") }

// A Tenant was on a GPU at some time in a record: a process, or a claim that had none, whose PID is 0.
type Tenant struct {
	PID    int          `json:"pid,omitzero"`
	User   string       `json:"user,omitzero"`
	Name   string       `json:"name,omitzero"`
	JobID  int          `json:"job,omitzero"`    // 0 unless it is a job of this queue
	Memory config.Bytes `json:"memory,omitzero"` // its peak
	Util   float64      `json:"util,omitzero"`   // its mean over the whole record
}

// A Finding is the worst, and then the latest, of its subject in a record, and how long it was shown.
type Finding struct {
	diagnose.Finding
	Lasted time.Duration `json:"lasted"`
}

// Span is how long the record is.
func (r Record) Span() time.Duration { return r.To.Sub(r.From) }

// GPU finds a GPU by its label.
func (r Record) GPU(label string) (GPU, bool) {
	if i := slices.IndexFunc(r.GPUs, func(g GPU) bool { return g.Label == label }); i >= 0 {
		return r.GPUs[i], true
	}
	return GPU{}, false
}

// Series averages a metric of the GPU with this label into equal steps of time, for a chart.
// Without a label it gives a metric of the host. A step that no record covers is unknown.
func Series(records []Record, label string, metric Metric, from, to time.Time, steps int) []config.Maybe[float64] {
	series := make([]config.Maybe[float64], max(steps, 0))
	step := to.Sub(from) / time.Duration(max(steps, 1))
	if step <= 0 {
		return series
	}
	weights := make([]float64, len(series))
	for _, r := range records {
		means := r.Host
		if label != "" {
			gpu, _ := r.GPU(label)
			means = gpu.Means
		}
		value, known := means[metric]
		for i := max(0, int(r.From.Sub(from)/step)); known && i < steps; i++ {
			start := from.Add(time.Duration(i) * step)
			weight := r.Overlap(start, start.Add(step)).Seconds()
			if weight == 0 {
				break
			}
			weights[i] += weight
			series[i] = config.Known(series[i].Value + (value-series[i].Value)*weight/weights[i])
		}
	}
	return series
}

// Overlap is how much of the record lies between two moments.
func (r Record) Overlap(from, to time.Time) time.Duration {
	return max(0, min(r.To.Sub(from), to.Sub(r.From), r.Span(), to.Sub(from)))
}
