package daemon

import (
	"context"
	"fmt"
	"time"

	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func (d *daemon) change(ctx context.Context, change api.Change) (api.Changed, error) {
	if change.Verb == api.Start {
		return d.startNow(ctx, change.Targets)
	}
	d.awaitPlan(ctx, firstReadingPatience, func() bool { return !d.observed && change.Verb == api.Set })
	rewrites, _ := onLoop(d, func() ([]queue.Rewrite, error) { return d.queue.Rewritten(change, time.Now()) }) // Apply meets the same error
	edit := queue.Edit{Change: change, Kinds: classify(rewrites)}
	return onLoop(d, func() (api.Changed, error) {
		d.replan()
		changed, err := d.queue.Apply(edit, d.refuse, time.Now())
		if err != nil && change.Verb == api.Cancel && d.cancelUnrecorded(changed.IDs) {
			err = fmt.Errorf("those that run are being stopped, but no waiting job was cancelled: %w", err)
		}
		return changed, err
	})
}

// cancelUnrecorded stops jobs whose cancellation the disk did not take, since they may be what fills it.
func (d *daemon) cancelUnrecorded(ids []int) (stopped bool) {
	for _, id := range ids {
		if r := d.runs[id]; r != nil {
			r.cancelled, stopped = true, true
			d.stop(d.queue.Live(id))
		}
	}
	return stopped
}

// startNow makes jobs urgent for one plan. Those that do not fit stay as they were.
func (d *daemon) startNow(ctx context.Context, targets api.Targets) (api.Changed, error) {
	const mostAtOnce = 64
	changed := api.Changed{IDs: []int{}, Refusals: []string{}}
	jobs, err := onLoop(d, func() ([]*job.Job, error) {
		jobs, err := d.queue.Select(targets, false)
		if len(jobs) > mostAtOnce {
			return nil, api.UsageErrorf("start takes at most %d jobs at once; raise the priority of more", mostAtOnce)
		}
		for _, j := range jobs {
			if j.Spec.Cluster == "" {
				d.urgent[j.ID] = true
			}
		}
		d.replan()
		return jobs, err
	})
	if err != nil {
		return changed, err
	}
	d.awaitPlan(ctx, firstReadingPatience, func() bool { return true })
	return onLoop(d, func() (api.Changed, error) {
		for _, before := range jobs {
			delete(d.urgent, before.ID)
			switch j, reason := d.queue.Live(before.ID), d.plan.reasons[before.ID]; {
			case !before.State.Waiting():
				changed.Refusals = append(changed.Refusals, fmt.Sprintf("job %d is not waiting: its state is %s", before.ID, before.State))
			case j == nil || len(j.Attempts) > len(before.Attempts):
				changed.IDs = append(changed.IDs, before.ID)
			case reason != nil:
				changed.Refusals = append(changed.Refusals, fmt.Sprintf("job %d cannot start now: %s", j.ID, reason))
			default:
				changed.Refusals = append(changed.Refusals, fmt.Sprintf("job %d cannot be started by hand now", j.ID))
			}
		}
		d.replan()
		return changed, nil
	})
}
