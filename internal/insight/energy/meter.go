// Package energy splits the energy that each card draws between claims, outsiders and idling.
package energy

import (
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

const (
	// Two power readings say nothing about a longer time between them. It covers a resting daemon's pauses.
	longestPowerGap = 10 * time.Minute
	// No card draws this much, so a counter that rises faster has jumped.
	impossibleWatts = 10_000
)

// A Meter follows the cards from one view to the next. The zero Meter is ready.
type Meter struct {
	last map[string]reading // by UUID
}

// A Split is the energy, in joules, that was drawn between two views.
type Split struct {
	// Cards is by UUID. It leaves out MIG slices, whose energy is their card's, and cards that report none.
	Cards map[string]Use
	// Claims is by Claim.ID, over all of a claim's cards. A claim on a card that reports energy is
	// here even if it did no work. Its last share comes with the first view that no longer has it.
	Claims map[string]float64
	// Users has all but the idle energy, by name, which is empty where it is unknown.
	Users map[string]float64
}

// Use says what a card's joules went to.
type Use struct {
	Claims    float64 `json:"claims"`
	Outsiders float64 `json:"outsiders"`
	Idle      float64 `json:"idle"`
}

// Total is all that the card drew.
func (u Use) Total() float64 { return u.Claims + u.Outsiders + u.Idle }

// Plus adds a multiple of another use.
func (u Use) Plus(other Use, times float64) Use {
	return Use{u.Claims + other.Claims*times, u.Outsiders + other.Outsiders*times, u.Idle + other.Idle*times}
}

type reading struct {
	at             time.Time
	counter, power config.Maybe[float64]
	weights        weights
}

// Add returns what was drawn since the view before.
func (m *Meter) Add(view machine.View) Split {
	if m.last == nil {
		m.last = map[string]reading{}
	}
	split := Split{Cards: map[string]Use{}, Claims: map[string]float64{}, Users: map[string]float64{}}
	for i := range view.GPUs {
		card := &view.GPUs[i]
		if card.Slice.Known || card.Error != "" || !card.Energy.Known && !card.Power.Known {
			continue
		}
		now := reading{readAt(card.Reading, view.Time), card.Energy, card.Power, weigh(card, view.GPUs)}
		before, seen := m.last[card.UUID]
		if seen {
			joules := drawn(before, now)
			late := lateShare(before, now)
			split.charge(card.UUID, before.weights, joules*(1-late))
			split.charge(card.UUID, now.weights, joules*late)
		}
		m.last[card.UUID] = now
	}
	return split
}

// lateShare is the part of the energy between two readings that goes to those who worked at the second.
// Who worked is known only at the two ends, and the end that drew more power answers for more.
func lateShare(before, now reading) float64 {
	sum := before.power.Value + now.power.Value
	if !before.power.Known || !now.power.Known || sum <= 0 {
		return 0.5
	}
	return now.power.Value / sum
}

func readAt(r monitor.Reading, otherwise time.Time) time.Time {
	if r.ReadAt.IsZero() {
		return otherwise
	}
	return r.ReadAt
}

func drawn(before, now reading) float64 {
	elapsed := max(now.at.Sub(before.at), 0)
	rise := now.counter.Value - before.counter.Value
	if before.counter.Known && now.counter.Known && rise >= 0 && rise <= impossibleWatts*(elapsed+time.Second).Seconds() {
		return rise
	}
	if elapsed > longestPowerGap {
		return 0
	}
	first := before.power.Or(now.power.Value)
	second := now.power.Or(before.power.Value)
	return (first + second) / 2 * elapsed.Seconds()
}

func (s Split) charge(uuid string, w weights, joules float64) {
	use := s.Cards[uuid]
	total := w.total()
	if total == 0 {
		use.Idle += joules
	}
	for consumer, weight := range w {
		var share float64
		if weight > 0 {
			share = joules * weight / total
			s.Users[consumer.User] += share
		}
		if consumer.Claim == outsiders {
			use.Outsiders += share
			continue
		}
		use.Claims += share
		s.Claims[consumer.Claim] += share
	}
	s.Cards[uuid] = use
}
