package admit

import (
	"errors"
	"time"
)

var errClaimMissing = errors.New("waits for a claim that was deleted from the ledger to be put back")

// A missingClaim is one whose holder lives, but whose file is not in the ledger.
type missingClaim struct{ since, lastMissed time.Time }

// holdsUp reports whether starts are to wait for it. The wait is bounded, because its holder may be suspended.
func (m *missingClaim) holdsUp(missed bool, now time.Time) bool {
	const longestWait = 5 * time.Second
	if !missed {
		*m = missingClaim{}
		return false
	}
	if now.Sub(m.lastMissed) > longestWait {
		m.since = now
	}
	m.lastMissed = now
	return now.Sub(m.since) < longestWait
}
