package admit

import (
	"fmt"
	"time"

	"cotenant/internal/base/proc"
)

// What a start takes under `ulimit -n` and `ulimit -u`, and what is kept spare for requests, readings and the database.
const (
	filesPerStart = 5
	spareFiles    = 16
	// These are for a supervisor and a small job. What a job goes on to start cannot be known.
	threadsPerStart = 16
	spareThreads    = 16
	// startingFor is how long a job may still be taking its share.
	startingFor = 2 * time.Second
)

// checkLimits says why one more job could not be started and followed. Past a limit it would fail, and readings would be incomplete.
func (g *Gate) checkLimits(now time.Time) error {
	starts := 1
	for _, claim := range g.book.claims {
		if claim.current() && g.owns(claim.Owner, claim.Queue) && now.Sub(claim.Since).Abs() < startingFor {
			starts++
		}
	}
	const reason = "waits for %s: too few are left of the %d that `ulimit %s` allowed when cotenant was started; " +
		"raise it and start again (for the queue, with `cotenant daemon stop`)"
	if !proc.CanOpen(spareFiles + starts*filesPerStart) {
		return fmt.Errorf(reason, "open files", proc.FileLimit(), "-n")
	}
	if !proc.CanStart(spareThreads + starts*threadsPerStart) {
		return fmt.Errorf(reason, "processes and threads", proc.ThreadLimit(), "-u")
	}
	return nil
}
