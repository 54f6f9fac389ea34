package history

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/energy"
	"cotenant/monitor"
)

const (
	// Between views that are further apart than this, and than a few intervals, nothing is known.
	longestGap  = time.Minute
	longestName = 40
)

// A sampler turns views into the records of every tier. It does no I/O.
type sampler struct {
	settings config.Settings
	window   *diagnose.Window
	meter    energy.Meter
	// last is the sample before, and open has each tier's unfinished record.
	last Record
	open [len(tiers)]Record
	// changed is set when someone came or went, or a finding did, during the finest open record.
	changed bool
	emit    func(tier int, r Record)
}

func (s *sampler) add(view machine.View) {
	// Records are placed by the wall clock, and stored to the millisecond.
	now := view.Time.Round(0).Truncate(time.Millisecond)
	interval, elapsed := s.settings.Monitor.Interval, now.Sub(s.last.To)
	if elapsed >= 0 && elapsed < interval/2 {
		return
	}
	from := s.last.To
	if elapsed < 0 || elapsed > max(longestGap, 3*interval) {
		s.flush()
		from, s.meter = now, energy.Meter{}
	}
	s.window.Add(view)
	sample := sampleOf(view, from, now, s.meter.Add(view), s.window.Findings(s.settings).Findings)
	differs := !alike(s.last, sample)
	s.last = sample
	if sample.Span() == 0 {
		return
	}
	// A change begins a new record, and that one ends soon, so that a short job or fault is on disk at once and at its own time.
	if differs && !s.changed {
		s.close(0)
		s.changed = true
	}
	s.push(0, sample)
	if s.changed && s.open[0].Span() >= 2*interval {
		s.close(0)
	}
}

func (s *sampler) push(tier int, r Record) {
	open, step := &s.open[tier], tiers[tier].step
	open.absorb(r, open.Span())
	if !open.To.Truncate(step).Equal(open.From.Truncate(step)) {
		s.close(tier)
	}
}

func (s *sampler) close(tier int) {
	r := s.open[tier]
	s.open[tier] = Record{}
	if tier == 0 {
		s.changed = false
	}
	if r.Span() == 0 {
		return
	}
	if tier+1 < len(tiers) {
		s.push(tier+1, r)
	}
	s.emit(tier, r)
}

func (s *sampler) flush() {
	for tier := range tiers {
		s.close(tier)
	}
}

// alike reports whether two samples have the same tenants and the same findings.
func alike(a, b Record) bool {
	return slices.EqualFunc(a.Findings, b.Findings, Finding.same) && slices.EqualFunc(a.GPUs, b.GPUs, func(a, b GPU) bool {
		gone := func(t Tenant) bool { return !slices.ContainsFunc(b.Tenants, t.same) }
		return len(a.Tenants) == len(b.Tenants) && (len(a.Tenants) == mostTenants || !slices.ContainsFunc(a.Tenants, gone))
	})
}

// sampleOf takes a view to stand for the time since the one before.
func sampleOf(view machine.View, from, to time.Time, split energy.Split, findings []diagnose.Finding) Record {
	r := Record{From: from, To: to, Host: Means{}, GPUs: make([]GPU, len(view.GPUs))}
	r.Host.set(CPU, view.Host.CPU)
	if host := view.Host; host.RAMTotal.Known && host.RAMAvailable.Known {
		r.Host[RAM] = float64(host.RAMTotal.Value - host.RAMAvailable.Value)
	}
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		r.GPUs[i] = GPUOf(gpu)
		r.GPUs[i].Energy = split.Cards[gpu.UUID]
		sliceWorks := func(slice machine.GPU) bool { return slice.Index == gpu.Index && hasWork(&slice) }
		if hasWork(gpu) || gpu.Partitioned && slices.ContainsFunc(view.GPUs, sliceWorks) {
			r.GPUs[i].Busy = r.Span()
		}
	}
	for _, finding := range findings {
		r.Findings = append(r.Findings, Finding{finding, r.Span()})
	}
	return r
}

// GPUOf is a GPU of this moment in the history's terms.
func GPUOf(gpu *machine.GPU) GPU {
	return GPU{UUID: gpu.UUID, Label: gpu.Label(), MemoryTotal: gpu.MemoryTotal.Value, Means: meansOf(gpu.Reading), Tenants: tenantsOf(gpu)}
}

// hasWork takes a computing process for work where there is no utilisation, as on MIG. A desktop's drawing is none.
func hasWork(gpu *machine.GPU) bool {
	computes := slices.ContainsFunc(gpu.Processes, func(p machine.Process) bool { return !p.Graphics })
	if util, ok := gpu.Util.Get(); ok {
		return util > 0 && computes || util > 10
	}
	return computes
}

func meansOf(r monitor.Reading) Means {
	m := make(Means, 9)
	m.set(Util, r.Util)
	m.set(SMActivity, r.SMActivity)
	m.set(Occupancy, r.Occupancy)
	m.set(Tensor, r.Tensor)
	m.set(Bandwidth, r.Bandwidth)
	m.set(Power, r.Power)
	m.set(Temperature, r.Temperature)
	if r.MemoryUsed.Known {
		m[Memory] = float64(r.MemoryUsed.Value)
	}
	if r.PCIeReceived.Known || r.PCIeSent.Known {
		m[PCIe] = float64(r.PCIeReceived.Value + r.PCIeSent.Value)
	}
	return m
}

func (m Means) set(metric Metric, reading config.Maybe[float64]) {
	if reading.Known {
		m[metric] = reading.Value
	}
}

func tenantsOf(gpu *machine.GPU) (tenants []Tenant) {
	tidy := func(untrusted string) string { return text.Shorten(text.Clean(untrusted), longestName) }
	used := map[string]bool{}
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		user, name := string(p.User), string(p.Name)
		if j := slices.IndexFunc(gpu.Claims, func(c machine.Claim) bool { return c.ID == string(p.ClaimID) }); j >= 0 {
			user, name, used[gpu.Claims[j].ID] = gpu.Claims[j].User, gpu.Claims[j].Name, true
		}
		tenants = append(tenants, Tenant{p.PID, tidy(user), tidy(name), p.JobID.Value, p.Memory.Value, p.Util.Value})
	}
	for _, claim := range gpu.Claims {
		if !used[claim.ID] {
			tenants = append(tenants, Tenant{User: tidy(claim.User), Name: tidy(claim.Name), JobID: claim.JobID.Value})
		}
	}
	return largest(tenants)
}
