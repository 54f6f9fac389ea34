package forecast

import (
	"slices"

	"cotenant/internal/admit"
	"cotenant/scheduler"
)

// awaitShelter lets a preemptible job be asked to make way, once it has had the time that it is owed.
func (sim *simulation) awaitShelter(occupant *admit.Occupant) {
	if occupant.Tenant.Sheltered {
		sim.schedule(occupant.ShelteredUntil, func() { occupant.Tenant.Sheltered = false })
	}
}

// makeWay has the jobs that some clearings name leave at the end of their grace.
func (sim *simulation) makeWay(clearings []scheduler.Clearing) {
	for _, clearing := range clearings {
		for _, occupant := range sim.machine.occupants {
			id := occupant.Tenant.ID
			if slices.Contains(clearing.Stops, id) && !sim.askedToStop[id] {
				sim.askedToStop[id] = true
				sim.schedule(sim.now.Add(occupant.Tenant.Grace), func() { sim.stop(occupant) })
			}
		}
	}
}

// stop leaves the job without an end: nothing tells how much of its work it will have to do again.
func (sim *simulation) stop(occupant *admit.Occupant) {
	if !slices.Contains(sim.machine.occupants, occupant) {
		return // it ended within its grace
	}
	sim.machine.leave(occupant)
	ofSweep := sim.sweepsOfStoppable[occupant]
	if ofSweep != nil {
		ofSweep.running--
		delete(sim.ends, occupant.Job)
	}
}
