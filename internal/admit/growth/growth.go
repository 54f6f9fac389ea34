// Package growth decides what becomes of a capped job's call for memory past its claim. It does no I/O and reads no clock.
package growth

import (
	"math"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/scheduler"
)

const (
	// WaitMargin is how long a call waits beyond the longest grace of those that make way for it.
	WaitMargin = 5 * time.Second
	// A claim grows this far past the call, where there is room, so that small allocations do not each ask.
	stepPercent = 10
	leastStep   = 256 * config.MiB
)

// A Verdict is the answer to a call.
type Verdict int

// The verdicts.
const (
	Refuse Verdict = iota
	Grant
	// Wait claims the room now, and lets the call have it once the others have left.
	Wait
)

// A GPU is one of the job's, as it would be without the job.
type GPU struct {
	scheduler.GPU
	// Size is all that a job could have of it alone.
	Size config.Bytes
	// Ending is still held by jobs that have ended. The rest counts it as free.
	Ending config.Bytes
}

// A Leaver is a job that can be made to leave.
type Leaver struct {
	ClaimID string
	Grace   time.Duration
}

// A Call asks for a claim of at least Need on each of some GPUs.
type Call struct {
	Need config.Bytes
	GPUs []GPU
	// Borrows lets it have what its queue's other claims lend.
	Borrows bool
	// Leavers are in the order in which they are to go.
	Leavers []Leaver
}

// A Decision answers a call.
type Decision struct {
	Verdict Verdict
	// Claim is 0 for whole GPUs.
	Claim config.Bytes
	// Stops are the IDs of the claims that must go, and Within the longest that the call waits for that.
	Stops  []string
	Within time.Duration
}

// Decide stops no job unless that makes enough room, and none that the room can do without.
func Decide(call Call, rules config.Admission) Decision {
	claim, fits := call.claimWithout(nil, rules, true)
	if fits {
		return Decision{Verdict: Grant, Claim: claim}
	}
	gone := slices.Clone(call.Leavers)
	claim, fits = call.claimWithout(gone, rules, false)
	if !fits {
		return Decision{Verdict: Refuse}
	}
	for i := len(gone) - 1; i >= 0; i-- {
		fewer := slices.Concat(gone[:i], gone[i+1:])
		smaller, fits := call.claimWithout(fewer, rules, false)
		if fits {
			gone = fewer
			claim = smaller
		}
	}
	decision := Decision{Verdict: Wait, Claim: claim, Within: WaitMargin}
	for _, leaver := range gone {
		decision.Stops = append(decision.Stops, leaver.ClaimID)
		decision.Within = max(decision.Within, leaver.Grace+WaitMargin)
	}
	return decision
}

// claimWithout is the claim that it could have if some jobs were gone: at once, or when those that are ending have too.
func (c Call) claimWithout(gone []Leaver, rules config.Admission, atOnce bool) (claim config.Bytes, fits bool) {
	least := config.Bytes(math.MaxInt64)
	takesWhole := true
	for _, gpu := range c.GPUs {
		then := c.without(gpu.GPU, gone)
		room := scheduler.Room(then, rules)
		if atOnce {
			room -= gpu.Ending
		}
		least = min(least, room)
		// The headroom protects neighbours. A job that has none gets what the driver would give it without a cap.
		alone := len(then.Claims) == 0 && room >= gpu.Size-rules.Headroom-rules.IdleMemory
		takesWhole = takesWhole && alone && c.Need <= gpu.Size+rules.Headroom
	}
	if c.Need > least {
		return 0, takesWhole
	}
	return min(least, c.Need+max(c.Need*stepPercent/100, leastStep)), true
}

func (c Call) without(gpu scheduler.GPU, gone []Leaver) scheduler.GPU {
	claims := gpu.Claims
	gpu.Claims = nil
	for _, claim := range claims {
		if slices.ContainsFunc(gone, func(leaver Leaver) bool { return leaver.ClaimID == claim.ID }) {
			gpu.Free += claim.Use
			continue
		}
		if c.Borrows && claim.Own {
			claim.Lent = 0
		}
		gpu.Claims = append(gpu.Claims, claim)
	}
	return gpu
}
