package monitor

import (
	"slices"
	"time"
)

const (
	// A snapshot waits this long for a slow GPU, and then carries its last reading.
	roundPatience = 200 * time.Millisecond
	// A GPU is hung when one reading has taken hungCall, and none has come for hungSilence.
	hungCall    = 800 * time.Millisecond
	hungSilence = 1700 * time.Millisecond
)

// A request asks a card for a reading.
type request struct {
	// onInterval is whether to measure rates too. A refresh carries them over.
	onInterval bool
}

// A poller is the goroutine that reads one card, as the goroutine that makes snapshots sees it.
type poller struct {
	requests chan request
	ticks    chan struct{}
	sampler  *sampler

	latest          []GPU // nil until it has answered
	asked, answered time.Time
	busy            bool
	skipped         bool // a round has passed it by, because it was busy
}

func (p *poller) hungAt() time.Time {
	if silence := p.answered.Add(hungSilence); silence.After(p.asked.Add(hungCall)) {
		return silence
	}
	return p.asked.Add(hungCall)
}

type answer struct {
	index int
	gpus  []GPU
}

// pollers reads all cards side by side, so that one that hangs holds up no other.
type pollers struct {
	all     []*poller
	answers chan answer
}

func startPollers(d *driver, interval time.Duration) *pollers {
	ps := &pollers{answers: make(chan answer, d.cards)}
	family := new(family)
	for index := range d.cards {
		c := &card{driver: d, index: index, processes: processTable{family: family, shortestSpan: interval / 2}}
		p := &poller{requests: make(chan request, 1), ticks: make(chan struct{}, 1), sampler: &sampler{card: c}, answered: time.Now()}
		ps.all = append(ps.all, p)
		go p.sampler.run(p.ticks)
		go func() {
			for request := range p.requests {
				ps.answers <- answer{index, c.read(request)}
			}
			c.processes.forget(time.Time{})
		}()
	}
	return ps
}

// stop does not wait, because a poller may be inside a call that never returns.
func (ps *pollers) stop() {
	for _, p := range ps.all {
		close(p.requests)
		close(p.ticks)
	}
}

// sample starts the slow readings, which later snapshots pick up.
func (ps *pollers) sample() {
	for _, p := range ps.all {
		nudge(p.ticks)
	}
}

// round asks every card that is not still busy with an earlier round, and waits for those.
func (ps *pollers) round(request request, stop <-chan struct{}) {
	began := time.Now()
	for _, p := range ps.all {
		if p.skipped = p.busy; !p.busy {
			p.busy, p.asked = true, began
			p.requests <- request
		}
	}
	timer := time.NewTimer(roundPatience)
	defer timer.Stop()
	for {
		wait := time.Until(ps.patience(began))
		if wait <= 0 {
			return
		}
		timer.Reset(wait)
		select {
		case a := <-ps.answers:
			ps.record(a)
		case <-timer.C:
		case <-stop:
			return
		}
	}
}

// patience is how long a round waits for the cards that have yet to answer it.
func (ps *pollers) patience(began time.Time) (until time.Time) {
	for _, p := range ps.all {
		switch {
		case !p.busy || !p.asked.Equal(began):
		case p.latest == nil:
			return p.hungAt() // there is no earlier reading to carry
		default:
			until = began.Add(roundPatience)
		}
	}
	return until
}

func (ps *pollers) record(a answer) {
	now, p := time.Now(), ps.all[a.index]
	if p.latest == nil {
		// A cold driver wakes its cards one after another, so the rest get their time anew.
		for _, other := range ps.all {
			if other.latest == nil && now.Before(other.hungAt()) {
				other.answered = now
			}
		}
	}
	p.latest, p.busy, p.answered = a.gpus, false, now
}

// owed reports whether a card that a round passed by is free again. What it read began before that round was asked for.
func (ps *pollers) owed() bool {
	return slices.ContainsFunc(ps.all, func(p *poller) bool { return p.skipped && !p.busy })
}

// nextHang fires when a busy card is next due to be called hung. It is nil when none is.
func (ps *pollers) nextHang(since time.Time) <-chan time.Time {
	var first time.Time
	for _, p := range ps.all {
		if at := p.hungAt(); p.busy && at.After(since) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	if first.IsZero() {
		return nil
	}
	return time.After(time.Until(first))
}

// gpus gives the latest of every card. Only their processes are shared with earlier snapshots.
func (ps *pollers) gpus(now time.Time) []GPU {
	gpus := make([]GPU, 0, len(ps.all))
	for index, p := range ps.all {
		rows := p.latest
		if rows == nil {
			rows = []GPU{{Reading: Reading{Index: index}}}
		}
		for _, gpu := range rows {
			if p.latest == nil || p.busy && !now.Before(p.hungAt()) {
				gpu = GPU{Reading: failed(gpu.Reading, hung, p.asked)}
			}
			gpus = append(gpus, gpu)
			p.sampler.fill(&gpus[len(gpus)-1].Reading)
		}
	}
	return gpus
}

// nudge signals on a channel of capacity one, where a signal that is already waiting does as well.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
