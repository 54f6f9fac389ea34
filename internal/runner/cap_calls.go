package runner

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/growth"
	"cotenant/internal/runner/memcap"
)

const (
	// AskAgainAfter is how soon a call that waits wants another snapshot, whatever the interval.
	AskAgainAfter = 50 * time.Millisecond
	// A job that asks without end gets no more answers than this from one snapshot.
	mostAnswers = 16
	// Calls go on passing for this long after one could not be decided, so that each does not wait in vain.
	restAfterLapse = time.Minute
)

// A Grower changes claims at their jobs' request. admit.Gate is one.
type Grower interface {
	Holding(claimID string) (admit.Holding, bool)
	Grow(claimID string, request admit.GrowthRequest) (admit.Growth, error)
	EndGrowth(claimID string)
}

// AnswerCalls comes after Observe. It keeps the cap's limit at the claim, and answers the calls that would pass it, which
// may change Memory. terms are asked for only then, and need no Need. It gives the IDs of the claims that must make way.
func (t *Tracker) AnswerCalls(grower Grower, terms func() admit.GrowthRequest) (stops []string) {
	c := &t.Cap
	if c.counter == nil {
		return nil
	}
	if c.reading.Problem == memcap.Unanswered && time.Since(c.undecidedAt) > restAfterLapse {
		c.counter.Resume()
	}
	c.waits = true
	for range mostAnswers {
		t.followClaim(grower)
		calls := c.counter.Pending()
		if len(calls) == 0 {
			c.waits = false
			t.endGrowth(grower)
			return nil
		}
		call := slices.MinFunc(calls, func(a, b memcap.Request) int { return cmp.Compare(a.Need, b.Need) })
		if call.Need <= limitFor(t.Memory, c.unseen) {
			continue // it has only just come, or the job has freed some
		}
		request := terms()
		request.Need = call.Need + c.unseen
		grown, err := grower.Grow(t.ClaimID, request)
		if err != nil {
			c.undecidedAt = time.Now() // if that lasts, the call passes by itself
			return nil
		}
		switch grown.Verdict {
		case growth.Grant:
			c.granted = max(c.granted, request.Need)
		case growth.Refuse:
			t.endGrowth(grower)
			c.unseenAtRefusal = c.unseen
			c.counter.Refuse(call)
		case growth.Wait:
			for _, waiting := range calls {
				c.counter.Prolong(waiting, time.Until(grown.Until))
			}
			t.followClaim(grower)
			return grown.Stops
		}
	}
	t.followClaim(grower)
	return nil
}

// followClaim goes by the ledger, which a daemon that died may have changed without recording it.
func (t *Tracker) followClaim(grower Grower) {
	holding, held := grower.Holding(t.ClaimID)
	if held {
		t.Memory = holding.Memory
		t.Cap.awaited = holding.Awaited
	}
	t.Cap.counter.SetLimit(limitFor(t.Memory, t.Cap.unseen))
}

func (t *Tracker) endGrowth(grower Grower) {
	if t.Cap.awaited > 0 {
		grower.EndGrowth(t.ClaimID)
		t.followClaim(grower)
	}
}

// ChangeClaim has change give it a new claim in the ledger. The cap's limit is never above the claim meanwhile,
// and a claim that the job has just outgrown is not made.
func (t *Tracker) ChangeClaim(claim config.Bytes, change func() bool) (changed bool) {
	c := &t.Cap
	shrinks := t.Memory == 0 || claim < t.Memory
	outgrown := false
	if c.counter != nil && shrinks {
		limit := limitFor(claim, c.unseen)
		outgrown = c.counter.SetLimit(limit) > limit
	}
	changed = !outgrown && change()
	if changed {
		t.Memory = claim
	}
	if c.counter != nil {
		c.counter.SetLimit(limitFor(t.Memory, c.unseen))
	}
	return changed
}
