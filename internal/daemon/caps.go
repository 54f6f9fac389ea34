package daemon

import (
	"fmt"
	"slices"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/growth"
	"cotenant/internal/admit/trial"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/failure"
	"cotenant/internal/runner"
	"cotenant/internal/runner/memcap"
	"cotenant/internal/runner/memcap/library"
)

// newCap is none for a job that wants none.
func (a *attempts) newCap(spec *job.Spec, p placement) runner.Cap {
	if !spec.WantsCap(a.capsByDefault) {
		return runner.Cap{}
	}
	return runner.NewCap(spec, p.grant)
}

// preload finds the cap's library, which may have to be built. Without it, the job runs all the same.
func (f *follower) preload() runner.Preload {
	counter := f.job.Last().Cap.Counter
	if counter == "" {
		return runner.Preload{}
	}
	path, err := library.Path(f.attempts.loop.ctx)
	if err != nil {
		f.amend(func(j *job.Job) {
			f.attempt.tracker.Cap.Drop(err)
			f.attempt.withUsage(j)
		})
		return runner.Preload{}
	}
	return runner.Preload{Library: path, Counter: memcap.Address(counter)}
}

// answerCalls lets capped jobs grow, the first to start first, and stops the later ones that are in their way.
func (a *attempts) answerCalls(overrun config.Overrun) {
	here := a.onGPUs()
	for i, running := range here {
		tracker := &running.tracker
		if tracker.Cap.Record.Counter == "" {
			continue
		}
		stops := tracker.AnswerCalls(a.meter, func() admit.GrowthRequest { return a.growthTerms(here, i, overrun) })
		for _, later := range here[i+1:] {
			if slices.Contains(stops, later.tracker.ClaimID) {
				a.stopForGrowth(later, running)
			}
		}
		if tracker.Memory != a.queue.Live(running.id.Job).Last().Memory {
			a.amend(running, func(j *job.Job) {
				last := running.withUsage(j).Last()
				last.MemoryFrom = "raised while it ran, when it asked for more"
				last.Memory = tracker.Memory
			})
		}
	}
}

// growthTerms say who makes way for the attempt at i. Those that are leaving anyway come first.
func (a *attempts) growthTerms(here []*attempt, i int, overrun config.Overrun) admit.GrowthRequest {
	grower := a.queue.Live(here[i].id.Job)
	terms := admit.GrowthRequest{Borrows: isMovable(&grower.Spec, overrun)}
	var leaving []growth.Leaver
	for k, other := range slices.Backward(here) {
		j := a.queue.Live(other.id.Job)
		leaver := growth.Leaver{ClaimID: other.tracker.ClaimID, Grace: j.Spec.Grace.Or(job.DefaultGrace)}
		switch {
		case k == i || grower.Stop != "":
		case j.Stop != "":
			leaving = append(leaving, leaver)
		case k < i:
		case j.Last().OnTrial:
			leaver.Grace = min(leaver.Grace, trial.Grace)
			terms.Trials = append(terms.Trials, leaver)
		case isMovable(&j.Spec, overrun):
			terms.Movable = append(terms.Movable, leaver)
		}
	}
	terms.Trials = slices.Concat(leaving, terms.Trials)
	return terms
}

// stopForGrowth leaves a preemptible job to makeWay, unless it is on trial or sheltered.
func (a *attempts) stopForGrowth(later, grower *attempt) {
	j := a.queue.Live(later.id.Job)
	why := fmt.Sprintf("job %d, which came first, asked for more memory", grower.id.Job)
	switch {
	case j.Stop != "":
	case j.Last().OnTrial:
		a.stopBecause(later, job.StopTrial, why)
	case a.meter.WhyMakeWay(later.tracker.ClaimID) == "":
		a.stopBecause(later, job.StopToMakeWay, why)
	}
}

// checkLoan refuses a change after which a job in lent room would not give that back.
func (a *attempts) checkLoan(j *job.Job, changed job.Spec, overrun config.Overrun) error {
	running := a.byJob[j.ID]
	if running == nil || !isMovable(&j.Spec, overrun) || isMovable(&changed, overrun) {
		return nil
	}
	// A larger claim is checked when it is made.
	claim := running.tracker.Memory
	if changed.Memory.Bytes > 0 {
		claim = min(claim, changed.Memory.Bytes)
	}
	tenants, offered := a.tenantsOf(a.onGPUs(), overrun)
	lender := trial.LenderTo(j.ID, claim, tenants, offered)
	if lender == nil {
		return nil
	}
	return fmt.Errorf("it is in room that job %d has lent, and could then not give it back: first `cotenant requeue --hold` it", lender.Job)
}

// anyCallWaits is true while a capped job needs another snapshot for its answer.
func (a *attempts) anyCallWaits() bool {
	for _, running := range a.byJob {
		if running.ending == nil && running.tracker.Cap.Waits() {
			return true
		}
	}
	return false
}

// blameRefusal puts the cap's own figures in place of those from a failed job's log, if a refusal is what ended it.
func (over *attempt) blameRefusal() {
	ending := over.ending
	if ending.Kind != runner.Finished || ending.Succeeded() {
		return
	}
	refusal, fatal := over.tracker.Cap.FatalRefusal(ending.Ended, ending.OOM.Known)
	if !fatal {
		return
	}
	unsure := !ending.OOM.Known
	ending.OOM = config.Known(failure.OOM{Requested: config.Known(refusal.Size), Ambiguous: unsure})
	ending.Refusal = config.Known(refusal)
}

// lastUse is what an attempt held when it ran out of memory.
func (over *attempt) lastUse() config.Bytes {
	refusal, refused := over.ending.Refusal.Get()
	if refused {
		return refusal.Need - refusal.Size
	}
	return over.tracker.LastUse
}

// describeCap is nil for a job that wants none.
func (r describer) describeCap(j *job.Job) *api.Cap {
	last := j.Last()
	record := job.Cap{Off: j.Spec.WhyNoCap()}
	wanted := j.Spec.WantsCap(r.capsByDefault)
	if last != nil && !j.State.Waiting() {
		record = last.Cap
		wanted = record != job.Cap{}
	}
	if !wanted {
		return nil
	}
	return &api.Cap{
		Capped: record.Off == "", Reason: text.Clean(record.Off), Shown: api.UnlessZero(record.Shown), Refusals: record.Refusals, Lapses: record.Lapses,
	}
}
