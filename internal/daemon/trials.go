package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/trial"
	"cotenant/internal/job"
)

// review fits the claims of --mem auto jobs to what they have shown, and stops those that must make way for an earlier one.
func (a *attempts) review(settings config.Settings) {
	here := a.onGPUs()
	if !slices.ContainsFunc(here, func(running *attempt) bool { return a.queue.Live(running.id.Job).Spec.Memory.Auto }) {
		return
	}
	tenants, offered := a.tenantsOf(here, settings.Queue.Overrun)
	decisions := trial.Review(tenants, offered, settings.Admission.UtilWindow, a.now())

	tx := a.queue.Begin(a.now())
	edit := func(t *trial.Tenant) *job.Job { return a.byJob[t.Job].withUsage(tx.Edit(a.queue.Live(t.Job))) }
	for _, stop := range decisions.Stops {
		j := edit(stop.Tenant)
		j.Reason = whyStopped(stop)
		j.Stop = job.StopToMakeWay
		if stop.OnTrial {
			j.Stop = job.StopTrial
		}
	}
	for _, t := range decisions.Resized {
		tracker := &a.byJob[t.Job].tracker
		resize := func() bool { return a.meter.Resize(tracker.ClaimID, t.Claim, t.Lent) == nil }
		if !tracker.ChangeClaim(t.Claim, resize) {
			continue // the claim stays, and the next review tries again
		}
		last := edit(t).Last()
		last.MemoryFrom = whyResized(t, last)
		last.Memory = t.Claim
	}
	for _, t := range decisions.Passed {
		edit(t).Last().OnTrial = false
	}
	for _, t := range decisions.Excused {
		a.byJob[t.Job].tracker.ExcuseOverrun()
	}
	a.writer.commit(tx)
}

// endGraces kills the jobs that are slow to leave memory which an earlier one has claimed.
func (a *attempts) endGraces(overrun config.Overrun) {
	here := a.onGPUs()
	if !slices.ContainsFunc(here, func(running *attempt) bool { return !keepsGrace(a.queue.Live(running.id.Job)) }) {
		return
	}
	for _, t := range trial.InTheWay(a.tenantsOf(here, overrun)) {
		a.byJob[t.Job].handle.Stop(job.StopAtOnce)
	}
}

// keepsGrace is false only for a --mem auto job that is being stopped for its memory's sake.
func keepsGrace(j *job.Job) bool {
	if j.Stop == job.StopTrial {
		return false
	}
	forMemory := j.Stop == job.StopToMakeWay || j.Stop == job.StopOverrun
	return !forMemory || !j.Spec.Memory.Auto || j.Spec.Preemptible
}

// tenantsOf also gives what each GPU offers to them all together.
func (a *attempts) tenantsOf(here []*attempt, overrun config.Overrun) ([]*trial.Tenant, map[string]config.Bytes) {
	claimIDs := map[string]bool{}
	tenants := make([]*trial.Tenant, len(here))
	for i, running := range here {
		claimIDs[running.tracker.ClaimID] = true
		tenants[i] = a.updateTenant(running, overrun)
	}
	return tenants, a.meter.Offered(claimIDs)
}

// onGPUs lists the attempts that run on this machine's GPUs, the first to start first.
func (a *attempts) onGPUs() []*attempt {
	here := slices.DeleteFunc(slices.Collect(maps.Values(a.byJob)), func(running *attempt) bool {
		return len(running.tracker.UUIDs) == 0 || running.ending != nil
	})
	slices.SortFunc(here, func(x, y *attempt) int {
		return cmp.Or(x.tracker.Started.Compare(y.tracker.Started), cmp.Compare(x.id.Job, y.id.Job))
	})
	return here
}

// updateTenant reads the job's record afresh, so a decision that the disk did not take is made again.
func (a *attempts) updateTenant(running *attempt, overrun config.Overrun) *trial.Tenant {
	j := a.queue.Live(running.id.Job)
	tracker := &running.tracker
	t := &running.tenant
	t.Job = j.ID
	t.Kind = j.Kind.Memory
	t.GPUs = tracker.UUIDs
	t.Auto = j.Spec.Memory.Auto
	t.Floor = j.RaisedClaim
	t.Movable = isMovable(&j.Spec, overrun)
	t.Capped = tracker.Cap.InForce()
	t.Lends = overrun == config.Requeue
	t.Growing = tracker.Cap.Awaited() > 0
	t.Claim = max(tracker.Memory, tracker.Cap.Awaited())
	holding, _ := a.meter.Holding(tracker.ClaimID)
	t.Lent = holding.Lent
	t.OnTrial = j.Last().OnTrial
	t.Leaving = j.Stop != ""
	t.KeepsGrace = keepsGrace(j)
	t.Overloaded = t.OnTrial && a.meter.Overloaded(t.GPUs)
	t.Use = tracker.LastUse
	t.Peak = max(tracker.Usage.Peak.Value, tracker.Cap.Granted())
	t.Overruns = tracker.Overrun.Known
	if t.Auto {
		t.Estimate, _ = a.estimates.of(j.Kind)
	}
	if tracker.Usage.Settled && t.Peak > 0 {
		t.Settle(a.now())
	}
	return t
}

// isMovable reports whether a job may be stopped for an earlier one's growth, even after its trial.
func isMovable(spec *job.Spec, overrun config.Overrun) bool {
	return spec.Memory.Auto && (spec.Restartable() || spec.Preemptible) && overrun == config.Requeue
}

// warnLikeJobs tells those that run of one that had settled, and then ran out of memory.
func (a *attempts) warnLikeJobs(over *attempt, needed config.Bytes) {
	if !over.tenant.HasSettled() {
		return
	}
	var tenants []*trial.Tenant
	for _, running := range a.byJob {
		tenants = append(tenants, &running.tenant)
	}
	trial.Expect(tenants, over.tenant.Kind, needed)
}

func whyStopped(stop trial.Stop) string {
	switch stop.Cause {
	case trial.TookReserve:
		return fmt.Sprintf("it took %s, where %s was spare", stop.Use, stop.Claim)
	case trial.NeighbourGrew:
		return fmt.Sprintf("job %d, which came first, grew to %s", stop.For, stop.Size)
	case trial.TooBusy:
		return fmt.Sprintf("it was busier than was guessed, and slowed job %d, which came first", stop.For)
	default:
		return fmt.Sprintf("a like job grew to %s, and job %d came first", stop.Size, stop.For)
	}
}

func whyResized(t *trial.Tenant, last *job.Attempt) string {
	reserve := learn.Reserve(t.Peak, t.Estimate.Finished)
	switch {
	case t.Lent > 0:
		return fmt.Sprintf("a peak of %s and a margin; it is capped, so it lends the other %s of its reserve", max(t.Peak, t.Estimate.Peak), t.Lent)
	case last.Memory == 0:
		return fmt.Sprintf("it ran alone until it settled at %s, and keeps %s more", t.Peak, reserve)
	case t.Estimate.Peak > t.Peak:
		return "learned: " + t.Estimate.From
	}
	return fmt.Sprintf("its own peak of %s, and up to %s more", t.Peak, reserve)
}
