package scheduler

import (
	"slices"

	"cotenant/config"
)

// nearestGPU gives the GPU that the job is nearest to fitting, of those that it does not fit, and what is in the way. It may give nil.
func (n *node) nearestGPU(w waiter, barred bool) (*gpu, obstacle) {
	var nearest *gpu
	var what obstacle
	for i := range n.gpus {
		g := &n.gpus[i]
		o := n.gpuObstacle(g, w)
		if o == none && barred && g.drained {
			o = draining
		}
		if o > unsuited && (o > what || o == what && nearer(g, nearest, o)) {
			nearest = g
			what = o
		}
	}
	return nearest, what
}

func nearer(g, than *gpu, o obstacle) bool {
	switch o {
	case overloaded:
		return g.load < than.load
	case busierThanAsked:
		return g.busy < than.busy
	}
	return g.room > than.room
}

func (n *node) gpuReason(g *gpu, o obstacle, w waiter) Reason {
	switch o {
	case unavailable:
		return gpuUnavailable{g.Label, g.Unavailable}
	case booked:
		return gpuBooked{g.Label, *g.barring(w)}
	case takenWhole:
		return n.takenFrom(w)
	case inExclusiveUse:
		return gpuExclusive{g.Label, g.largest().party}
	case notIdle:
		if len(g.claims) == 0 && !g.heldOutside && g.load > 0 {
			return gpuNotIdle{label: g.Label, busiest: g.busiest(), load: g.load}
		}
		return gpuNotIdle{label: g.Label, holder: g.largest()}
	case lacksMemory:
		return gpuShortage{g.Label, n.roomFor(g, &w.Need), g.largest()}
	case awaitsMeasuring:
		c := g.claims[slices.IndexFunc(g.claims, func(c Claim) bool { return c.Unmeasured })]
		return gpuBeingMeasured{g.Label, party{c.Name, c.User}}
	case beingCleared:
		return n.keeping(g, w).reason()
	case tooHot:
		return gpuHot{label: g.Label, temperature: g.Temperature.Value, limit: n.rules.MaxTemperature}
	case overloaded:
		return gpuOverloaded{label: g.Label, busiest: g.busiest(), load: g.load, need: w.Util, limit: n.rules.MaxUtil}
	case busierThanAsked:
		return gpuBusy{label: g.Label, busiest: g.busiest(), level: min(g.busy, 100), limit: w.MaxUtil.Value}
	case tooOccupied:
		return gpuOccupied{label: g.Label, busiest: g.busiest(), level: g.Occupancy.Value, limit: n.occupancyLimit(g, &w.Need)}
	}
	return n.drain.reason()
}

// smallestHint is about what a CUDA context takes, so that no job could use a smaller claim.
const smallestHint = 256 * config.MiB

// largestThatFits gives the largest --mem with which the job would start now, and the GPU with that room, or nil.
func (n *node) largestThatFits(w waiter) (memory config.Bytes, on *gpu) {
	smaller := *w.Job
	w.Job = &smaller
	for i := range n.gpus {
		g := &n.gpus[i]
		size := roundDown(n.roomFor(g, &w.Need))
		smaller.Memory = config.Memory{Bytes: size}
		if size >= max(smallestHint, w.LeastMemory) && size > memory && n.fits(w) {
			memory = size
			on = g
		}
	}
	return memory, on
}

// largest is whoever holds most of a GPU's memory.
func (g *gpu) largest() holder {
	most := holder{others: len(g.claims) + len(g.Outsiders) - 1}
	for _, c := range g.claims {
		if size := max(c.Memory, c.Use); size >= most.size {
			most.party = party{c.Name, c.User}
			most.size = size
			most.how = inUse
			if c.Use < c.Memory {
				most.how = claimed
			}
		}
	}
	for _, o := range g.Outsiders {
		if o.peak() >= most.size {
			most.party = party{o.Name, o.User}
			most.size = o.peak()
			most.how = inUse
			if o.Now < o.peak()-o.peak()/20 {
				most.how = recentPeak
			}
		}
	}
	return most
}

func (g *gpu) busiest() party {
	var who party
	most := g.Uncredited
	if most > 0 {
		who = party{name: "credited to no process"}
	}
	for _, c := range g.claims {
		if c.Util > most {
			who = party{c.Name, c.User}
			most = c.Util
		}
	}
	for _, o := range g.Outsiders {
		if o.Util > most {
			who = party{o.Name, o.User}
			most = o.Util
		}
	}
	return who
}
