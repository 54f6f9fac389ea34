package daemon

import (
	"context"
	"fmt"

	"cotenant/internal/admit/learn"
	"cotenant/internal/base/text"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func (s *service) change(ctx context.Context, change api.Change) (api.Changed, error) {
	switch change.Verb {
	case api.Start:
		return s.start(ctx, change.Targets)
	case api.Set:
		return s.set(ctx, change)
	case api.Retry:
		if change.FreshSnapshot {
			return s.retryWithFreshSnapshots(ctx, change)
		}
	}
	return onLoop(s, func(d *daemon) (api.Changed, error) { return apply(d, queue.Edit{Change: change}) })
}

func apply(d *daemon, edit queue.Edit) (api.Changed, error) {
	claims := claimAmender{gate: d.gate}
	edit.AmendClaim = claims.amend
	edit.CheckLoan = func(j *job.Job, changed job.Spec) error {
		return d.attempts.checkLoan(j, changed, d.settings.Queue.Overrun)
	}
	changed, err := d.queue.Apply(edit, d.refuse, d.now())
	if err != nil {
		claims.undo()
	}
	d.replan()
	if err != nil && edit.Verb == api.Cancel && d.attempts.cancelUnrecorded(changed.IDs) {
		err = fmt.Errorf("those that run are being stopped, but no waiting job was cancelled: %w", err)
	}
	return changed, err
}

func (s *service) set(ctx context.Context, change api.Change) (api.Changed, error) {
	// Apply meets the same error, unless this is a repeat of a change that was made.
	rewrites, _ := onLoop(s, func(d *daemon) ([]queue.Rewrite, error) { return d.queue.Rewritten(change, d.now()) })
	edit := queue.Edit{Change: change, Kinds: classify(rewrites)}
	// If a folder hung until the client gave up, its user takes the jobs for unchanged.
	if err := ctx.Err(); err != nil {
		return api.Changed{}, err
	}
	s.readSettings(ctx)
	return withKnownGPUs(ctx, s, func(d *daemon) (api.Changed, error) { return apply(d, edit) })
}

// classify reads the jobs' folders, so it is not for the loop.
func classify(rewrites []queue.Rewrite) map[int]job.Kind {
	kinds := map[int]job.Kind{}
	var classifier *learn.Classifier
	for i, rewrite := range rewrites {
		if i == 0 || rewrite.ContextKey != rewrites[i-1].ContextKey {
			classifier = learn.NewClassifier(rewrite.Context)
		}
		kinds[rewrite.ID] = classifier.Kind(rewrite.Spec, rewrite.Sweep)
	}
	return kinds
}

// An urgentJob is one that `start` names, as it was then.
type urgentJob struct {
	*job.Job
	// passes are the jobs that it still had to wait for.
	passes []*job.Job
}

// start makes jobs urgent for one plan. Those that do not fit stay as they were.
func (s *service) start(ctx context.Context, targets api.Targets) (api.Changed, error) {
	s.readSettings(ctx)
	urgent, err := onLoop(s, func(d *daemon) ([]urgentJob, error) { return makeUrgent(d, targets) })
	if err != nil {
		return api.Changed{}, err
	}
	s.awaitPlan(ctx, waitForDriver, func(*daemon) bool { return true })
	return onLoop(s, func(d *daemon) (api.Changed, error) {
		changed := api.Changed{IDs: []int{}, Refusals: []string{}}
		for _, u := range urgent {
			d.waitlist.setUrgent(u.ID, false)
			if refusal := whyNotStarted(d, u.Job); refusal != "" {
				changed.Refusals = append(changed.Refusals, refusal)
				continue
			}
			changed.IDs = append(changed.IDs, u.ID)
			if len(u.passes) > 0 {
				changed.Remarks = append(changed.Remarks, u.remark())
			}
		}
		d.replan()
		return changed, nil
	})
}

func makeUrgent(d *daemon, targets api.Targets) ([]urgentJob, error) {
	const mostAtOnce = 64
	jobs, err := d.queue.Select(targets, false)
	switch {
	case err != nil:
		return nil, err
	case len(jobs) > mostAtOnce:
		return nil, api.UsageErrorf("start takes at most %d jobs at once; raise the priority of more", mostAtOnce)
	case !d.settings.loaded:
		return nil, fmt.Errorf("nothing was started: %w", d.settings.err)
	}
	urgent := make([]urgentJob, len(jobs))
	for i, j := range jobs {
		urgent[i] = urgentJob{Job: j, passes: d.queue.Blockers(j)}
		d.waitlist.setUrgent(j.ID, !forCluster(j))
	}
	d.replan()
	return urgent, nil
}

// whyNotStarted is "" for a job that has started since it was as given.
func whyNotStarted(d *daemon, before *job.Job) string {
	if !before.State.Waiting() {
		return fmt.Sprintf("job %d is not waiting: its state is %s", before.ID, before.State)
	}
	j, err := d.queue.Find(before.ID)
	if err == nil && len(j.Attempts) > len(before.Attempts) {
		return ""
	}
	if reason := d.waitlist.reasons[before.ID]; reason != nil {
		return fmt.Sprintf("job %d cannot start now: %s", before.ID, reason)
	}
	return fmt.Sprintf("job %d cannot be started by hand now", before.ID)
}

func (u urgentJob) remark() string {
	const mostNamed = 3
	var names []string
	for _, passed := range u.passes[:min(len(u.passes), mostNamed)] {
		names = append(names, fmt.Sprintf("job %d (%s)", passed.ID, text.Clean(passed.Spec.Name)))
	}
	if more := len(u.passes) - mostNamed; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return fmt.Sprintf("job %d was started ahead of %s, whose success it was to wait for", u.ID, text.List(names))
}
