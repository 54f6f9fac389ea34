package monitor

import (
	"slices"
	"sync"
	"time"

	"cotenant/internal/base/times"
)

const (
	// A snapshot waits this long for a slow GPU, and then carries its last reading.
	roundTimeout = 200 * time.Millisecond
	// A GPU is hung when one reading has taken hungCall, and none has come for hungSilence. Its first gets startTimeout.
	hungCall    = 800 * time.Millisecond
	hungSilence = 1700 * time.Millisecond
	// A snapshot waits this long for a card's first reading, which is enough for a cold one, and then goes on without it.
	wakeTimeout = 3500 * time.Millisecond
	// A prompt snapshot waits only this long for it, once another card has answered.
	promptWakeTimeout = 500 * time.Millisecond
	longRound         = time.Second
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

	latest          []GPU
	read            bool // until it is set, latest only says which card this is
	asked, answered time.Time
	busy            bool
	skipped         bool // a round has passed it by, because it was busy
	released        bool
}

func (p *poller) hungAt() time.Time {
	if !p.read {
		return p.wakingSince().Add(startTimeout)
	}
	return times.Later(p.answered.Add(hungSilence), p.asked.Add(hungCall))
}

// A cold driver wakes its cards one after another, so record moves answered on for those that wait.
func (p *poller) wakingSince() time.Time { return times.Later(p.asked, p.answered) }

type answer struct {
	index int
	gpus  []GPU
}

// pollers reads all cards side by side, so that one that hangs holds up no other.
type pollers struct {
	driver  *driver
	log     *cardLog
	all     []*poller
	answers chan answer
	running sync.WaitGroup
	prompt  bool
}

func startPollers(d *driver, interval time.Duration, log *cardLog) *pollers {
	ps := &pollers{driver: d, log: log, answers: make(chan answer, len(d.opened))}
	family := new(family)
	for index := range d.opened {
		c := &card{driver: d, index: index, processes: processTable{family: family, shortestSpan: interval / 2}}
		p := &poller{
			requests: make(chan request, 1),
			ticks:    make(chan struct{}, 1),
			sampler:  &sampler{card: c, log: log},
			latest:   []GPU{{Reading: Reading{Index: index}}},
		}
		ps.all = append(ps.all, p)
		ps.running.Go(func() { p.sampler.run(p.ticks) })
		ps.running.Go(func() {
			for request := range p.requests {
				ps.answers <- answer{index, c.read(request)}
			}
			c.processes.forget(time.Time{})
		})
	}
	return ps
}

// stop leaves the driver when the last call has returned, and then closes the channel. It does not wait, because that may be never.
func (ps *pollers) stop() <-chan struct{} {
	for _, p := range ps.all {
		close(p.requests)
		close(p.ticks)
	}
	left := make(chan struct{})
	go func() {
		ps.running.Wait()
		ps.driver.close()
		close(left)
	}()
	return left
}

func (ps *pollers) busy() bool {
	return slices.ContainsFunc(ps.all, func(p *poller) bool { return p.busy })
}

// sample starts the slow readings, which later snapshots pick up.
func (ps *pollers) sample() {
	for _, p := range ps.all {
		if !p.released {
			nudge(p.ticks)
		}
	}
}

// round reads the cards. After a long wait for one to wake it reads them again, or no job would start on such old readings.
func (ps *pollers) round(first request, stop <-chan struct{}) {
	began := time.Now()
	ps.ask(first, stop)
	if time.Since(began) > longRound {
		ps.ask(request{}, stop)
	}
}

// ask asks every card that is not still busy with an earlier round, and waits for those.
func (ps *pollers) ask(request request, stop <-chan struct{}) {
	began := time.Now()
	for _, p := range ps.all {
		p.skipped = p.busy
		if p.busy || p.released {
			continue
		}
		p.busy = true
		p.asked = began
		p.requests <- request
	}
	timer := time.NewTimer(roundTimeout)
	defer timer.Stop()
	for {
		wait := time.Until(ps.roundEnd(began))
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

// roundEnd is until when a round waits for the cards that have yet to answer it.
func (ps *pollers) roundEnd(began time.Time) (until time.Time) {
	for _, p := range ps.all {
		switch {
		case !p.busy || !p.asked.Equal(began):
		case !p.read:
			until = times.Later(until, p.wakingSince().Add(ps.waitForWaking())) // there is no earlier reading to carry
		default:
			until = times.Later(until, began.Add(roundTimeout))
		}
	}
	return until
}

func (ps *pollers) waitForWaking() time.Duration {
	if ps.prompt && slices.ContainsFunc(ps.all, func(p *poller) bool { return p.read }) {
		return promptWakeTimeout
	}
	return wakeTimeout
}

func (ps *pollers) record(a answer) {
	now := time.Now()
	p := ps.all[a.index]
	if !p.read {
		for _, other := range ps.all {
			if !other.read && now.Before(other.hungAt()) {
				other.answered = now
			}
		}
	}
	if a.gpus[0].UUID == "" {
		// It gave no handle this time, and is still the card that it was.
		row := &a.gpus[0]
		row.Reading = failed(p.latest[0].Reading, problem{row.Fault, row.Error}, row.ReadAt)
	}
	p.latest = a.gpus
	p.read = true
	p.busy = false
	p.answered = now
}

// owed reports whether a card that a round passed by is free again. What it read began before that round was asked for.
func (ps *pollers) owed() bool {
	return slices.ContainsFunc(ps.all, func(p *poller) bool { return p.skipped && !p.busy })
}

// nextHang fires when a busy card is next due to be called hung. It is nil when none is.
func (ps *pollers) nextHang(since time.Time) <-chan time.Time {
	var first time.Time
	for _, p := range ps.all {
		at := p.hungAt()
		if p.busy && at.After(since) && (first.IsZero() || at.Before(first)) {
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
	for _, p := range ps.all {
		for _, gpu := range p.latest {
			switch {
			case p.released:
				gpu = GPU{Reading: failed(gpu.Reading, cardReleased, now)}
			case p.busy && !now.Before(p.hungAt()):
				gpu = GPU{Reading: failed(gpu.Reading, cardHung, p.asked)}
			case !p.read:
				gpu = GPU{Reading: failed(gpu.Reading, cardWaking, p.asked)}
			}
			p.sampler.fill(&gpu.Reading)
			if !gpu.Slice.Known {
				ps.log.fill(&gpu.Reading)
			}
			gpus = append(gpus, gpu)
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
