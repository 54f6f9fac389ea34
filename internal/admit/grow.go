package admit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/growth"
	"cotenant/internal/admit/ledger"
	"cotenant/scheduler"
)

// A GrowthRequest is a capped job's call for a larger claim.
type GrowthRequest struct {
	Need    config.Bytes
	Borrows bool
	// Trials and Movable are the later jobs that the caller can stop, the youngest first. Preemptible jobs go between the two.
	Trials, Movable []growth.Leaver
}

// A Growth is how a call stands.
type Growth struct {
	Verdict growth.Verdict
	// Claim is 0 for whole GPUs.
	Claim config.Bytes
	// Stops are the IDs of the claims that it waits for, until some time at the latest.
	Stops []string
	Until time.Time
}

// ErrUndecided means that a call for growth must be looked at again, with a newer snapshot.
var ErrUndecided = errors.New("the room cannot be told now")

// Grow answers a call as of the last snapshot. It is repeated, with newer ones, for as long as its verdict is to wait.
// The wait is kept in the claim, so it holds the room against everyone, and a new daemon takes it up.
func (g *Gate) Grow(claimID string, request GrowthRequest) (Growth, error) {
	now := time.Now()
	before, decision, err := g.decideGrowth(claimID, request, now)
	if err != nil {
		return Growth{}, err
	}
	// While the others leave, their memory shows as nobody's. That is no reason to stop more of them, or to give up.
	awaited := before.Growth
	if awaited != nil && decision.Verdict != growth.Grant && request.Need <= awaited.Need {
		if now.Before(awaited.Until) {
			return Growth{Verdict: growth.Wait, Claim: before.Kept(), Stops: awaited.Stops, Until: awaited.Until}, nil
		}
		decision.Verdict = growth.Refuse
	}
	if decision.Verdict == growth.Refuse {
		return Growth{Verdict: growth.Refuse}, nil
	}
	grown := Growth{Verdict: decision.Verdict, Claim: decision.Claim, Stops: decision.Stops, Until: now.Add(decision.Within)}
	if err := g.replace(withGrowth(before, request.Need, grown)); err != nil {
		return Growth{}, fmt.Errorf("its claim cannot be changed: %w", err)
	}
	// As in Amend, it is written first and checked afterwards.
	_, again, err := g.decideGrowth(claimID, request, now)
	if err != nil || again.Verdict != decision.Verdict || again.Claim != decision.Claim {
		_ = g.replace(before) // a claim that stays too large harms nobody
		return Growth{}, ErrUndecided
	}
	return grown, nil
}

func (g *Gate) decideGrowth(claimID string, request GrowthRequest, now time.Time) (ledger.Claim, growth.Decision, error) {
	g.readLedger()
	if g.ledgerErr != nil {
		return ledger.Claim{}, growth.Decision{}, g.ledgerErr
	}
	claim := g.book.byID[claimID]
	if claim == nil || !claim.current() || claim.PID == 0 {
		return ledger.Claim{}, growth.Decision{}, ErrUndecided
	}
	call := growth.Call{Need: request.Need, Borrows: request.Borrows, GPUs: g.gpusWithout(claim)}
	if len(call.GPUs) < len(claim.GPUs) {
		return ledger.Claim{}, growth.Decision{}, ErrUndecided
	}
	call.Leavers = slices.Concat(request.Trials, g.preemptibleFor(claim, now), request.Movable)
	return claim.Claim, growth.Decide(call, g.settings.Admission), nil
}

// gpusWithout gives those of a claim's GPUs that can be read.
func (o *Observer) gpusWithout(claim *knownClaim) (gpus []growth.GPU) {
	for _, gpu := range o.devices() {
		if !claim.on(gpu.UUID) || o.unavailable(gpu) != "" {
			continue
		}
		w := o.watchOf(gpu)
		others := o.plannerGPU(gpu, claim.ID)
		others.Free += w.useOf(claim.ID) + w.account.leaving
		others.Outsiders = slices.DeleteFunc(others.Outsiders, func(outsider scheduler.Outsider) bool { return outsider.Name == endingJob })
		gpus = append(gpus, growth.GPU{GPU: others, Size: o.besideDesktop(gpu), Ending: w.account.leaving})
	}
	return gpus
}

// preemptibleFor lists the jobs, of any user, that make way for a claim, the youngest first.
func (o *Observer) preemptibleFor(claim *knownClaim, now time.Time) (leavers []growth.Leaver) {
	if claim.Preemptible != nil {
		return nil
	}
	for _, other := range slices.Backward(o.book.claims) {
		makesWay := other.current() && other.Preemptible != nil && !other.Sheltered(now) && other.ID != o.Enclosing
		if makesWay && slices.ContainsFunc(claim.GPUs, other.on) {
			leavers = append(leavers, growth.Leaver{ClaimID: other.ID, Grace: other.Preemptible.Grace})
		}
	}
	return leavers
}

func withGrowth(claim ledger.Claim, need config.Bytes, grown Growth) ledger.Claim {
	claim = withoutGrowth(claim)
	if grown.Verdict == growth.Wait {
		claim.Growth = &ledger.Growth{Need: need, Stops: grown.Stops, Until: grown.Until, MemoryBefore: claim.Memory, LentBefore: claim.Lent}
	}
	if grown.Claim == 0 {
		claim.Whole = true
		claim.Memory = 0
		claim.Lent = 0
		return claim
	}
	claim.Memory = max(claim.Memory, grown.Claim)
	claim.Lent = claim.Memory - grown.Claim
	return claim
}

func withoutGrowth(claim ledger.Claim) ledger.Claim {
	if claim.Growth != nil {
		claim.Whole = false
		claim.Memory = claim.Growth.MemoryBefore
		claim.Lent = claim.Growth.LentBefore
		claim.Growth = nil
	}
	return claim
}

// EndGrowth gives back the room that a claim waits for, if it does.
func (g *Gate) EndGrowth(claimID string) {
	claim := g.book.byID[claimID]
	if claim != nil && claim.current() && claim.Growth != nil {
		_ = g.replace(withoutGrowth(claim.Claim)) // tried again with the next snapshot
	}
}

// A Holding is what a claim has in the ledger.
type Holding struct {
	// Memory is 0 for whole GPUs. It leaves out what is Lent, and the room that is only Awaited.
	Memory, Lent config.Bytes
	// Awaited is the claim that others are making way for, or 0.
	Awaited config.Bytes
}

// Holding reports on a claim as the ledger was last read.
func (o *Observer) Holding(claimID string) (Holding, bool) {
	claim := o.book.byID[claimID]
	if claim == nil || !claim.current() {
		return Holding{}, false
	}
	firm := withoutGrowth(claim.Claim)
	holding := Holding{Memory: firm.Kept(), Lent: firm.Lent}
	if claim.Growth != nil {
		holding.Awaited = max(claim.Kept(), claim.Growth.Need)
	}
	return holding, true
}
