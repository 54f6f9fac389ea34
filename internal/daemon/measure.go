package daemon

import (
	"fmt"
	"log"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/insight/energy"
	"cotenant/internal/job"
)

// measure takes in the snapshot just observed.
func (d *daemon) measure(split energy.Split) {
	for id, r := range d.runs {
		j := d.queue.Live(id)
		if len(j.Last().UUIDs) == 0 {
			continue
		}
		if joules, drew := split.Claims[r.claimID]; drew {
			r.energy = config.Known(r.energy.Value + joules)
		}
		seen := d.gate.Usage(r.claimID)
		r.usage.Now, r.usage.Settled = seen.Now, seen.Settled
		r.lastUse = seen.Now.Or(r.lastUse)
		if seen.Peak.Known {
			r.usage.Peak = config.Known(max(r.usage.Peak.Value, seen.Peak.Value))
		}
		if seen.Util.Known {
			r.usage.Util = seen.Util
		}
		if r.ending == nil {
			r.neighbours = d.gate.Neighbours(j.Last().UUIDs, r.claimID)
			d.teachEarly(r, j)
		}
	}
}

// teachEarly lets like jobs be packed as soon as one has settled, and raises their claims when it then grows.
func (d *daemon) teachEarly(r *run, j *job.Job) {
	const worthTelling = 1.01
	if !j.Spec.Memory.Auto || (r.probe && !d.hasShownItsNeeds(r)) || float64(r.usage.Peak.Value) <= worthTelling*float64(r.taught) {
		return
	}
	d.teach(r, j, r.usage.Settled)
	if r.probe && j.Sweep != 0 {
		d.shareProbe(r)
	}
	r.probe = false
}

// hasShownItsNeeds is in no hurry with a job that does no work on its GPU. It is likely to be reading its data,
// with its model loaded and most of its memory still to take.
func (d *daemon) hasShownItsNeeds(r *run) bool {
	const idleWindows, leastWork = 12, 3 // percent, since copying the model in counts as some
	idle := r.usage.Util.Known && r.usage.Util.Value < leastWork
	return r.usage.Settled && (!idle || time.Since(r.started) > idleWindows*d.settings.Admission.UtilWindow)
}

func (d *daemon) teach(r *run, j *job.Job, complete bool) {
	r.taught = r.usage.Peak.Value
	d.lessons.record(j.Kind, learn.Observation{JobID: j.ID, Peak: r.taught, Util: r.usage.Util, Complete: complete})
}

// shareProbe opens the GPU of a sweep's first job to the rest.
func (d *daemon) shareProbe(r *run) {
	claim := learn.Claim(r.usage.Peak.Value)
	shared, err := d.gate.Share(r.claimID, claim)
	if err != nil {
		log.Printf("job %d: %v", r.Job, err)
	}
	if shared {
		d.amend(r, func(j *job.Job) {
			j.Last().Memory, j.Last().MemoryFrom = claim, fmt.Sprintf("it ran alone until it settled at %s", r.usage.Peak.Value)
		})
		d.replan()
	}
}

// withUsage puts a run's measurements into its job's record, which must be a transaction's copy.
func (r *run) withUsage(j *job.Job) *job.Job {
	last := j.Last()
	last.Peak, last.Util, last.Energy = r.usage.Peak, r.usage.Util, r.energy
	return j
}

// saveUsage bounds what a crash of the daemon can lose of the measurements.
func (d *daemon) saveUsage() {
	tx := d.queue.Begin(time.Now())
	for id, r := range d.runs {
		if j := d.queue.Live(id); j.Last().Peak != r.usage.Peak || j.Last().Energy != r.energy {
			r.withUsage(tx.Edit(j))
		}
	}
	d.commit(tx)
}

func (d *daemon) handleOverruns() {
	overruns := d.gate.Overruns()
	if len(overruns) == 0 {
		return
	}
	tx := d.queue.Begin(time.Now())
	for _, overrun := range overruns {
		for id, r := range d.runs {
			j := d.queue.Live(id)
			if r.claimID != overrun.ClaimID || r.ending != nil || j.Stop != "" || j.Reason != "" {
				continue
			}
			j = r.withUsage(tx.Edit(j))
			j.Reason = fmt.Sprintf("it grew to %s on a claim of %s, and took memory promised to %s", overrun.Use, j.Last().Memory, overrun.Victim)
			if d.settings.Queue.Overrun == config.Requeue {
				j.Stop = job.StopOverrun
			} else {
				j.Note(j.Reason)
			}
		}
	}
	d.commit(tx)
}
