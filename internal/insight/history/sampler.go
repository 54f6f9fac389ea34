package history

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/energy"
)

const (
	// Between views that are further apart than this, and than a few intervals, nothing is known.
	longestGap = time.Minute
	// But the daemon looks only now and then at a machine that is not in use, and a gap of up to this length is such a rest.
	longestRest = 20 * time.Minute
)

// A sampler turns views into the records of every tier. It does no I/O.
type sampler struct {
	settings config.Settings
	window   *diagnose.Window
	meter    energy.Meter
	// last is the sample before, made from lastView and lastFindings.
	last         Record
	lastView     machine.View
	lastFindings []diagnose.Finding
	// open has each tier's unfinished record.
	open [len(tiers)]Record
	// changed is set when someone came or went, or a finding did, during the finest open record.
	changed bool
	emit    func(tier int, r Record)
}

func (s *sampler) add(view machine.View) {
	now := recordTime(view.Time)
	interval := s.settings.Monitor.Interval
	elapsed := now.Sub(s.last.To)
	if elapsed >= 0 && elapsed < interval/2 {
		return
	}
	s.window.Add(view)
	findings := s.window.Findings(s.settings).Findings
	switch {
	case elapsed > 0 && elapsed <= max(longestGap, 3*interval):
		s.addSample(sampleOf(view, s.last.To, now, s.meter.Add(view), findings))
	case elapsed > 0 && elapsed <= longestRest && !inUse(&s.lastView):
		s.addRest(view, findings)
	default:
		s.flush()
		s.meter = energy.Meter{}
		s.last = sampleOf(view, now, now, s.meter.Add(view), findings)
	}
	s.lastView = view
	s.lastFindings = findings
}

// recordTime goes by the wall clock, to the millisecond.
func recordTime(t time.Time) time.Time { return t.Round(0).Truncate(time.Millisecond) }

func (s *sampler) addSample(sample Record) {
	// A change begins a new record, and that one ends soon, so that a short job or fault is on disk at once and at its own time.
	if !s.changed && !alike(s.last, sample) {
		s.close(0)
		s.changed = true
	}
	s.last = sample
	s.push(0, sample)
	if s.changed && s.open[0].Span() >= 2*s.settings.Monitor.Interval {
		s.close(0)
	}
}

// addRest records the time between two looks. The machine counts as unused until the start of the first process that the second finds.
func (s *sampler) addRest(view machine.View, findings []diagnose.Finding) {
	from := s.last.To
	now := recordTime(view.Time)
	drawn := s.meter.Add(view)
	arrival := firstArrival(&view, from, now)
	if arrival.Before(now) {
		s.pushSparse(sampleOf(s.lastView, from, arrival, energy.Split{}, s.lastFindings))
		s.pushSparse(sampleOf(view, arrival, now, drawn, findings))
	} else {
		s.pushSparse(sampleOf(s.lastView, from, now, drawn, s.lastFindings))
	}
	s.last = sampleOf(view, now, now, energy.Split{}, findings)
}

func (s *sampler) pushSparse(r Record) {
	r.Sparse = r.Span()
	s.close(0)
	s.push(0, r)
	s.close(0)
}

func inUse(view *machine.View) bool {
	return slices.ContainsFunc(view.GPUs, func(gpu machine.GPU) bool {
		return len(gpu.Claims) > 0 || slices.ContainsFunc(gpu.Processes, computes)
	})
}

// firstArrival is the earliest start of a computing process between two moments, or else the second of them.
// An older process, such as a notebook's kernel, does not tell when it came to its GPU.
func firstArrival(view *machine.View, from, to time.Time) time.Time {
	first := to
	for _, gpu := range view.GPUs {
		for _, p := range gpu.Processes {
			started := recordTime(p.Started.Or(to))
			if computes(p) && started.After(from) && started.Before(first) {
				first = started
			}
		}
	}
	return first
}

func (s *sampler) push(tier int, r Record) {
	open := &s.open[tier]
	open.absorb(r, open.Span())
	step := tiers[tier].step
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
	return slices.EqualFunc(a.Findings, b.Findings, Finding.same) && slices.EqualFunc(a.GPUs, b.GPUs, sameTenants)
}

func sameTenants(a, b GPU) bool {
	if len(a.Tenants) != len(b.Tenants) {
		return false
	}
	// A full list is a selection, which changes without anyone coming or going.
	if len(a.Tenants) == mostTenants {
		return true
	}
	gone := func(t Tenant) bool { return !slices.ContainsFunc(b.Tenants, t.same) }
	return !slices.ContainsFunc(a.Tenants, gone)
}
