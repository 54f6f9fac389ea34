package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"cotenant/config"
)

// triedOn reports whether a job would be on trial if it started on a GPU.
func (need *Need) triedOn(g *gpu) bool { return need.Trial && !need.shares() && len(g.claims) > 0 }

// takesTrial reports whether every job on a GPU is this queue's own, has settled, and lets another be tried beside it.
// On unified memory a wrong guess would be paid for by whichever process the kernel kills.
func (g *gpu) takesTrial() bool {
	if g.Unified || g.heldOutside || g.busyOutside {
		return false
	}
	atWork := func(o Outsider) bool { return o.Present && o.User != "" && !o.Graphics }
	refuses := func(c Claim) bool { return !c.Own || !c.TakesTrial }
	return !slices.ContainsFunc(g.Outsiders, atWork) && !slices.ContainsFunc(g.claims, refuses)
}

// memoryObstacle is what keeps a job off a GPU for want of room, if anything does.
func (n *node) memoryObstacle(g *gpu, w waiter) obstacle {
	switch {
	case w.shares():
		if g.claimFor(&w.Need) > n.roomFor(g, &w.Need) {
			return lacksMemory
		}
	case w.triedOn(g) && g.takesTrial():
		if g.roomOf(&w.Need) < max(1, w.LeastMemory) {
			return lacksMemory
		}
	case w.triedOn(g) && g.unmeasured:
		return awaitsMeasuring
	case len(g.claims) > 0 || g.heldOutside || g.busyOutside && !w.Urgent:
		return notIdle
	}
	return none
}

// idleFirst orders two GPUs for a job that is placed on a guess: an idle one needs none.
func idleFirst(w waiter, a, b *gpu) int {
	if !w.UtilGuessed && !w.Trial {
		return 0
	}
	return cmp.Compare(rankIdle(a), rankIdle(b))
}

func rankIdle(g *gpu) int {
	if g.idle() {
		return 0
	}
	return 1
}

// keepsTo gives a need as it must be checked again, once a plan has given it some memory.
func (need Need) keepsTo(memory config.Bytes) Need {
	if need.Trial && !need.shares() && memory > 0 {
		need.LeastMemory = memory
		return need
	}
	need.Trial = false
	need.Memory = config.Memory{Bytes: memory}
	return need
}

type gpuBeingMeasured struct {
	label string
	by    party
}

func (r gpuBeingMeasured) String() string {
	return fmt.Sprintf("GPU %s takes no other job until %s has been measured", r.label, r.by)
}
