package daemon

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
)

const (
	// busyCores is the use of the CPU above which a job is at work, whatever its GPUs do.
	busyCores = 0.25
	// The CPU time is looked at so often within a timeout, and only while the GPUs rest.
	looksPerTimeout = 10
	longestLook     = 30 * time.Second
)

// An idleClock tells for how long a job has surely done nothing.
type idleClock struct {
	// since is zero until its CPU time has first been looked at.
	since    time.Time
	lookedAt time.Time
	cpu      time.Duration
}

// expired takes in a reading. cpuTime is costly.
func (c *idleClock) expired(activity admit.Activity, cpuTime func() time.Duration, timeout time.Duration, now time.Time) bool {
	if activity != admit.Resting || c.lookedAt.IsZero() {
		*c = idleClock{lookedAt: now}
		return false
	}
	elapsed := now.Sub(c.lookedAt)
	if elapsed < min(timeout/looksPerTimeout, longestLook) {
		return false
	}
	cpu := cpuTime()
	// It falls when a process ends that nobody in the job collects.
	busy := (cpu - c.cpu).Abs().Seconds() > busyCores*elapsed.Seconds()
	if busy || c.since.IsZero() {
		c.since = now
	}
	c.cpu = cpu
	c.lookedAt = now
	return now.Sub(c.since) >= timeout
}

// stopIdle stops the jobs that have reached their --idle-timeout.
func (a *attempts) stopIdle() {
	for id, running := range a.byJob {
		j := a.queue.Live(id)
		timeout := j.Spec.IdleTimeout
		if timeout == 0 || j.Stop != "" || running.ending != nil {
			running.idle = idleClock{}
			continue
		}
		claimID := running.tracker.ClaimID
		activity := a.meter.Activity(claimID)
		if !j.Last().Worked {
			if activity == admit.Working || a.meter.HasWorked(claimID) {
				a.amend(running, func(j *job.Job) { j.Last().Worked = true })
			}
			continue
		}
		cpuTime := func() time.Duration { return a.meter.CPUTime(claimID) }
		if running.idle.expired(activity, cpuTime, timeout, a.now()) {
			a.stopBecause(running, job.StopIdle, fmt.Sprintf("it did no GPU work for %s (--idle-timeout)", config.FormatDuration(timeout)))
		}
	}
}
