package queue

import (
	"slices"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// These change nothing about an attempt that has begun.
var settableWhileRunning = []string{"name", "priority", "retries"}

func (tx *Tx) set(j *job.Job, change api.Change, evenIfSucceeded bool, rules Rules) error {
	if len(change.Options) == 0 && change.Raise == 0 && change.Command == nil {
		return unsuitedf(j, "there is nothing to set")
	}
	if j.State == job.Succeeded && !evenIfSucceeded {
		return unsuitedf(j, "")
	}
	spec, err := tx.changedSpec(j, change)
	if err != nil {
		return err
	}
	before := j
	j = tx.Edit(j)
	j.Spec = spec
	if _, given := change.Options["mem"]; given {
		j.RaisedClaim, j.RaisedWhy = 0, ""
	}
	if keyOf(j) != keyOf(before) && j.State != job.Running {
		if err := rules.Refuse(spec); err != nil {
			return err
		}
	}
	if j.Edited = j.Edited || change.Command != nil; change.Command != nil || spec.GPUs != before.Spec.GPUs {
		if tx.classified != j.Context {
			context, err := tx.q.Context(j)
			if err != nil {
				return err
			}
			tx.classified, tx.classify = j.Context, rules.Classifier(context)
		}
		j.Kind = tx.classify(spec, tx.q.Template(j))
	}
	if _, given := change.Options["after"]; given {
		if tx.dependencies += len(spec.After); tx.dependencies > job.MaxDependencies {
			return api.UsageErrorf("%v", job.ErrDependencies)
		}
		probe := job.Job{ID: j.ID, Spec: spec, State: job.Queued} // so that a job which does not exist is an error
		doomed, err := tx.checkDependencies(&probe)
		if doomed != "" && j.State.Waiting() {
			tx.Move(j, job.Skipped, doomed)
		}
		return err
	}
	return nil
}

func (tx *Tx) changedSpec(j *job.Job, change api.Change) (job.Spec, error) {
	spec := j.Spec
	for name := range change.Options {
		if name == "hold" || name == "snapshot" {
			return spec, api.UsageErrorf("--%s can be given only when a job is added", name)
		}
		if j.State == job.Running && !slices.Contains(settableWhileRunning, name) {
			return spec, unsuitedf(j, "to change its --"+name+", first `cotenant requeue --hold` it")
		}
	}
	if change.Command != nil {
		if j.State == job.Running {
			return spec, unsuitedf(j, "to change its command, first `cotenant requeue --hold` it")
		}
		spec.Command, spec.Shell = change.Command, change.Shell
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
