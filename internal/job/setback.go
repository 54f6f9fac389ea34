package job

import "cotenant/config"

// A Setback is a want of GPU memory that ended an attempt.
type Setback string

// The setbacks. The first two are for an earlier job's sake, and are no failure.
const (
	TrialUndone Setback = "trial_undone"
	MadeWay     Setback = "made_way"
	Overran     Setback = "overran"
	OutOfMemory Setback = "out_of_memory"
)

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

// WithDefaultMemory gives a job for this machine's GPUs the queue's default, unless it has a --mem of its own.
func (s Spec) WithDefaultMemory(memory config.Memory) Spec {
	if s.MemoryUnset && s.Memory.Whole() && s.GPUs > 0 && s.Cluster == "" {
		s.Memory = memory
	}
	s.MemoryUnset = false
	return s
}
