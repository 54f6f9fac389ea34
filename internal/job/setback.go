package job

import (
	"slices"
	"time"

	"cotenant/config"
)

// A Setback is a want of room that ended an attempt.
type Setback string

// The setbacks. The first three are for another job's sake, and are no failure.
const (
	TrialUndone Setback = "trial_undone"
	MadeWay     Setback = "made_way"
	Preempted   Setback = "preempted"
	Overran     Setback = "overran"
	OutOfMemory Setback = "out_of_memory"
)

// ForAnother reports whether the attempt was ended for another job's sake.
func (s Setback) ForAnother() bool { return s == TrialUndone || s == MadeWay || s == Preempted }

// Restartable reports whether the job may be stopped on a guess and run again: not if it takes care over its end, or must run only once.
func (s *Spec) Restartable() bool { return !s.Grace.Known && s.Retries != config.Known(0) }

// GaveWay counts the attempts that were ended for an earlier job's sake, and gives the most that one of them needed.
func (j *Job) GaveWay() (times int, needed config.Bytes) {
	for i := range j.Attempts {
		attempt := &j.Attempts[i]
		if attempt.Setback == TrialUndone || attempt.Setback == MadeWay {
			times++
			needed = max(needed, attempt.Peak.Value, attempt.Needed)
		}
	}
	return times, needed
}

// A job that is preempted so many times in a row, each time within usefulRun of its start, is owed some time to work.
const (
	stopsBeforeShelter = 3
	firstShelter       = time.Minute
	usefulRun          = 10 * time.Minute
	// LongestShelter bounds Shelter.
	LongestShelter = usefulRun
)

// Shelter is how long the job's next attempt makes way for no waiter. It doubles until an attempt has had a useful run.
func (j *Job) Shelter() time.Duration {
	early := 0
	for _, attempt := range slices.Backward(j.Attempts) {
		if attempt.Setback != Preempted || attempt.EndedAt.Sub(attempt.StartedAt) >= usefulRun {
			break
		}
		early++
	}
	if early < stopsBeforeShelter {
		return 0
	}
	const mostDoublings = 4
	return min(firstShelter<<min(early-stopsBeforeShelter, mostDoublings), LongestShelter)
}

// WithDefaultMemory gives a job for this machine's GPUs the queue's default, unless it has a --mem of its own.
func (s Spec) WithDefaultMemory(memory config.Memory) Spec {
	if s.MemoryUnset && s.Memory.Whole() && s.GPUs > 0 && s.Cluster == "" {
		s.Memory = memory
	}
	s.MemoryUnset = false
	return s
}
