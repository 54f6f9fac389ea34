package admit

import (
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/monitor"
)

// saturated is the utilisation at which jobs take turns, so that a measured share is only a lower bound.
const saturated = 97

// Usage is what a claim's processes have been seen to use, on the busiest of its GPUs.
type Usage struct {
	Now, Peak config.Maybe[config.Bytes]
	Util      config.Maybe[float64]
	// Settled is set while it is on the GPU, once it has worked and its memory has not risen for util_window.
	Settled bool
}

// A meter follows one claim on one GPU.
type meter struct {
	// busiest is the highest utilisation over a whole window, also while its memory rises.
	busiest float64
	// firstSample is when its utilisation was first known.
	firstSample time.Time
	Usage
	progress learn.Progress
	samples  series
	// counted is the utilisation that admission goes by, and guessed is set while that is only a guess.
	counted float64
	guessed bool
	// looked is set after the first reading, and seen once the job has been on the GPU.
	looked, seen bool
}

func (m *meter) observe(gpu monitor.GPU, a account, s share, rules config.Admission) {
	age := gpu.ReadAt.Sub(s.claim.Since)
	old := age >= rules.UtilWindow
	cameLate := old && !m.looked
	m.looked = true
	m.Now = s.memory
	// Where processes cannot be told apart, a job that has the GPU to itself can still be measured.
	if !s.memory.Known && a.opaque && s.claim.Whole && s.absorbed > 0 && !a.justEnded.Known {
		m.Now = config.Known(s.use())
	}
	if !m.Now.Known && !s.matched {
		m.Settled = false
		m.guessed = m.guessed && !m.showsUtil(age, rules.UtilWindow)
		return
	}
	if !m.seen || m.Now.Value > m.Peak.Value {
		m.Peak = m.Now
	}
	m.seen = true

	util := s.util
	alone := len(a.claims) == 1 && len(a.outside) == 0
	if !util.Known && alone && !a.justEnded.Known {
		util = gpu.Util
	}
	m.progress.Observe(gpu.ReadAt, m.Now.Value, util, rules.UtilWindow)
	m.Settled = m.progress.Settled()
	reliable := m.progress.Steady
	if s.claim.UtilAssumed {
		reliable = m.showsUtil(age, rules.UtilWindow)
	}
	// An observer that has only just come need not wait a window for a job that has long been at work.
	longAtWork := cameLate && util.Value >= learn.LeastWork
	m.guessed = m.guessed && !reliable && !longAtWork
	if util.Known {
		m.samples.add(gpu.ReadAt, min(util.Value, 100), rules.UtilWindow)
		m.count(s.claim, reliable, gpu.Util.Value >= saturated && len(gpu.Processes) > 1, old)
		m.keepBusiest(gpu.ReadAt, rules.UtilWindow)
	}
}

// keepBusiest notes the busiest window, which is what a like job should expect. Until one has passed, the latest is all there is.
func (m *meter) keepBusiest(now time.Time, window time.Duration) {
	if m.firstSample.IsZero() {
		m.firstSample = now
	}
	if m.Settled || now.Sub(m.firstSample) >= window {
		m.busiest = m.Util.Value
	}
}

// count applies a new measurement. old says that the job began more than a window ago, so that an
// observer which has only just come need not wait to believe a high figure.
func (m *meter) count(claim *knownClaim, reliable, lowerBound, old bool) {
	measured := m.samples.mean()
	switch {
	case reliable && lowerBound, !reliable && old:
		m.counted = max(m.counted, measured)
	case reliable && claim.UtilAssumed:
		m.counted = measured
	case reliable:
		m.counted = max(claim.Util, measured)
	}
	if lowerBound {
		measured = max(measured, m.counted)
	}
	m.Util = config.Known(max(measured, m.busiest))
}

// Usage reports on a claim, as of the last snapshot observed.
func (o *Observer) Usage(claimID string) Usage {
	var usage Usage
	first := true
	for _, w := range o.watches {
		m := w.meters[claimID]
		if m == nil || !m.seen {
			continue
		}
		usage = Usage{
			Now: higher(usage.Now, m.Now), Peak: higher(usage.Peak, m.Peak), Util: higher(usage.Util, m.Util),
			Settled: m.Settled && (first || usage.Settled),
		}
		first = false
	}
	return usage
}

func higher[T ~int64 | ~float64](a, b config.Maybe[T]) config.Maybe[T] {
	return config.Maybe[T]{Value: max(a.Value, b.Value), Known: a.Known || b.Known}
}
