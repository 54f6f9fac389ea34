package daemon

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/runner/slurm"
	"cotenant/internal/runner/supervisor"
)

// recordEndings commits the runs that have ended. On a full disk they stay, and their exit files with them.
func (d *daemon) recordEndings() {
	var ended []*run
	for _, r := range d.runs {
		if r.ending != nil {
			ended = append(ended, r)
		}
	}
	if len(ended) == 0 {
		return
	}
	slices.SortFunc(ended, func(a, b *run) int { return a.ending.Ended.Compare(b.ending.Ended) })
	tx, streaks := d.queue.Begin(time.Now()), maps.Clone(d.streaks)
	concluded := make([]*job.Job, len(ended))
	for i, r := range ended {
		j := r.withUsage(tx.Edit(d.queue.Live(r.Job)))
		if r.cancelled {
			j.Stop = job.StopToCancel
		}
		concluded[i] = tx.Conclude(j, d.completeEnding(r, j))
		if failed := streaks.note(j, r.ending, d.settings.Queue.HoldAfterFailures); failed > 0 {
			tx.HoldAlike(j.Kind, fmt.Sprintf("held because %d like jobs in a row failed at once, as job %d did (%s): mend it, then `cotenant release` them",
				failed, j.ID, j.Last().Outcome))
		}
	}
	if !d.commit(tx) {
		return
	}
	d.streaks = streaks
	for i, r := range ended {
		delete(d.runs, r.Job)
		if r.cluster != "" {
			slurm.Forget(d.Paths, r.Run)
			continue
		}
		supervisor.Forget(d.Paths, r.Run)
		d.learn(r, concluded[i])
	}
}

func (d *daemon) completeEnding(r *run, j *job.Job) queue.Ending {
	ending := *r.ending
	if !ending.OOM.Known {
		return ending
	}
	// Whoever caused it may have come after the last sample, or left before this one.
	before, now := r.neighbours, d.gate.Neighbours(j.Last().UUIDs, r.claimID)
	if before.Intrusion > now.Intrusion {
		now.Intruder, now.Intrusion = before.Intruder, before.Intrusion
	}
	now.Any = now.Any || before.Any
	ending.Neighbours, ending.LastUse, ending.Largest = now, r.lastUse, d.gate.Largest(j.Spec)
	return ending
}

func (d *daemon) learn(r *run, j *job.Job) {
	succeeded := j.State == job.Succeeded
	if r.ending.OOM.Known && j.RaisedClaim > 0 {
		r.usage.Peak.Value = max(r.usage.Peak.Value, r.lastUse+r.ending.OOM.Value.Requested.Value)
	}
	switch {
	case r.usage.Peak.Value > 0:
		d.teach(r, j, succeeded)
	case r.probe && succeeded:
		d.lessons.unmeasured[j.Kind.Memory] = true
	}
}

// A failure within this time says that the job never got going.
const quickFailure = 30 * time.Second

// streaks holds, for each kind, the jobs that have just failed quickly in a row.
type streaks map[string][]int

// note returns the length of a streak that has reached the limit, and otherwise 0.
func (s streaks) note(j *job.Job, ending *queue.Ending, limit int) int {
	const mostKinds = 1000
	kind := j.Kind.Failure
	// A supervisor that dies before its job starts, as when no more threads are allowed, would do so for each of them.
	diedEarly := ending.Kind == supervisor.Interrupted && ending.Started.Equal(ending.Ended) && j.Last().Boot == proc.Boot()
	failed := diedEarly || ending.Kind == supervisor.LaunchFailed || (ending.Kind == supervisor.Finished && ending.Code.Value != 0)
	rerunsForMemory := ending.OOM.Known && j.State == job.Queued
	switch {
	case limit == 0 || rerunsForMemory || (!failed && ending.Kind != supervisor.Finished):
		return 0
	case !failed || ending.Ended.Sub(ending.Started) > quickFailure:
		delete(s, kind)
		return 0
	case len(s) > mostKinds:
		clear(s)
	}
	if !slices.Contains(s[kind], j.ID) {
		s[kind] = append(slices.Clip(s[kind]), j.ID)
	}
	if len(s[kind]) < limit {
		return 0
	}
	delete(s, kind)
	return limit
}
