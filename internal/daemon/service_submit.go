package daemon

import (
	"context"
	"errors"
	"fmt"

	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/base/login"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/worktree"
	"cotenant/internal/runner"
)

func (s *service) submit(ctx context.Context, submission job.Submission) (api.Receipt, error) {
	if n := len(submission.Specs); n == 0 || n > job.MaxSubmission {
		return api.Receipt{}, api.UsageErrorf("a submission holds from 1 to %d jobs, and this one has %d", job.MaxSubmission, n)
	}
	addition, err := s.readFolder(ctx, submission)
	if err != nil {
		return api.Receipt{}, err
	}
	addition.Remarks = append(addition.Remarks, runner.Remarks(submission)...)
	logoutWarning := s.logoutWarning()
	s.readSettings(ctx)
	return withKnownGPUs(ctx, s, func(d *daemon) (api.Receipt, error) {
		if d.settings.err != nil {
			return api.Receipt{}, fmt.Errorf("nothing was queued: %w", d.settings.err)
		}
		for i, spec := range addition.Specs {
			addition.Specs[i] = spec.WithDefaultMemory(d.settings.Queue.DefaultMem)
		}
		remarked := addition
		remarked.Remarks = append(remarked.Remarks, d.clusters.Remarks(submission.Specs[0])...)
		remarked.Remarks = append(remarked.Remarks, addition.Specs[0].CapRemarks()...)
		remarked.Remarks = append(remarked.Remarks, logoutWarning...)
		if d.queue.Paused() {
			remarked.Remarks = append(remarked.Remarks, "the queue is paused, so nothing starts until `cotenant resume`")
		}
		receipt, err := d.queue.Add(remarked, d.refuse, d.now())
		if err == nil {
			s.warned.Store(true)
			d.replan()
		}
		return receipt, err
	})
}

// withKnownGPUs is onLoop for a change that is refused if its job could never fit. The GPUs may have been
// changed since the daemon let go of them, so only a current reading can refuse.
func withKnownGPUs[T any](ctx context.Context, s *service, change func(*daemon) (T, error)) (T, error) {
	s.awaitPlan(ctx, waitForDriver, func(d *daemon) bool { return !d.readings.ever })
	var outdated bool
	result, err := onLoop(s, func(d *daemon) (T, error) {
		result, err := change(d)
		_, refused := errors.AsType[admit.Refusal](err)
		outdated = refused && !d.readings.current
		if outdated {
			d.askForPlan()
		}
		return result, err
	})
	if !outdated {
		return result, err
	}
	s.awaitPlan(ctx, waitForDriver, func(d *daemon) bool { return !d.readings.current })
	return onLoop(s, change)
}

func (s *service) readFolder(ctx context.Context, submission job.Submission) (queue.Addition, error) {
	addition := queue.Addition{Submission: submission, Kinds: make([]job.Kind, len(submission.Specs))}
	classifier := learn.NewClassifier(submission.Context)
	for i, spec := range submission.Specs {
		addition.Kinds[i] = classifier.Kind(spec, submission.Sweep)
	}
	code, _ := worktree.Code(ctx, submission.Context.Dir) // what git cannot tell stays unknown
	if code.Known {
		addition.Code = &code.Value
	}
	if submission.Specs[0].Snapshot {
		var err error
		addition.Snapshot, addition.Remarks, err = worktree.NewSnapshots(s.d.options.Paths).Capture(ctx, submission.Context.Dir)
		if err != nil {
			return addition, err
		}
		addition.Remarks = append(addition.Remarks, submission.UnseenCopyRemarks()...)
	}
	// If the folder hung until the client gave up, its user takes the jobs for not queued.
	return addition, ctx.Err()
}

func (s *service) logoutWarning() []string {
	if s.warned.Load() || s.d.options.Embedded {
		return nil
	}
	warning := login.Warning()
	if warning == "" {
		return nil
	}
	return []string{warning}
}
