package scheduler

import (
	"slices"

	"cotenant/config"
)

// A gpu is a GPU as it will be once the starts planned so far have happened.
type gpu struct {
	*GPU
	claims []Claim
	// size is what it offers when it is empty.
	size, room config.Bytes
	// borrowable is the further room for a job that borrows.
	borrowable config.Bytes
	// load is the utilisation that is spoken for; busy is what was measured, plus that of jobs still starting.
	load, busy float64
	whole      bool // a claim keeps it to itself
	own        bool // this queue has a claim on it
	unmeasured bool // a claim's numbers are still a guess
	// heldOutside and busyOutside are set when outsiders pass the idle thresholds.
	heldOutside, busyOutside bool
	attached                 bool // an outsider has a context on it
	drained                  bool
	// opened is set when it is idle but for a rival's candidate, which may never come.
	opened bool
}

// free is the share of the GPU that has room.
func (g *gpu) free() float64 {
	if g.room == 0 || g.Exclusive && len(g.claims) > 0 {
		return 0
	}
	return min(1, float64(g.room)/float64(g.size))
}

func viewGPU(from *GPU, claims []Claim, rules *config.Admission) gpu {
	g := gpu{GPU: from, claims: slices.Clip(claims), size: max(0, from.Usable-rules.Headroom)}
	g.room = room(from, claims, rules.Headroom, false)
	if !from.Unified && slices.ContainsFunc(claims, func(c Claim) bool { return c.Lent > 0 }) {
		g.borrowable = room(from, claims, rules.Headroom, true) - g.room
	}
	g.load = from.Uncredited
	var outside config.Bytes
	for _, o := range from.Outsiders {
		outside += o.peak()
		g.load += o.Util
		g.attached = g.attached || o.Present
	}
	g.heldOutside = outside-from.Desktop() > rules.IdleMemory
	g.busyOutside = g.load > rules.IdleUtil
	if !g.heldOutside {
		// Two jobs of 50% must fit beside a desktop.
		g.size = max(0, g.size-outside)
	}
	g.busy = from.Util.Value
	for i := range claims {
		c := &claims[i]
		g.load += c.Util
		g.whole = g.whole || c.Whole
		g.own = g.own || c.Own
		g.unmeasured = g.unmeasured || c.Unmeasured
		if c.Use == 0 {
			g.busy += c.Util
		}
	}
	if !from.Util.Known {
		g.busy = g.load
	}
	return g
}

// without is the GPU as it will be when all its claims but those kept have ended.
func (g *gpu) without(kept []Claim, rules *config.Admission) gpu {
	if len(g.Claims) == 0 {
		return viewGPU(g.GPU, kept, rules)
	}
	then := *g.GPU
	then.Free = then.Usable
	then.Util = config.Maybe[float64]{}
	then.Occupancy = config.Maybe[float64]{}
	// The heat is the running jobs' own.
	then.Temperature = config.Maybe[float64]{}
	return viewGPU(&then, kept, rules)
}

func (g *gpu) idle() bool { return len(g.claims) == 0 && !g.heldOutside && !g.busyOutside }

// claimFor is the memory that a job would claim here, which is zero if it wants the whole GPU.
func (g *gpu) claimFor(need *Need) config.Bytes {
	if need.triedOn(g) {
		return g.roomOf(need)
	}
	if need.Memory.Percent > 0 {
		return max(1, config.Bytes(float64(g.size)*need.Memory.Percent/100+epsilon))
	}
	return need.Memory.Bytes
}

// roomOf includes what is lent, for a job that borrows.
func (g *gpu) roomOf(need *Need) config.Bytes {
	if need.Borrows {
		return g.room + g.borrowable
	}
	return g.room
}

func (need *Need) shares() bool { return need.Memory.Bytes > 0 || need.Memory.Percent > 0 }

// add records a start.
func (g *gpu) add(claim Claim) {
	g.opened = !claim.Own && (g.opened || g.idle())
	g.claims = append(g.claims, claim)
	borrowed := min(g.borrowable, max(0, claim.Memory-g.room))
	g.borrowable -= borrowed
	g.room -= claim.Memory - borrowed
	g.load += claim.Util
	g.busy += claim.Util
	g.own = g.own || claim.Own
	g.unmeasured = g.unmeasured || claim.Unmeasured
	if claim.Whole {
		g.whole = true
		g.room = 0
		g.borrowable = 0
	}
}
