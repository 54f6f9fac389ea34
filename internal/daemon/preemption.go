package daemon

import "cotenant/internal/job"

// makeWay stops the preemptible jobs whose room is wanted. Their supervisors see to that too, but cannot see an outsider arrive.
func (a *attempts) makeWay() {
	for id, running := range a.byJob {
		j := a.queue.Live(id)
		if !j.Spec.Preemptible || j.Stop != "" || running.ending != nil {
			continue
		}
		why := a.meter.WhyMakeWay(running.tracker.ClaimID)
		if why != "" {
			a.stopBecause(running, job.StopPreempted, why)
		}
	}
}

func (a *attempts) stopBecause(running *attempt, cause job.Stop, why string) {
	a.amend(running, func(j *job.Job) {
		j.Stop = cause
		j.Reason = why
	})
}
