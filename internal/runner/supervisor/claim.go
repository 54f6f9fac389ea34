package supervisor

import (
	"time"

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
