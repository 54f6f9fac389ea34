package admit

import (
	"slices"
	"time"

	"cotenant/internal/admit/ledger"
	"cotenant/monitor"
)

// readingLag is how long a reading can go on showing a job that has ended: the reading may be older
// than the ledger, and the driver frees memory and averages utilisation with some delay.
const readingLag = 2 * time.Second

// A knownClaim is in the ledger, or left it less than readingLag ago.
type knownClaim struct {
	ledger.Claim
	departed time.Time // zero while it is in the ledger
	// leftFor names a GPU outside the claim on which its processes have computed.
	leftFor string
}

func (c *knownClaim) current() bool      { return c.departed.IsZero() }
func (c *knownClaim) on(gpu string) bool { return slices.Contains(c.GPUs, gpu) }

// claimBook tells which claim a process runs under.
type claimBook struct {
	claims []*knownClaim // those in the ledger first, oldest first
	byPID  map[int][]*knownClaim
	byID   map[string]*knownClaim
}

func (b *claimBook) update(claims []ledger.Claim, now time.Time) {
	previous := b.claims
	b.claims = make([]*knownClaim, 0, len(claims))
	inLedger := make(map[string]bool, len(claims))
	for _, claim := range claims {
		inLedger[claim.ID] = true
		known := &knownClaim{Claim: claim}
		if before := b.byID[claim.ID]; before != nil {
			known.leftFor = before.leftFor
		}
		b.claims = append(b.claims, known)
	}
	for _, claim := range previous {
		if inLedger[claim.ID] || !claim.Committed {
			continue
		}
		if claim.current() {
			claim.departed = now
		}
		if now.Sub(claim.departed) < readingLag {
			b.claims = append(b.claims, claim)
		}
	}
	b.byPID = make(map[int][]*knownClaim, len(b.claims))
	b.byID = make(map[string]*knownClaim, len(b.claims))
	for _, claim := range b.claims {
		b.byID[claim.ID] = claim
		if claim.PID > 1 {
			b.byPID[claim.PID] = append(b.byPID[claim.PID], claim)
		}
	}
}

// noteStrays marks the claims whose processes compute on a GPU that is not theirs. Graphics libraries pick their own.
func noteStrays(gpu monitor.GPU, owners map[int]*knownClaim) {
	for _, process := range gpu.Processes {
		claim := owners[process.PID]
		if claim != nil && !claim.on(gpu.UUID) && !process.Graphics {
			claim.leftFor = "GPU " + gpu.Label()
		}
	}
}

// ownerOf gives the claim that a process runs under, or nil. before is its claim in the last reading, or nil.
func (b *claimBook) ownerOf(process monitor.Process, gpu string, before *knownClaim) *knownClaim {
	claim := b.match(process, gpu)
	if before == nil {
		return claim
	}
	before = b.byID[before.ID]
	// A container's entry leaves the ledger before its claim does, and before the readings that show it.
	if !process.Visible || (claim == nil && process.ContainerID != "") {
		return before
	}
	// A supervisor can go on to another job while a reading still shows its last one.
	if before != nil && !before.current() && claim != nil && claim.Job != before.Job {
		return before
	}
	return claim
}

// match prefers the nearest claim above the process that is on this GPU, then one that just was, then one on another GPU.
// A claim counts only for its owner's processes, so nobody can pass off another's memory as their own.
func (b *claimBook) match(process monitor.Process, gpu string) (best *knownClaim) {
	uid, known := process.UID.Get()
	if !known {
		return nil
	}
	rank := func(c *knownClaim) int {
		switch {
		case c == nil || c.UID != uid:
			return 0
		case c.on(gpu) && c.current():
			return 3
		case c.on(gpu):
			return 2
		case c.current():
			return 1
		}
		return 0
	}
	consider := func(pid int) {
		for _, claim := range b.byPID[pid] {
			if rank(claim) > rank(best) {
				best = claim
			}
		}
	}
	consider(process.PID)
	for _, ancestor := range process.Ancestors {
		consider(ancestor.PID)
	}
	if best == nil {
		return b.matchContainer(process)
	}
	return best
}
