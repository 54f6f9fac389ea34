package forecast

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A job of unknown length is guessed to take this long, or as long again as it has run. The figure matters only
// beside jobs of known length: among themselves, such jobs are in effect counted.
const guessedLength = time.Hour

// Prospect says when some jobs of the state would all have started. Machines are compared by it, so where Run would
// have no basis, it guesses. elsewhere is how long jobs like the first of them have taken on other machines.
func Prospect(state State, asked []*job.Job, elsewhere config.Maybe[time.Duration]) api.Prospect {
	var prospect api.Prospect
	prospect.Takes = newRunTimes(state.Samples).expected(asked[0], 0)
	if elsewhere.Known && !prospect.Takes.Known {
		state.Samples = append(slices.Clip(state.Samples), Sample{likenessOf(asked[0]), elsewhere.Value})
	}
	sim := newSimulation(state, true)
	waiting := asked
	sim.runUntil(func() bool {
		for len(waiting) > 0 && !sim.starts[waiting[0].ID].IsZero() {
			waiting = waiting[1:]
		}
		return len(waiting) == 0
	})
	if len(waiting) > 0 {
		return prospect
	}
	prospect.Wait = config.Known(sim.now.Sub(state.Now))
	prospect.Guessed = sim.guessed
	prospect.Shares = sim.machine.shares(asked[len(asked)-1].ID)
	return prospect
}

// orGuessed takes and gives the zero time for an end that is unknown.
func (sim *simulation) orGuessed(end, started time.Time) time.Time {
	if !end.IsZero() || !sim.guesses {
		return end
	}
	end = started.Add(max(guessedLength, 2*sim.now.Sub(started)))
	sim.schedule(end, func() { sim.guessed = true })
	return end
}

// shares reports whether a job of this queue has a neighbour on one of its GPUs.
func (m *machine) shares(id int) bool {
	at := slices.IndexFunc(m.occupants, func(o *admit.Occupant) bool { return o.Job == id })
	if at < 0 {
		return false
	}
	for gpu := range m.occupants[at].Claims {
		for i, other := range m.occupants {
			_, isThere := other.Claims[gpu]
			if isThere && i != at {
				return true
			}
		}
	}
	return false
}
