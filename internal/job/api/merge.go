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

// A HostState is one machine's part in a listing of several.
type HostState struct {
	Name string `json:"name"` // empty for this machine
	// Error is why its jobs are not in the listing.
	Error   string `json:"error"`
	Paused  bool   `json:"paused"`
	Problem string `json:"problem"`
}

// MarkAsOf takes a listing as another machine's daemon gave it, and says whose each entry is.
func (l *Listing) MarkAsOf(host string, now time.Time) {
	l.useLocalTime(now)
	for i := range l.Jobs {
		l.Jobs[i].Host = host
	}
	for i := range l.Sweeps {
		l.Sweeps[i].Host = host
	}
	for i := range l.Runs {
		l.Runs[i].Host = host
	}
}
