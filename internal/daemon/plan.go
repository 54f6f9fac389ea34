package daemon

import (
	"slices"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

func forCluster(j *job.Job) bool { return j.Spec.Cluster != "" }

// plan launches the queued jobs that have room. It returns when the passing of time alone calls for the next plan, or zero.
func (d *daemon) plan(now time.Time) (next time.Time) {
	if !d.settings.loaded {
		return time.Time{}
	}
	line := d.waitlist.lineUp(now)
	requests := d.waitlist.requests(line.ready)
	placements, waits := d.planClusters(requests, now)

	d.gate.SetUnplanned(max(d.queue.Count(job.Queued)-len(requests), 0))
	outcome := d.gate.Admit(slices.DeleteFunc(requests, func(r admit.Request) bool { return r.Spec.Cluster != "" }))
	waits = append(waits, outcome.Waits...)
	for _, grant := range outcome.Grants {
		placements = append(placements, placement{job: grant.ID, memory: grant.Memory, grant: grant})
	}
	unlaunched := d.attempts.launch(placements, d.settings.Keep.LogSize)
	d.waitlist.noteWaits(waits)
	d.waitlist.noteWaits(unlaunched)

	// A start can bring another job to the head of its lane, or start a sweep's stagger.
	if len(placements) > len(unlaunched) && d.queue.Count(job.Queued) > len(waits) {
		return now
	}
	next = earliest(line.until, d.attempts.nextSample(now))
	if outcome.RetryAfter > 0 {
		next = earliest(next, now.Add(outcome.RetryAfter))
	}
	return next
}

func (d *daemon) planClusters(requests []admit.Request, now time.Time) (placements []placement, waits []scheduler.Wait) {
	var waiting []scheduler.Job
	for _, r := range requests {
		if r.Spec.Cluster != "" {
			waiting = append(waiting, scheduler.Job{ID: r.ID, Name: r.Spec.Name, Priority: r.Spec.Priority, Since: r.Since, Need: d.gate.Need(r)})
		}
	}
	sent, waits := d.clusters.Plan(waiting, now)
	for _, s := range sent {
		placements = append(placements, placement{job: s.Job, memory: s.Memory, cluster: s.Cluster, share: s.Share})
	}
	return placements, waits
}

// whyUnplanned says why no plan can be made now, if none can.
func (d *daemon) whyUnplanned() string {
	switch {
	case !d.settings.loaded:
		return d.settings.err.Error()
	case !d.readings.current:
		return "waits for the first reading of the GPUs"
	}
	return ""
}

// refuse says why a job could never run.
func (d *daemon) refuse(spec job.Spec) error {
	request := admit.Request{Spec: spec}
	if spec.Cluster != "" {
		if err := d.clusters.Refuse(d.gate.Need(request)); err != nil {
			return api.UsageErrorf("%v", err)
		}
		return nil
	}
	if !d.readings.ever {
		return nil
	}
	return d.gate.Refuse(request)
}

// recallDemand tells a new daemon's planner what has lately been asked of the machine.
func (d *daemon) recallDemand() {
	const recent = 100
	jobs, _, _ := d.queue.List(api.Query{Ended: recent}) // a placement can do without
	for _, j := range jobs {
		if len(j.Attempts) > 0 && !forCluster(j) {
			d.gate.Remember(admit.Request{Spec: j.Spec, Estimate: j.Last().Memory})
		}
	}
}
