package queue

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"cotenant/internal/daemon/store"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// An unsuited job is in no state for a verb. That is worth saying only of a job that was named by itself.
type unsuited string

func (u unsuited) Error() string { return string(u) }

func unsuitedf(j *job.Job, cure string) error {
	state := "is " + string(j.State)
	if j.State == job.Succeeded || j.State == job.Failed {
		state = "has " + string(j.State)
	}
	if cure != "" {
		cure = ": " + cure
	}
	return unsuited(fmt.Sprintf("job %d %s%s", j.ID, state, cure))
}

// An Edit is a change, with what had to be read from its jobs' folders.
type Edit struct {
	api.Change
	// Kinds has, by id, those of the jobs that Rewritten listed. A job that it lacks keeps its kind until its start.
	Kinds map[int]job.Kind
	// Snapshots has, by the id of the old one, those that a retry is to run.
	Snapshots map[string]FreshSnapshot
	// AmendClaim is needed to set a running job's memory or time limit.
	AmendClaim AmendClaim
	// CheckLoan, if it is set, says why a running job must stay one that can make way.
	CheckLoan func(j *job.Job, changed job.Spec) error
}

// Apply makes a change to all of its jobs that it suits. One that was made before gets the same answer again.
// If only the write fails, the answer says what would have changed.
func (q *Queue) Apply(change Edit, refuse Refuse, now time.Time) (api.Changed, error) {
	changed := api.Changed{IDs: []int{}, Refusals: []string{}}
	if repeated, err := q.store.Reply(change.Key, &changed); repeated || err != nil {
		return changed, err
	}
	tx := q.Begin(now)
	alone := q.namedAlone(change.Targets)
	verb, known := map[api.Verb]func(*job.Job) error{
		api.Cancel: tx.cancel, api.Hold: tx.hold, api.Release: tx.release, api.Remove: tx.discard,
		api.Requeue: func(j *job.Job) error { return tx.requeue(j, change.ThenHold) },
		api.Retry:   func(j *job.Job) error { return tx.retryOrRenew(j, change, alone[j.ID]) },
		api.Set:     func(j *job.Job) error { return tx.setWhatSuits(j, change, alone[j.ID], refuse) },
	}[change.Verb]
	if !known {
		return changed, api.UsageErrorf("this daemon cannot %q a job", change.Verb)
	}
	suitsEnded := change.Verb == api.Retry || change.Verb == api.Remove || change.Verb == api.Set
	jobs, err := q.Select(change.Targets, suitsEnded)
	if err == nil {
		err = tx.limitSweeps(change.Change)
	}
	if err != nil {
		return changed, err
	}
	for _, j := range jobs {
		err := verb(j)
		why, passedOver := errors.AsType[unsuited](err)
		switch {
		case err == nil:
			changed.IDs = append(changed.IDs, j.ID)
		case !passedOver:
			return api.Changed{}, err
		case alone[j.ID]:
			changed.Refusals = append(changed.Refusals, string(why))
		}
	}
	if change.Verb == api.Set {
		changed.Remarks = append(changed.Remarks, tx.remarkOnBraces(change.Change, changed.IDs)...)
	}
	if change.Verb == api.Retry {
		changed.IDs, err = tx.reviveSkipped(changed.IDs, change.ThenHold)
		if err != nil {
			return api.Changed{}, err
		}
		changed.Remarks = tx.renewSnapshots(changed.IDs, change.Snapshots)
		if !change.ThenHold {
			changed.Remarks = append(changed.Remarks, tx.releaseHeldFor(changed.IDs)...)
		}
	}
	tx.batch.Receipt = store.Receipt{Key: change.Key, Reply: changed}
	return changed, tx.Commit()
}

func (tx *Tx) cancel(j *job.Job) error {
	switch {
	case j.State == job.Running:
		tx.Edit(j).Stop = job.StopToCancel
	case j.State.Waiting():
		// It may have been skipped a moment ago, for another job of the same request.
		tx.Edit(j).State = j.State
		tx.Move(j, job.Cancelled, "cancelled while it waited")
	case j.State != job.Cancelled:
		return unsuitedf(j, "there is nothing to cancel")
	}
	return nil
}

func (tx *Tx) hold(j *job.Job) error {
	switch j.State {
	case job.Queued:
		tx.Move(j, job.Held, heldByUser)
	case job.Held:
		if j.HeldFor != 0 {
			tx.Move(j, job.Held, heldByUser) // so that no retry releases it
		}
	case job.Running:
		return unsuitedf(j, "`cotenant requeue --hold` stops it and holds it")
	default:
		return unsuitedf(j, "only a waiting job can be held")
	}
	return nil
}

func (tx *Tx) release(j *job.Job) error {
	switch j.State {
	case job.Held:
		tx.Move(j, job.Queued, "").ReadyAt = tx.now
	case job.Queued:
	default:
		return unsuitedf(j, "only a held job can be released")
	}
	return nil
}

func (tx *Tx) discard(j *job.Job) error {
	if j.State == job.Running {
		return unsuitedf(j, "cancel it first")
	}
	tx.remove(j)
	return nil
}

func (tx *Tx) requeue(j *job.Job, hold bool) error {
	switch {
	case j.State.Ended():
		return unsuitedf(j, "`cotenant retry` runs it again")
	case j.State != job.Running:
		return unsuitedf(j, "only a running job can be requeued")
	case j.Stop == job.StopToCancel:
		return unsuited(fmt.Sprintf("job %d is being cancelled: once it has stopped, `cotenant retry` runs it again", j.ID))
	case hold:
		tx.Edit(j).Stop = job.StopToHold
	default:
		tx.Edit(j).Stop = job.StopToRequeue
	}
	return nil
}

func (tx *Tx) retry(j *job.Job, hold, evenIfSucceeded bool) error {
	if !j.State.Ended() || (j.State == job.Succeeded && !evenIfSucceeded) {
		return unsuitedf(j, "only a job that has ended can be retried")
	}
	doomed, err := tx.checkDependencies(j)
	if err != nil {
		return err
	}
	if doomed != "" {
		return unsuited(fmt.Sprintf("job %d cannot run, because %s: retry that one, or `cotenant set %d --after none`", j.ID, doomed, j.ID))
	}
	reason := ""
	if hold {
		reason = heldByUser
	}
	j = tx.putBack(j, hold, reason)
	j.Retried = 0
	j.MemoryReruns = 0
	return nil
}

// reviveSkipped also retries the jobs that were skipped only for the failure of those just retried.
func (tx *Tx) reviveSkipped(retried []int, hold bool) ([]int, error) {
	skipped, err := tx.q.store.EndedAs(job.Skipped)
	if err != nil {
		return nil, err
	}
	isRetried := func(id int) bool {
		_, edited := tx.index[id]
		return edited
	}
	for again := true; again; {
		again = false
		for _, j := range skipped {
			if isRetried(j.ID) || !slices.ContainsFunc(j.Spec.After, isRetried) {
				continue
			}
			err := tx.retry(j, hold, false)
			if _, passedOver := errors.AsType[unsuited](err); err != nil && !passedOver {
				return nil, err
			}
			if err == nil {
				retried = append(retried, j.ID)
				again = true
			}
		}
	}
	slices.Sort(retried)
	return retried, nil
}
