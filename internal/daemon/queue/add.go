package queue

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/daemon/store"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// An Addition is a submission, with what had to be read from its folder.
type Addition struct {
	job.Submission
	Kinds    []job.Kind // one for each spec
	Code     *job.Code
	Snapshot string
	Remarks  []string
}

// Refuse says why a job could never run, which takes more than the queue knows.
type Refuse func(job.Spec) error

const heldByUser = "held until `cotenant release`"

// Add queues a submission whole or not at all. One that was queued before gets the same receipt again.
func (q *Queue) Add(a Addition, refuse Refuse, now time.Time) (receipt api.Receipt, err error) {
	if repeated, err := q.store.Reply(a.Key, &receipt); repeated || err != nil {
		return receipt, err
	}
	if len(q.live)+len(a.Specs) > job.MaxUnfinished {
		return receipt, fmt.Errorf("a queue holds at most %d unfinished jobs, and has %d: wait for some, or use `cotenant map` for small tasks",
			job.MaxUnfinished, len(q.live))
	}
	tx := q.Begin(now)
	context := store.NewContext(a.Context)
	tx.batch.Contexts = []store.Context{context}
	receipt.Remarks = a.Remarks
	if a.Sweep != nil {
		tx.meta.LastSweep++
		receipt.Sweep = tx.meta.LastSweep
		tx.batch.Sweeps = []store.Sweep{{ID: receipt.Sweep, FirstID: tx.meta.LastJob + 1, Sweep: *a.Sweep}}
	}
	var checked *job.Job // the jobs of a submission mostly ask for the same
	var doomed string
	for i, spec := range a.Specs {
		tx.meta.LastJob++
		tx.meta.LastTurn++
		j := &job.Job{
			ID: tx.meta.LastJob, Spec: withID(spec, tx.meta.LastJob), Context: context.Key, Sweep: receipt.Sweep, Kind: a.Kinds[i],
			State: job.Queued, Turn: tx.meta.LastTurn, SubmittedAt: now, ReadyAt: now, Code: a.Code, Snapshot: a.Snapshot,
		}
		if checked == nil || keyOf(checked) != keyOf(j) || !slices.Equal(checked.Spec.After, j.Spec.After) {
			if err := refuse(j.Spec); err != nil {
				return api.Receipt{}, err
			}
			doomed, err = tx.checkDependencies(j)
			if err != nil {
				return api.Receipt{}, err
			}
			checked = j
		}
		j.Spec.After = checked.Spec.After // one copy serves them all
		tx.record(j.ID, Change{After: j})
		switch {
		case doomed != "":
			tx.Move(j, job.Skipped, doomed)
		case spec.Hold:
			tx.Move(j, job.Held, heldByUser)
		}
		receipt.IDs = append(receipt.IDs, j.ID)
	}
	if doomed != "" {
		receipt.Remarks = append(receipt.Remarks, "skipped at once, because "+doomed+"; `cotenant retry` on that job brings both back")
	}
	tx.batch.Receipt = store.Receipt{Key: a.Key, Reply: receipt}
	if err := tx.Commit(); err != nil {
		return api.Receipt{}, fmt.Errorf("nothing was queued: %w", err)
	}
	return receipt, nil
}

func withID(spec job.Spec, id int) job.Spec {
	fill := func(s string) string { return strings.ReplaceAll(s, job.IDMark, strconv.Itoa(id)) }
	for i, word := range spec.Command {
		spec.Command[i] = fill(word)
	}
	spec.Name = fill(spec.Name)
	spec.Output = job.Path(fill(string(spec.Output)))
	return spec
}

// checkDependencies refuses unknown jobs and cycles. doomed is set if one of them has ended without success.
func (tx *Tx) checkDependencies(j *job.Job) (doomed string, err error) {
	after := j.Spec.After
	if len(after) == 0 {
		return "", nil
	}
	endings, err := tx.q.store.Endings(after[0], after[len(after)-1], time.Time{})
	if err != nil {
		return "", err
	}
	states := make(map[int]job.State, len(endings))
	for _, ending := range endings {
		states[ending.ID] = ending.State
	}
	for _, id := range after {
		if other := tx.current(id); other != nil {
			states[id] = other.State
		}
		switch state := states[id]; {
		// A job that is gone can only have been pruned or removed since it was named.
		case state == "" && len(j.Attempts) == 0 && !j.State.Ended():
			return "", api.UsageErrorf("--after %d: there is no such job", id)
		case state != "" && state.Ended() && state != job.Succeeded:
			doomed = skippedFor(id, describeEnd(state))
		}
	}
	if through, cyclic := tx.reaches(after, j.ID); cyclic {
		return "", api.UsageErrorf("--after would make a cycle: job %d would wait for job %d, which waits for it", j.ID, through)
	}
	return doomed, nil
}

// reaches finds one of the jobs that is the target or waits for it, however indirectly.
func (tx *Tx) reaches(from []int, target int) (through int, found bool) {
	if tx.current(target) == nil {
		return 0, false
	}
	seen := map[int]bool{}
	for _, start := range from {
		for stack := []int{start}; len(stack) > 0; {
			id := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			if id == target {
				return start, true
			}
			if j := tx.current(id); j != nil && !seen[id] && !j.State.Ended() {
				seen[id] = true
				stack = append(stack, j.Spec.After...)
			}
		}
	}
	return 0, false
}
