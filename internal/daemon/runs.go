package daemon

import (
	"log"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/failure"
	"cotenant/internal/job/joblog"
	"cotenant/internal/runner/supervisor"
)

// A run is the attempt of a running job, with what has been measured since it was last saved.
type run struct {
	supervisor.Run
	claimID string
	started time.Time
	// probe is set while it is the first of its kind, and others wait to learn from it.
	probe bool

	usage      admit.Usage
	lastUse    config.Bytes
	energy     config.Maybe[float64]
	neighbours admit.Neighbours
	taught     config.Bytes // the peak that its kind's lesson has from it

	// cluster is set for a run under Slurm, and standing then says how it stands there.
	cluster, standing string

	// cancelled is set when that could not be recorded.
	cancelled bool
	// ending is set from its end until that is on disk.
	ending *queue.Ending
}

func runOf(j *job.Job, attempt int) supervisor.Run {
	return supervisor.Run{Job: j.ID, Attempt: attempt, Token: j.Attempts[attempt-1].Token, Boot: j.Attempts[attempt-1].Boot}
}

// adopt takes up the jobs that were running under the last daemon.
func (d *daemon) adopt() {
	jobs := d.adoptClusterJobs(slices.DeleteFunc(d.queue.Unfinished(), func(j *job.Job) bool { return j.State != job.Running }))
	runs := make([]supervisor.Run, len(jobs))
	for i, j := range jobs {
		runs[i] = runOf(j, len(j.Attempts))
	}
	supervisor.Adopt(d.Paths, runs)
	for i, j := range jobs {
		last := j.Last()
		r := &run{
			Run: runs[i], claimID: last.ClaimID, started: last.StartedAt, probe: last.Memory == 0 && d.isFirstOfKind(j),
			usage: admit.Usage{Peak: last.Peak, Util: last.Util}, energy: last.Energy,
		}
		d.runs[j.ID] = r
		if j.Stop != "" {
			d.stop(j)
		}
		d.busy.Go(func() { d.await(r, j) })
	}
}

func (d *daemon) stop(j *job.Job) {
	if cluster := j.Last().Cluster; cluster != "" {
		d.fleet.Stop(cluster, runOf(j, len(j.Attempts)))
	} else if err := supervisor.Stop(d.Paths, runOf(j, len(j.Attempts))); err != nil {
		log.Printf("stop job %d: %v", j.ID, err)
	}
}

// await runs off the loop, and reads only the run's Run.
func (d *daemon) await(r *run, j *job.Job) {
	exit, err := supervisor.Wait(d.ctx, d.Paths, r.Run)
	for ; err != nil; exit, err = supervisor.Wait(d.ctx, d.Paths, r.Run) {
		select {
		case <-d.ctx.Done():
			return
		case <-time.After(time.Second):
			log.Printf("wait for job %d: %v", r.Job, err)
		}
	}
	d.finish(r, j, exit)
}

// finish gathers, off the loop, what an ended run has left.
func (d *daemon) finish(r *run, j *job.Job, exit supervisor.Exit) {
	ending := queue.Ending{Exit: exit}
	if exit.Kind == supervisor.Finished && exit.Code.Value != 0 {
		lines, _ := joblog.Tail(r.Log(d.Paths), failure.Lines) // without its log, it has failed all the same
		if r.cluster == "" {                                   // elsewhere, nothing is known of whose memory it was
			ending.OOM.Value, ending.OOM.Known = failure.OutOfMemory(lines)
		}
		if telling := failure.Telling(lines, 1); len(telling) > 0 {
			ending.LastWords = text.Shorten(telling[0], longestLine)
		}
	}
	if j.Snapshot != "" {
		notes, err := d.snapshots.Leave(j.ID)
		if ending.Notes = append(ending.Notes, notes...); err != nil {
			ending.Notes = append(ending.Notes, "its outputs are still in its snapshot: "+err.Error())
		}
	}
	d.post(func() { d.ended(r, ending) })
}

func (d *daemon) ended(r *run, ending queue.Ending) {
	r.ending = &ending
	d.replan()
}
