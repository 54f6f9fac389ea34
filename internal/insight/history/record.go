// Package history keeps a bounded, downsampled record of the machine in files, which the daemon writes and anyone of its user reads.
package history

import (
	"cmp"
	"slices"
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

// A Tenant was on a GPU at some time in a record: a process, or a claim that had none, whose PID is 0.
type Tenant struct {
	PID    int          `json:"pid,omitzero"`
	User   string       `json:"user,omitzero"`
	Name   string       `json:"name,omitzero"`
	JobID  int          `json:"job,omitzero"`    // 0 unless it is a job of this queue
	Memory config.Bytes `json:"memory,omitzero"` // its peak
	Util   float64      `json:"util,omitzero"`   // its mean over the whole record
}

// A Finding is the latest of its kind on its GPU in a record, and how long it held.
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

// Merge sums up records, in order of time, as one. It changes none of them.
func Merge(records []Record) (sum Record) {
	var covered time.Duration
	for _, r := range records {
		sum.absorb(r, covered)
		covered += r.Span()
	}
	return sum
}

// absorb adds a later record to one that covers so much time. It keeps no reference into the later one that it would change.
func (r *Record) absorb(next Record, covered time.Duration) {
	if r.From.IsZero() {
		r.From = next.From
	}
	r.To = next.To
	weight := float64(next.Span()) / float64(max(covered+next.Span(), 1))
	r.Host = r.Host.toward(next.Host, weight)
	for _, gpu := range next.GPUs {
		i := slices.IndexFunc(r.GPUs, func(g GPU) bool { return g.Label == gpu.Label })
		if i < 0 {
			i, r.GPUs = len(r.GPUs), append(r.GPUs, GPU{Label: gpu.Label})
		}
		r.GPUs[i].absorb(gpu, weight)
	}
	for _, finding := range next.Findings {
		i := slices.IndexFunc(r.Findings, finding.same)
		if i < 0 {
			i, r.Findings = len(r.Findings), append(r.Findings, Finding{})
		}
		r.Findings[i] = Finding{finding.Finding, r.Findings[i].Lasted + finding.Lasted}
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return diagnose.Compare(a.Finding, b.Finding) })
	r.Findings = r.Findings[:min(len(r.Findings), mostFindings)]
}

func (f Finding) same(other Finding) bool {
	return f.Kind == other.Kind && f.Label == other.Label && (f.Label != "" || f.Short == other.Short)
}

func (g *GPU) absorb(next GPU, weight float64) {
	g.UUID, g.MemoryTotal = cmp.Or(next.UUID, g.UUID), cmp.Or(next.MemoryTotal, g.MemoryTotal)
	g.Means = g.Means.toward(next.Means, weight)
	g.Busy += next.Busy
	g.Energy = g.Energy.Plus(next.Energy, 1)
	for i := range g.Tenants {
		g.Tenants[i].Util *= 1 - weight
	}
	for _, t := range next.Tenants {
		t.Util *= weight
		i := slices.IndexFunc(g.Tenants, t.same)
		if i < 0 {
			g.Tenants = append(g.Tenants, t)
			continue
		}
		if t.PID == 0 {
			t.PID = g.Tenants[i].PID
		}
		t.Memory, t.Util = max(t.Memory, g.Tenants[i].Memory), t.Util+g.Tenants[i].Util
		// A process that has just ended has lost its name.
		t.User, t.Name, t.JobID = cmp.Or(t.User, g.Tenants[i].User), cmp.Or(t.Name, g.Tenants[i].Name), cmp.Or(t.JobID, g.Tenants[i].JobID)
		g.Tenants[i] = t
	}
	g.Tenants = largest(g.Tenants)
}

// same also takes a claim for the process that it comes to have.
func (t Tenant) same(other Tenant) bool {
	if t.PID != 0 && other.PID != 0 {
		return t.PID == other.PID
	}
	return t.JobID == other.JobID && t.User == other.User && t.Name == other.Name
}

func largest(tenants []Tenant) []Tenant {
	slices.SortStableFunc(tenants, func(a, b Tenant) int { return cmp.Compare(b.Memory, a.Memory) })
	return tenants[:min(len(tenants), mostTenants)]
}

// toward moves the means by a share of the way to the next ones.
func (m Means) toward(next Means, share float64) Means {
	if m == nil {
		m = make(Means, len(next))
	}
	for metric, value := range next {
		if old, ok := m[metric]; ok {
			value = old + (value-old)*share
		}
		m[metric] = value
	}
	return m
}
