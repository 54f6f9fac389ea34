package api

import (
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

// AddCounts takes in the counts and the expected end of another queue. The end is unknown if that of either is.
func (l *Listing) AddCounts(other Listing) {
	switch {
	case !other.hasWork():
	case !l.hasWork():
		l.ExpectedEnd = other.ExpectedEnd
	case !l.ExpectedEnd.Known || !other.ExpectedEnd.Known:
		l.ExpectedEnd = config.Maybe[time.Time]{}
	case other.ExpectedEnd.Value.After(l.ExpectedEnd.Value):
		l.ExpectedEnd = other.ExpectedEnd
	}
	for state, count := range other.Counts {
		l.Counts[state] += count
	}
}

func (l *Listing) hasWork() bool { return l.Counts[job.Running]+l.Counts[job.Queued] > 0 }
