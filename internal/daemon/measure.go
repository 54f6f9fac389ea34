package daemon

import (
	"time"

	"cotenant/config"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/insight/energy"
	"cotenant/internal/job"
)

// measure takes in the snapshot just observed.
func (a *attempts) measure(split energy.Split) {
	for id, running := range a.byJob {
		tracker := &running.tracker
		if len(tracker.UUIDs) == 0 {
			continue
		}
		if joules, drew := split.Claims[tracker.ClaimID]; drew {
			running.energy = config.Known(running.energy.Value + joules)
		}
		tracker.Observe(a.meter)
		j := a.queue.Live(id)
		if running.ending == nil && queue.Learns(&j.Spec) {
			a.learnEarly(running, j)
		}
	}
}

// learnEarly lets like jobs be packed as soon as one has settled, and raises their claims when it then grows.
func (a *attempts) learnEarly(running *attempt, j *job.Job) {
	seen, isNews := running.tracker.NewObservation()
	if !isNews {
		return
	}
	seen.JobID = j.ID
	a.estimates.record(j.Kind, seen)
}

// nextSample is when a young job of unknown size is to be measured again, or zero.
func (a *attempts) nextSample(now time.Time) time.Time {
	for _, running := range a.byJob {
		if running.tracker.First && now.Sub(running.tracker.Started) < probeFor {
			return now.Add(probeEvery)
		}
	}
	return time.Time{}
}

// withUsage puts the measurements into the job's record, which must be a copy.
func (running *attempt) withUsage(j *job.Job) *job.Job {
	last := j.Last()
	last.Peak = running.tracker.Usage.Peak
	last.Util = running.tracker.Usage.Util
	last.Energy = running.energy
	last.Cap = running.tracker.Cap.Record
	return j
}

func (a *attempts) saveUsage() {
	tx := a.queue.Begin(a.now())
	for id, running := range a.byJob {
		j := a.queue.Live(id)
		last := j.Last()
		if last.Peak != running.tracker.Usage.Peak || last.Energy != running.energy || last.Cap != running.tracker.Cap.Record {
			running.withUsage(tx.Edit(j))
		}
	}
	a.writer.commit(tx)
}

// answerOverruns stops, or makes a note of, each job that has begun to take a neighbour's memory.
func (a *attempts) answerOverruns(answer config.Overrun) {
	tx := a.queue.Begin(a.now())
	for id, running := range a.byJob {
		j := a.queue.Live(id)
		overrun, overruns := running.tracker.Overrun.Get()
		if !overruns || running.ending != nil || j.Stop != "" || j.Reason != "" {
			continue
		}
		j = running.withUsage(tx.Edit(j))
		j.Reason = overrun.String()
		if answer == config.Requeue {
			j.Stop = job.StopOverrun
		} else {
			j.Note(j.Reason)
		}
	}
	a.writer.commit(tx)
}
