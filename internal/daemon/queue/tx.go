package queue

import (
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/daemon/store"
	"cotenant/internal/job"
)

// A Tx gathers changes. Nothing else sees them until Commit, and one that is dropped has no effect.
type Tx struct {
	q       *Queue
	now     time.Time
	meta    store.Meta
	changes []Change
	index   map[int]int // from a job's id into changes
	batch   store.Batch
	err     error

	outOfOrder config.Maybe[bool] // whether some job waits for a newer one
	// dependencies counts those that set has given to jobs so far, and upstream is upstreamOf them.
	dependencies int
	upstream     map[int]int
}

// Begin starts a transaction. Only one may be open at a time.
func (q *Queue) Begin(now time.Time) *Tx {
	return &Tx{q: q, now: now, meta: q.meta, index: map[int]int{}}
}

// Edit returns the transaction's own copy of a job.
func (tx *Tx) Edit(j *job.Job) *job.Job {
	if i, edited := tx.index[j.ID]; edited {
		return tx.changes[i].After
	}
	tx.record(j.ID, Change{Before: j, After: j.Clone()})
	return tx.changes[len(tx.changes)-1].After
}

func (tx *Tx) record(id int, change Change) {
	tx.index[id] = len(tx.changes)
	tx.changes = append(tx.changes, change)
}

// current is a job as the transaction has left it, or else a live one, or nil.
func (tx *Tx) current(id int) *job.Job {
	if i, edited := tx.index[id]; edited {
		return tx.changes[i].After
	}
	return tx.q.live[id]
}

// Move puts a job in another state. If it ends, those that wait for it are skipped, or come a step closer.
func (tx *Tx) Move(j *job.Job, state job.State, reason string) *job.Job {
	j = tx.Edit(j)
	if !j.State.CanBecome(state) {
		tx.err = fmt.Errorf("job %d is %s, and cannot become %s", j.ID, j.State, state)
	}
	j.State = state
	j.Reason = reason
	j.Stop = ""
	j.HeldFor = 0
	j.EndedAt = time.Time{}
	if state.Ended() {
		j.EndedAt = tx.now
		tx.tellDependents(j.ID, state, describeEnd(state))
	}
	return j
}

func describeEnd(state job.State) string {
	if state == job.Cancelled || state == job.Skipped {
		return "was " + string(state)
	}
	return string(state)
}

func skippedFor(id int, fate string) string {
	return fmt.Sprintf("job %d, which it waited for, %s", id, fate)
}

func (tx *Tx) tellDependents(id int, state job.State, fate string) {
	for _, dependentID := range tx.q.dependents[id] {
		dependent := tx.current(dependentID)
		if dependent == nil || !dependent.State.Waiting() {
			continue
		}
		needsSuccess := dependent.Spec.NeedsSuccessOf(id)
		_, needsEnd := slices.BinarySearch(dependent.Spec.AfterAny, id)
		if needsSuccess && state != job.Succeeded {
			tx.Move(dependent, job.Skipped, skippedFor(id, fate))
			continue
		}
		if needsEnd && state != job.Succeeded {
			dependent = tx.passOnBlockers(id, dependent)
		}
		if (needsSuccess || needsEnd) && !tx.blocked(dependent) {
			tx.Edit(dependent).ReadyAt = tx.now
		}
	}
}

// passOnBlockers keeps the order of a chain from which a waiting job was taken: its successor waits for what it waited for.
func (tx *Tx) passOnBlockers(taken int, successor *job.Job) *job.Job {
	j := tx.current(taken)
	if j == nil {
		return successor
	}
	blockers := slices.DeleteFunc(slices.Clone(j.Spec.Awaited()), func(id int) bool { return !tx.unfinished(id) })
	if len(blockers) == 0 {
		return successor
	}
	successor = tx.Edit(successor)
	blockers = append(blockers, successor.Spec.AfterAny...)
	slices.Sort(blockers)
	successor.Spec.AfterAny = slices.Compact(blockers)
	return successor
}

func (tx *Tx) unfinished(id int) bool {
	j := tx.current(id)
	return j != nil && !j.State.Ended()
}

func (tx *Tx) blocked(j *job.Job) bool {
	for _, ids := range [][]int{j.Spec.After, j.Spec.AfterAny} {
		for _, id := range slices.Backward(ids) {
			if tx.unfinished(id) {
				return true
			}
		}
	}
	return false
}

// putBack sends a job to the end of the line.
func (tx *Tx) putBack(j *job.Job, hold bool, reason string) *job.Job {
	state := job.Queued
	if hold {
		state = job.Held
	}
	j = tx.Move(j, state, reason)
	tx.meta.LastTurn++
	j.Turn = tx.meta.LastTurn
	j.ReadyAt = tx.now
	return j
}

func (tx *Tx) remove(j *job.Job) {
	if !j.State.Ended() {
		tx.tellDependents(j.ID, job.Cancelled, "was removed")
	}
	tx.Edit(j)
	tx.changes[tx.index[j.ID]].After = nil
}

// SetPaused stops or restarts the launching of jobs.
func (tx *Tx) SetPaused(paused bool) { tx.meta.Paused = paused }

// Commit writes the changes, and then makes them.
func (tx *Tx) Commit() error {
	if tx.err != nil {
		return tx.err
	}
	q := tx.q
	// After the clock was set back, a wait must still see the jobs that end from now on.
	if now := tx.now.Round(0); now.Before(tx.meta.WaitedUntil) {
		tx.meta.WaitedUntil = now
	}
	if tx.meta != q.meta {
		tx.batch.Meta = &tx.meta
	}
	for _, change := range tx.changes {
		if change.After != nil {
			tx.batch.Jobs = append(tx.batch.Jobs, change.After)
		} else {
			tx.batch.Removed = append(tx.batch.Removed, change.Before.ID)
		}
	}
	if len(tx.changes)+len(tx.batch.Sweeps) == 0 && tx.batch.Meta == nil {
		return nil
	}
	if err := q.store.Commit(tx.batch); err != nil {
		return err
	}
	q.meta = tx.meta
	q.version++
	for _, sweep := range tx.batch.Sweeps {
		q.putSweep(sweep)
	}
	for _, change := range tx.changes {
		q.install(change, tx.now)
	}
	q.OnCommit(tx.changes)
	return nil
}
