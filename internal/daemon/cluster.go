package daemon

import (
	"fmt"
	"slices"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/runner/slurm"
	"cotenant/internal/runner/supervisor"
	"cotenant/scheduler"
)

// A job for a Slurm cluster has no claim and no supervisor here. Its launch is committed first, as any other
// is, and package slurm then does all the talking, off the loop.

func forCluster(j *job.Job) bool { return j.Spec.Cluster != "" }

func (d *daemon) refuseForCluster(spec job.Spec) error {
	if err := d.fleet.Refuse(d.gate.Need(admit.Request{Spec: spec})); err != nil {
		return api.UsageErrorf("%v", err)
	}
	return nil
}

// planClusters sends to a cluster those of the ready jobs that can go now.
func (d *daemon) planClusters(ready []*job.Job, now time.Time) (launched bool, waits []scheduler.Wait) {
	var waiting []scheduler.Job
	for _, j := range ready {
		if forCluster(j) {
			request := d.request(j)
			waiting = append(waiting, scheduler.Job{ID: j.ID, Name: j.Spec.Name, Priority: j.Spec.Priority, Since: request.Since, Need: d.gate.Need(request)})
		}
	}
	placements, waits := d.fleet.Plan(waiting, now)
	if len(placements) == 0 {
		return false, waits
	}
	tx := d.queue.Begin(now)
	for _, placement := range placements {
		j := d.queue.Live(placement.Job)
		attempt := job.Attempt{Token: supervisor.NewRun(j.ID, 0).Token, Cluster: placement.Cluster, Memory: placement.Memory, StartedAt: now}
		if attempt.MemoryFrom = d.memoryFrom(j); j.Spec.GPUs > 0 && !j.Spec.Memory.Whole() {
			attempt.MemoryFrom += fmt.Sprintf(", which on %s is %s", placement.Cluster, placement.Share)
		}
		j = tx.Move(j, job.Running, "")
		j.Attempts = append(j.Attempts, attempt)
	}
	committed := d.commit(tx)
	for _, placement := range placements {
		if committed {
			d.handToCluster(d.queue.Live(placement.Job))
		} else {
			waits = append(waits, scheduler.Wait{Job: placement.Job, Reason: admit.Sentence(d.problem)})
		}
	}
	return committed, waits
}

// adoptClusterJobs takes up those of the running jobs that are on a cluster, and returns the others.
func (d *daemon) adoptClusterJobs(running []*job.Job) (local []*job.Job) {
	var runs []supervisor.Run
	for _, j := range running {
		if j.Last().Cluster != "" {
			runs = append(runs, runOf(j, len(j.Attempts)))
		}
	}
	slurm.ForgetAllBut(d.Paths, runs)
	for _, r := range runs {
		d.handToCluster(d.queue.Live(r.Job))
	}
	return slices.DeleteFunc(running, func(j *job.Job) bool { return j.Last().Cluster != "" })
}

// handToCluster serves a new launch and an adopted one alike.
func (d *daemon) handToCluster(j *job.Job) {
	last := j.Last()
	r := &run{Run: runOf(j, len(j.Attempts)), started: last.StartedAt, cluster: last.Cluster}
	d.runs[j.ID] = r
	context, err := d.queue.Context(j)
	l := d.newLaunch(r, j, context)
	order := func() (supervisor.Order, error) {
		if err != nil {
			return supervisor.Order{}, err
		}
		completed := *l
		err := d.completeOrder(&completed)
		return completed.order, err
	}
	statuses := d.fleet.Add(last.Cluster, slurm.Job{
		Run: r.Run, Name: j.Spec.Name, Need: d.gate.Need(d.request(j)), Order: order, Grace: l.order.Grace, Stopping: j.Stop != "",
	})
	d.busy.Go(func() { d.followOnCluster(l, statuses) })
}

// followOnCluster runs off the loop until the run ends.
func (d *daemon) followOnCluster(l *launch, statuses <-chan slurm.Status) {
	node := l.job.Last().Node
	for {
		select {
		case <-d.ctx.Done():
			return
		case status := <-statuses:
			d.post(func() { d.noteStatus(l.run, status) })
			if node == "" && status.Node != "" {
				node = status.Node
				d.noteCode(l)
			}
			if exit, ended := status.Exit.Get(); ended {
				d.finish(l.run, l.job, exit)
				return
			}
		}
	}
}

func (d *daemon) noteStatus(r *run, status slurm.Status) {
	r.standing = status.Reason
	if last := d.queue.Live(r.Job).Last(); last.SlurmID == status.SlurmID && last.Node == status.Node {
		return
	}
	d.amend(r, func(j *job.Job) {
		last := j.Last()
		if last.SlurmID, last.Node = status.SlurmID, status.Node; status.Node != "" {
			last.StartedAt, r.started = status.Started, status.Started
		}
	})
}

func (d *daemon) runsOnClusters() (count int) {
	for _, r := range d.runs {
		if r.cluster != "" {
			count++
		}
	}
	return count
}
