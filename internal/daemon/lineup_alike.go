package daemon

import (
	"fmt"

	"cotenant/internal/daemon/queue"
)

// Of lanes that differ only in their kind, the planner sees this many, and then only those that could fit where these do not.
const plannedAlike = 64

// A likeness is the same for lanes whose needs can be compared.
type likeness struct {
	asks                  queue.Asks
	claimKnown, utilKnown bool
}

func (n laneNeed) likeness() likeness {
	return likeness{asks: n.asks, claimKnown: n.claim > 0, utilKnown: n.util.Known}
}

// A plannedLane has jobs in the line-up, of which firstJob is the first.
type plannedLane struct {
	lane     *queue.Lane
	need     laneNeed
	firstJob int
}

// notePlanned is for a lane that has just added some jobs to the line-up.
func (c *chooser) notePlanned(lane *queue.Lane, need laneNeed, jobs int) {
	first := c.ready[len(c.ready)-jobs]
	like := need.likeness()
	c.alike[like] = append(c.alike[like], plannedLane{lane: lane, need: need, firstJob: first.ID})
}

// leaveOut reports whether a lane needs no planning, and notes why it waits. It has no room while an earlier one
// that needs no more has none, and if that one starts, another plan follows at once.
func (c *chooser) leaveOut(lane *queue.Lane, need laneNeed) bool {
	planned := c.alike[need.likeness()]
	if len(planned) < plannedAlike {
		return false
	}
	for i := range planned {
		earlier := &planned[i]
		if earlier.need.claim > need.claim || earlier.need.util.Value > need.util.Value {
			continue
		}
		if earlier.need == need {
			c.behind[lane] = earlier.lane
		} else {
			// The other's reason would have the wrong numbers.
			c.limited[lane] = behindSmaller{job: earlier.firstJob}
		}
		return true
	}
	return false
}

type behindSmaller struct{ job int }

func (r behindSmaller) String() string {
	return fmt.Sprintf("waits behind job %d, which needs less and has no room yet", r.job)
}
