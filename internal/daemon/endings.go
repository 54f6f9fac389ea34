package daemon

import (
	"fmt"
	"maps"
	"slices"

	"cotenant/internal/base/proc"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// ended keeps an ending for the next snapshot, which may tell more of it.
func (a *attempts) ended(running *attempt, ending queue.Ending) {
	ending.Neighbours = running.tracker.Neighbours
	running.ending = &ending
	running.blameRefusal()
	a.replan()
}

// recordEndings commits the attempts that have ended. On a full disk they stay, and their runners' files with them.
func (a *attempts) recordEndings(holdAfterFailures int) {
	var ended []*attempt
	for _, running := range a.byJob {
		if running.ending != nil {
			ended = append(ended, running)
		}
	}
	if len(ended) == 0 {
		return
	}
	slices.SortFunc(ended, func(x, y *attempt) int { return x.ending.Ended.Compare(y.ending.Ended) })
	tx := a.queue.Begin(a.now())
	streaks := maps.Clone(a.streaks)
	concluded := make([]*job.Job, len(ended))
	for i, over := range ended {
		j := a.conclude(tx, over)
		concluded[i] = j
		if streaks.reaches(holdAfterFailures, j, over.ending) {
			const reason = "held because %d like jobs in a row failed at once, as job %d did (%s): mend it, then `cotenant release` them"
			tx.HoldAlike(j, fmt.Sprintf(reason, holdAfterFailures, j.ID, j.Last().Outcome))
		}
	}
	if !a.writer.commit(tx) {
		return
	}
	a.streaks = streaks
	for i, over := range ended {
		delete(a.byJob, over.id.Job)
		over.handle.Forget()
		over.tracker.Cap.Close()
		a.learnFromEnd(over, concluded[i])
	}
}

func (a *attempts) conclude(tx *queue.Tx, over *attempt) *job.Job {
	j := over.withUsage(tx.Edit(a.queue.Live(over.id.Job)))
	if over.cancelled {
		j.Stop = job.StopToCancel
	}
	ending := *over.ending
	if ending.OOM.Known {
		// Whoever caused it may have come after the last sample, or left before this one.
		before := ending.Neighbours
		ending.Neighbours = over.tracker.Neighbours
		if before.Intrusion > ending.Neighbours.Intrusion {
			ending.Neighbours.Intruder = before.Intruder
			ending.Neighbours.Intrusion = before.Intrusion
		}
		ending.Neighbours.Any = ending.Neighbours.Any || before.Any
		ending.LastUse = over.lastUse()
		ending.Largest = a.meter.Largest(j.Spec)
	}
	return tx.Conclude(j, ending)
}

func (a *attempts) learnFromEnd(over *attempt, j *job.Job) {
	succeeded := j.State == job.Succeeded
	seen, _ := over.tracker.FinalObservation(succeeded)
	seen.JobID = j.ID
	if over.ending.OOM.Known && (j.RaisedClaim > 0 || j.Last().Setback == job.TrialUndone) {
		seen.Peak = max(seen.Peak, over.lastUse()+over.ending.OOM.Value.Requested.Value)
		a.warnLikeJobs(over, seen.Peak)
	}
	if seen.Peak > 0 {
		a.estimates.record(j.Kind, seen)
	}
}

// streaks holds, for each kind, the jobs that have just failed quickly in a row.
type streaks map[string][]int

// reaches takes in an ending, and reports whether it makes a streak as long as the limit. A limit of 0 is none.
func (s streaks) reaches(limit int, j *job.Job, ending *queue.Ending) bool {
	const mostKinds = 1000
	kind := j.Kind.Failure
	// A supervisor that dies before its job starts, as when no more threads are allowed, would do so for each of them.
	diedEarly := ending.Kind == runner.Interrupted && ending.Started.Equal(ending.Ended) && j.Last().Boot == proc.Boot()
	failed := diedEarly || ending.Kind == runner.LaunchFailed || (ending.Kind == runner.Finished && ending.Code.Value != 0)
	rerunsForMemory := ending.OOM.Known && j.State == job.Queued
	switch {
	case limit == 0 || rerunsForMemory || (!failed && ending.Kind != runner.Finished):
		return false
	case !failed || ending.Ended.Sub(ending.Started) > quickFailure:
		delete(s, kind)
		return false
	case len(s) > mostKinds:
		clear(s)
	}
	if !slices.Contains(s[kind], j.ID) {
		s[kind] = append(slices.Clip(s[kind]), j.ID)
	}
	if len(s[kind]) < limit {
		return false
	}
	delete(s, kind)
	return true
}
