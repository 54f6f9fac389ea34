package admit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/preempt"
	"cotenant/scheduler"
)

// newcomerFor is how long a compute program that has arrived on a GPU keeps preemptible jobs off it, whatever its size.
const newcomerFor = time.Minute

func (o *outsider) computes() bool { return o.present && !o.graphics }

// WhyMakeWay says why a preemptible claim must be given up, as of the last snapshot observed. Otherwise it is empty.
func (o *Observer) WhyMakeWay(claimID string) string {
	claim := o.book.byID[claimID]
	if claim == nil || claim.Preemptible == nil {
		return ""
	}
	for _, uuid := range claim.GPUs {
		arrival := o.arrivalBeside(claim, uuid)
		if arrival != nil {
			return fmt.Sprintf("%s (%s) arrived on its GPU", arrival.name, arrival.user)
		}
	}
	now := time.Now()
	why := preempt.Why(&claim.Claim, o.queues, o.bookings.judged, now)
	for _, other := range o.book.claims {
		if other.current() {
			why = cmp.Or(why, preempt.WhyFor(&other.Claim, &claim.Claim, now))
		}
	}
	return why
}

// arrivalBeside gives a compute program that came to a GPU after a claim, or nil.
func (o *Observer) arrivalBeside(claim *knownClaim, uuid string) *outsider {
	w := o.watches[uuid]
	// A job with no process of its own there may be the outsider itself, as under `docker exec`.
	if w == nil || !slices.ContainsFunc(w.account.claims, func(s share) bool { return s.claim.ID == claim.ID && s.matched }) {
		return nil
	}
	for _, process := range w.account.outside {
		outsider := w.outsiders.byPID[process.PID]
		if outsider != nil && outsider.confirmed && outsider.computes() && !slices.Contains(claim.Preemptible.Joined, process.PID) {
			return outsider
		}
	}
	return nil
}

// outsidersOn lists the PIDs of the processes without a claim on some GPUs.
func (o *Observer) outsidersOn(uuids []string) (pids []int) {
	for _, uuid := range uuids {
		for _, process := range o.watches[uuid].account.outside {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

// withTerms tells the planner how a tenant makes way, if it does.
func (o *Observer) withTerms(t scheduler.Tenant, claim *ledger.Claim) scheduler.Tenant {
	if claim.Preemptible == nil {
		return t
	}
	t.Stoppable = true
	t.ID = claim.ID
	t.User = userName(claim.UID)
	t.Name = claim.Name
	t.Since = claim.Since
	t.Grace = claim.Preemptible.Grace
	t.Sheltered = claim.Sheltered(time.Now()) || claim.ID == o.Enclosing
	return t
}

func clearingsToLedger(planned []scheduler.Clearing) (published []ledger.Clearing) {
	for _, c := range planned {
		published = append(published, ledger.Clearing{For: toLedger(c.For), Stops: c.Stops, GPUs: c.GPUs, Since: c.Since, Cleared: c.Cleared})
	}
	return published
}

func clearingsFromLedger(published []ledger.Clearing) (planned []scheduler.Clearing) {
	for _, c := range published {
		planned = append(planned, scheduler.Clearing{For: fromLedger(c.For), Stops: c.Stops, GPUs: c.GPUs, Since: c.Since, Cleared: c.Cleared})
	}
	return planned
}
