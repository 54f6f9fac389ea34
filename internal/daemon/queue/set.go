package queue

import (
	"errors"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

var (
	// These change nothing about an attempt that has begun.
	settableWhileRunning = []string{"name", "priority", "retries", "metric"}
	// These change the claim of one on this machine, or how it is watched.
	settableWhileRunningHere = []string{"mem", "time-limit", "idle-timeout"}
)

func settableNow(j *job.Job, name string) bool {
	if j.State != job.Running || slices.Contains(settableWhileRunning, name) {
		return true
	}
	return j.Last().Cluster == "" && slices.Contains(settableWhileRunningHere, name)
}

// AmendClaim brings a running job's claim into line with a changed spec, or says why it cannot.
// It gives the memory that is then claimed on each GPU, which is 0 for the whole.
type AmendClaim func(j *job.Job, changed job.Spec, setsMemory bool) (config.Bytes, error)

// amendRunning comes before the job's own change, which a refusal must not leave half made.
func (tx *Tx) amendRunning(j *job.Job, spec job.Spec, change Edit) error {
	if j.State != job.Running {
		return nil
	}
	if change.CheckLoan != nil {
		if err := change.CheckLoan(j, spec); err != nil {
			return unsuitedf(j, err.Error())
		}
	}
	_, setsMemory := change.Options["mem"]
	_, setsLimit := change.Options["time-limit"]
	if !setsMemory && !setsLimit {
		return nil
	}
	if change.AmendClaim == nil {
		return unsuitedf(j, "its claim cannot be changed now")
	}
	memory, err := change.AmendClaim(j, spec, setsMemory)
	if err != nil {
		return unsuitedf(j, err.Error())
	}
	if setsMemory {
		last := tx.Edit(j).Last()
		last.Memory = memory
		last.MemoryFrom = "set while it ran"
		last.OnTrial = false
	}
	return nil
}

// A Rewrite is a job as a change would leave it, with all that is needed to tell its kind.
type Rewrite struct {
	ID      int
	Spec    job.Spec
	Sweep   *job.Sweep
	Context job.Context
	// ContextKey is the same for jobs that share their Context.
	ContextKey string
}

// Rewritten lists the jobs whose kind a change may alter. Telling the new kinds reads their folders, which is left to the caller.
func (q *Queue) Rewritten(change api.Change, now time.Time) ([]Rewrite, error) {
	_, setsGPUs := change.Options["gpus"]
	if change.Verb != api.Set || (!setsCommand(change) && !setsGPUs) {
		return nil, nil
	}
	jobs, err := q.Select(change.Targets, true)
	if err != nil {
		return nil, err
	}
	tx := q.Begin(now)
	var rewrites []Rewrite
	for _, j := range jobs {
		spec, template, err := tx.changedSpec(j, change)
		if err != nil {
			continue // Apply will say why
		}
		rewrite := Rewrite{ID: j.ID, Spec: spec, ContextKey: j.Context}
		if !setsCommand(change) {
			rewrite.Sweep = q.Template(j)
		} else if template != nil {
			rewrite.Sweep = &job.Sweep{Template: template}
		}
		rewrite.Context, err = q.Context(j)
		if err != nil {
			return nil, err
		}
		rewrites = append(rewrites, rewrite)
	}
	return rewrites, nil
}

func setsCommand(change api.Change) bool { return change.Command != nil || len(change.Params) > 0 }

// setWhatSuits gives a metric even to those jobs of a range or a sweep that the rest of the change passes over.
func (tx *Tx) setWhatSuits(j *job.Job, change Edit, namedAlone bool, refuse Refuse) error {
	err := tx.set(j, change, namedAlone, refuse)
	_, passedOver := errors.AsType[unsuited](err)
	metrics, setsMetrics := change.Options["metric"]
	if !passedOver || !setsMetrics || namedAlone {
		return err
	}
	return tx.set(j, Edit{Change: api.Change{Options: map[string]string{"metric": metrics}}}, true, refuse)
}

func (tx *Tx) set(j *job.Job, change Edit, evenIfSucceeded bool, refuse Refuse) error {
	if len(change.Options) == 0 && change.Raise == 0 && !setsCommand(change.Change) {
		return unsuitedf(j, "there is nothing to set")
	}
	if j.State == job.Succeeded && !evenIfSucceeded {
		return unsuitedf(j, "")
	}
	spec, template, err := tx.changedSpec(j, change.Change)
	if err != nil {
		return err
	}
	if err := tx.amendRunning(j, spec, change); err != nil {
		return err
	}
	before := j
	j = tx.Edit(j)
	j.Spec = spec
	if _, given := change.Options["mem"]; given {
		j.RaisedClaim = 0
		j.RaisedWhy = ""
	}
	if keyOf(j) != keyOf(before) && j.State != job.Running {
		if err := refuse(spec); err != nil {
			return err
		}
	}
	if setsCommand(change.Change) {
		j.Edited = true
		j.Template = template
	}
	if kind, read := change.Kinds[j.ID]; read {
		j.Kind = kind
	}
	_, setsAfter := change.Options["after"]
	_, setsAfterAny := change.Options["after-any"]
	if !setsAfter && !setsAfterAny {
		return nil
	}
	var given []int
	if setsAfter {
		given = spec.After
	}
	if setsAfterAny {
		given = slices.Concat(given, spec.AfterAny)
	}
	return tx.checkNewDependencies(j, given)
}

// checkNewDependencies is given the same ids for each job of a transaction.
func (tx *Tx) checkNewDependencies(j *job.Job, given []int) error {
	tx.dependencies += len(j.Spec.After) + len(j.Spec.AfterAny)
	if tx.dependencies > job.MaxDependencies {
		return api.UsageErrorf("%v", job.ErrDependencies)
	}
	asNew := job.Job{ID: j.ID, Spec: j.Spec, State: job.Queued} // so that a job which does not exist is an error
	doomed, err := tx.checkDependencies(&asNew)
	if err != nil {
		return err
	}
	if tx.upstream == nil {
		tx.upstream, err = tx.upstreamOf(given)
		if err != nil {
			return err
		}
	}
	if through, cyclic := tx.upstream[j.ID]; cyclic {
		return cycleError(j.ID, through)
	}
	if doomed != "" && j.State.Waiting() {
		tx.Move(j, job.Skipped, doomed)
	}
	return nil
}

// upstreamOf maps the given jobs, and all that they wait for, to a given one that does.
// It goes through ended jobs too, because a retry makes them wait again.
func (tx *Tx) upstreamOf(given []int) (map[int]int, error) {
	upstream := map[int]int{}
	for _, start := range given {
		for stack := []int{start}; len(stack) > 0; {
			id := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			if _, seen := upstream[id]; seen {
				continue
			}
			upstream[id] = start
			awaited, err := tx.awaitedBy(id)
			if err != nil {
				return nil, err
			}
			stack = append(stack, awaited...)
		}
	}
	return upstream, nil
}

func (tx *Tx) awaitedBy(id int) ([]int, error) {
	if j := tx.current(id); j != nil {
		return j.Spec.Awaited(), nil
	}
	ended, err := tx.q.store.EndedBetween(id, id)
	if len(ended) == 0 {
		return nil, err
	}
	return ended[0].Spec.Awaited(), nil
}

// changedSpec also gives the template that a new command was filled in from, if there is one.
func (tx *Tx) changedSpec(j *job.Job, typed api.Change) (spec job.Spec, template job.Words, err error) {
	filled, err := tx.q.fill(j, typed)
	if err != nil {
		return spec, nil, api.UsageErrorf("job %d: %v", j.ID, err)
	}
	spec, err = tx.applyToSpec(j, filled.Change)
	spec.Params = filled.params
	return spec, filled.template, err
}

func (tx *Tx) applyToSpec(j *job.Job, change api.Change) (job.Spec, error) {
	spec := j.Spec
	for name := range change.Options {
		if name == "hold" || name == "snapshot" {
			return spec, api.UsageErrorf("--%s can be given only when a job is added", name)
		}
		if !settableNow(j, name) {
			return spec, unsuitedf(j, "to change its --"+name+", first `cotenant requeue --hold` it")
		}
	}
	if change.Command != nil {
		if j.State == job.Running {
			return spec, unsuitedf(j, "to change its command, first `cotenant requeue --hold` it")
		}
		spec.Command = change.Command
		spec.Shell = change.Shell
	}
	if err := spec.SetAll(change.Options, tx.now); err != nil {
		return spec, api.UsageErrorf("%v", err)
	}
	spec.Priority += change.Raise
	// Without its context, whose CUDA_VISIBLE_DEVICES has had its say.
	spec, _, err := job.Prepare(spec, job.Context{})
	if err != nil {
		return spec, api.UsageErrorf("job %d: %v", j.ID, err)
	}
	return spec, nil
}

func (tx *Tx) limitSweeps(change api.Change) error {
	if change.Limit == nil {
		return nil
	}
	if len(change.Targets.Sweeps) == 0 || *change.Limit < 0 {
		return api.UsageErrorf("--limit is for sweeps, and takes 0 or more, as in: cotenant set s3 --limit 4")
	}
	for _, id := range change.Targets.Sweeps {
		record := tx.q.sweeps[id].Sweep
		record.Limit = *change.Limit
		tx.batch.Sweeps = append(tx.batch.Sweeps, record)
	}
	return nil
}
