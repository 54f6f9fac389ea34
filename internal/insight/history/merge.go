package history

import (
	"cmp"
	"slices"
	"time"

	"cotenant/internal/insight/diagnose"
)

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
	r.Sparse += next.Sparse
	r.Users = r.Users.with(next.Users)
	r.UsersKnown += next.UsersKnown
	weight := float64(next.Span()) / float64(max(covered+next.Span(), 1))
	r.Host = r.Host.toward(next.Host, weight)
	for _, gpu := range next.GPUs {
		i := slices.IndexFunc(r.GPUs, func(g GPU) bool { return g.Label == gpu.Label })
		if i < 0 {
			i = len(r.GPUs)
			r.GPUs = append(r.GPUs, GPU{Label: gpu.Label})
		}
		r.GPUs[i].absorb(gpu, weight)
	}
	for _, finding := range next.Findings {
		i := slices.IndexFunc(r.Findings, finding.same)
		if i < 0 {
			r.Findings = append(r.Findings, finding)
			continue
		}
		r.Findings[i].absorb(finding)
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return diagnose.Compare(a.Finding, b.Finding) })
	r.Findings = r.Findings[:min(len(r.Findings), mostFindings)]
}

// same keeps hints apart, so that a night on a full card does not count as a night of the leak that ended it.
func (f Finding) same(other Finding) bool {
	return f.Subject() == other.Subject() && (f.Severity == diagnose.Hint) == (other.Severity == diagnose.Hint)
}

func (f *Finding) absorb(next Finding) {
	f.Lasted += next.Lasted
	if diagnose.Compare(next.Finding, f.Finding) <= 0 {
		f.Finding = next.Finding
	}
}

func (g *GPU) absorb(next GPU, weight float64) {
	g.UUID = cmp.Or(next.UUID, g.UUID)
	g.MemoryTotal = cmp.Or(next.MemoryTotal, g.MemoryTotal)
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
		g.Tenants[i].absorb(t)
	}
	g.Tenants = largest(g.Tenants)
}

func (t *Tenant) absorb(next Tenant) {
	t.Memory = max(t.Memory, next.Memory)
	t.Util += next.Util
	// A process that has just ended has lost its name, and its claim outlasts it.
	t.PID = cmp.Or(next.PID, t.PID)
	t.User = cmp.Or(next.User, t.User)
	t.Name = cmp.Or(next.Name, t.Name)
	t.JobID = cmp.Or(next.JobID, t.JobID)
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
