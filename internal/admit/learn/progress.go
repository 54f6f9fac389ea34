package learn

import (
	"time"

	"cotenant/config"
)

const (
	// LeastWork is the utilisation below which a job does nothing on its GPU.
	LeastWork = 3
	// Memory that rises by less than this factor counts as steady.
	leastRise = 1.01
)

// Progress follows a job through its start-up on one GPU. The zero value has seen nothing.
type Progress struct {
	// Steady is set while its memory has not risen for a window.
	Steady bool
	// Worked is set once it has been at work for a window, with no pause of half of one. Copying a model in is over sooner.
	Worked bool

	level                  config.Bytes
	roseAt                 time.Time
	workingSince, workedAt time.Time
}

// Observe takes in a sample. Where utilisation cannot be read, the job is taken to be at work.
func (p *Progress) Observe(at time.Time, memory config.Bytes, util config.Maybe[float64], window time.Duration) {
	if p.roseAt.IsZero() || float64(memory) > leastRise*float64(p.level) {
		p.level = memory
		p.roseAt = at
	}
	p.Steady = at.Sub(p.roseAt) >= window

	if util.Or(LeastWork) < LeastWork {
		if at.Sub(p.workedAt) >= window/2 {
			p.workingSince = time.Time{}
		}
		return
	}
	p.workedAt = at
	if p.workingSince.IsZero() {
		p.workingSince = at
	}
	p.Worked = p.Worked || at.Sub(p.workingSince) >= window
}

// Settled reports whether the job has shown what it needs. One that does no work is likely to be reading its data,
// with most of its memory still to take.
func (p *Progress) Settled() bool { return p.Steady && p.Worked }
