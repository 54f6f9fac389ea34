package admit

import (
	"slices"
	"time"

	"cotenant/scheduler"
)

// An Outlook is the machine as the planner sees it, with the running jobs set apart so that a forecast can end them one by one.
// It shares nothing that its gate will change.
type Outlook struct {
	// State has one node, without tenants or claims, and no waiting job.
	State     scheduler.State
	Occupants []Occupant
}

// An Occupant is any user's running job.
type Occupant struct {
	Job      int // 0 unless it is this queue's
	Since    time.Time
	Deadline time.Time
	Tenant   scheduler.Tenant
	Claims   map[int]scheduler.Claim // by the index of the GPU in the node
	// ShelteredUntil is set while its Tenant is Sheltered.
	ShelteredUntil time.Time
}

// Outlook is as of the last snapshot and the last plan.
func (g *Gate) Outlook() Outlook {
	state := g.state("")
	state.Rivals = g.rivals()
	state.Drain = g.drain
	state.Served = g.served
	state.History = slices.Clone(g.demand)
	node := &state.Nodes[0]
	occupants := g.occupants(node)
	node.Tenants = nil
	for i := range node.GPUs {
		gpu := &node.GPUs[i]
		gpu.Claims = nil
		gpu.Free = gpu.Usable // the claims and the outsiders account for all that is in use
		gpu.Outsiders = slices.DeleteFunc(gpu.Outsiders, isOnItsWayOut)
	}
	return Outlook{State: state, Occupants: occupants}
}

func isOnItsWayOut(o scheduler.Outsider) bool {
	return o.Name == endingJob || !o.Present && o.Now == 0
}

// occupants takes a node that has just been made, whose tenants and claims are in the order of their sources.
func (o *Observer) occupants(node *scheduler.Node) []Occupant {
	var occupants []Occupant
	byClaim := map[string]Occupant{}
	for _, claim := range o.book.claims {
		if !claim.current() {
			continue
		}
		occupant := Occupant{
			Job:      o.jobID(claim.Owner, claim.Queue, claim.Job).Or(0),
			Since:    claim.Since,
			Deadline: claim.Deadline,
			Tenant:   node.Tenants[len(occupants)],
			Claims:   map[int]scheduler.Claim{},
		}
		if occupant.Tenant.Sheltered {
			occupant.ShelteredUntil = claim.Since.Add(claim.Preemptible.Shelter)
		}
		occupants = append(occupants, occupant)
		byClaim[claim.ID] = occupant
	}
	for i, gpu := range o.devices() {
		for k, share := range o.watchOf(gpu).account.claims {
			if occupant, runs := byClaim[share.claim.ID]; runs {
				occupant.Claims[i] = node.GPUs[i].Claims[k]
			}
		}
	}
	return occupants
}
