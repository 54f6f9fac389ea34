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
	if !a.WaitsAreInOrder() {
		return receipt, api.UsageErrorf("a job can wait only for earlier jobs of its submission")
	}
	tx := q.Begin(now)
	firstID := tx.meta.LastJob + 1
	context := store.NewContext(a.Context)
	tx.batch.Contexts = []store.Context{context}
	receipt.Remarks = a.Remarks
	if a.Sweep != nil {
		tx.meta.LastSweep++
		receipt.Sweep = tx.meta.LastSweep
		tx.batch.Sweeps = []store.Sweep{{ID: receipt.Sweep, FirstID: firstID, SubmittedAt: now, Sweep: *a.Sweep}}
	}
	var checked *job.Job // the jobs of a submission mostly ask for the same
	var given job.Spec   // what it waited for before those of its own submission were added
	var doomed string
	for i, spec := range a.Specs {
		tx.meta.LastJob++
		tx.meta.LastTurn++
		j := &job.Job{
			ID: tx.meta.LastJob, Spec: withID(spec, tx.meta.LastJob), Context: context.Key, Sweep: receipt.Sweep, Kind: a.Kinds[i],
			State: job.Queued, Turn: tx.meta.LastTurn, SubmittedAt: now, ReadyAt: now, Code: a.Code, Snapshot: a.Snapshot,
		}
		if checked == nil || keyOf(checked) != keyOf(j) {
			if err := refuse(j.Spec); err != nil {
				return api.Receipt{}, err
			}
		}
		if checked == nil || !sameDependencies(given, j.Spec) {
			doomed, err = tx.checkDependencies(j)
			if err != nil {
				return api.Receipt{}, err
			}
			given = j.Spec
		}
		checked = j
		// One copy serves them all.
		j.Spec.After = given.After
		j.Spec.AfterAny = given.AfterAny
		if a.Waits != nil {
			j.Spec.After = WithPlaces(given.After, a.Waits[i].After, firstID)
			j.Spec.AfterAny = WithPlaces(given.AfterAny, a.Waits[i].AfterAny, firstID)
		}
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

func sameDependencies(a, b job.Spec) bool {
	return slices.Equal(a.After, b.After) && slices.Equal(a.AfterAny, b.AfterAny)
}

// WithPlaces adds the ids of jobs that are named by their places in a submission.
func WithPlaces(ids, places []int, firstID int) []int {
	ids = slices.Clip(ids)
	for _, place := range places {
		ids = append(ids, firstID+place)
	}
	return ids
}

func withID(spec job.Spec, id int) job.Spec {
	fill := func(s string) string { return strings.ReplaceAll(s, job.IDMark, strconv.Itoa(id)) }
	spec.Command = slices.Clone(spec.Command) // without the room to grow that decoding left
	for i, word := range spec.Command {
		spec.Command[i] = fill(word)
	}
	spec.Name = fill(spec.Name)
	spec.Output = job.Path(fill(string(spec.Output)))
	return spec
}

// checkDependencies refuses unknown jobs and cycles. doomed is set if one of them has ended without success.
func (tx *Tx) checkDependencies(j *job.Job) (doomed string, err error) {
	after := j.Spec.Awaited()
	if len(after) == 0 {
		return "", nil
	}
	endings, err := tx.q.store.Endings(slices.Min(after), slices.Max(after), time.Time{})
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
		case state != "" && state.Ended() && state != job.Succeeded && j.Spec.NeedsSuccessOf(id):
			doomed = skippedFor(id, describeEnd(state))
		}
	}
	if !tx.mayMakeCycle(j) {
		return doomed, nil
	}
	if through, cyclic := tx.reaches(after, j.ID); cyclic {
		return "", cycleError(j.ID, through)
	}
	return doomed, nil
}

func cycleError(id, through int) error {
	return api.UsageErrorf("--after would make a cycle: job %d would wait for job %d, which waits for it", id, through)
}

// mayMakeCycle spares a long chain of jobs a search for each: in a cycle, some job waits for one that is not older.
func (tx *Tx) mayMakeCycle(j *job.Job) bool {
	if j.ID > tx.q.meta.LastJob {
		return false
	}
	waitsForNewer := func(j *job.Job) bool {
		return slices.ContainsFunc(j.Spec.Awaited(), func(id int) bool { return id >= j.ID })
	}
	if !tx.outOfOrder.Known {
		tx.outOfOrder.Known = true
		for _, other := range tx.q.live {
			tx.outOfOrder.Value = tx.outOfOrder.Value || waitsForNewer(other)
		}
	}
	tx.outOfOrder.Value = tx.outOfOrder.Value || waitsForNewer(j)
	return tx.outOfOrder.Value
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
				stack = append(stack, j.Spec.Awaited()...)
			}
		}
	}
	return 0, false
}
