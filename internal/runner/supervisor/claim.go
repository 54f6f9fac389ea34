package supervisor

import (
	"time"

	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/preempt"
	"cotenant/internal/job"
)

const preempted = job.StopPreempted

// whyMakeWay is empty unless the job is preemptible, and its room is wanted.
func (s *supervisor) whyMakeWay() string {
	if s.entry == nil {
		return ""
	}
	claim := s.entry.Claim()
	if claim.Preemptible == nil {
		return ""
	}
	if s.lookout == nil {
		s.lookout = preempt.NewLookout(s.paths)
	}
	return s.lookout.Why(&claim, time.Now())
}

// A timeLimit follows the claim's deadline. The claim outlasts any daemon, and others plan by the same figure.
type timeLimit struct {
	started time.Time
	claimed time.Duration
	reached <-chan time.Time // nil without a limit
}

// newTimeLimit is given the limit that the claim had before the launch, when it could not be amended yet.
func newTimeLimit(ordered, claimed time.Duration) *timeLimit {
	l := &timeLimit{started: time.Now(), claimed: claimed}
	l.set(ordered)
	return l
}

func (l *timeLimit) set(limit time.Duration) {
	l.reached = nil
	if limit > 0 {
		l.reached = time.After(limit - time.Since(l.started))
	}
}

// follow reports whether the claim's limit has changed. The entry may be nil.
func (l *timeLimit) follow(entry *ledger.Entry) (moved bool) {
	claimed := limitOf(entry)
	if claimed == l.claimed {
		return false
	}
	l.claimed = claimed
	l.set(claimed)
	return true
}

func limitOf(entry *ledger.Entry) time.Duration {
	if entry == nil {
		return 0
	}
	claim := entry.Claim()
	return claim.TimeLimit()
}
