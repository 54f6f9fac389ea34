package daemon

import (
	"context"
	"fmt"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/base/login"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/worktree"
)

// Without persistence mode, a driver can take seconds to give its first answer.
const firstReadingPatience = 20 * time.Second

func (d *daemon) submit(ctx context.Context, submission job.Submission) (api.Receipt, error) {
	if n := len(submission.Specs); n == 0 || n > job.MaxSubmission {
		return api.Receipt{}, api.UsageErrorf("a submission holds from 1 to %d jobs, and this one has %d", job.MaxSubmission, n)
	}
	addition, err := d.readFolder(ctx, submission)
	if err != nil {
		return api.Receipt{}, err
	}
	// Whether a job could ever fit is known only once the GPUs are.
	d.awaitPlan(ctx, firstReadingPatience, func() bool { return !d.observed })
	return onLoop(d, func() (api.Receipt, error) {
		if d.followSettings(); d.settings.err != nil {
			return api.Receipt{}, fmt.Errorf("nothing was queued: %w", d.settings.err)
		}
		addition.Remarks = append(addition.Remarks, d.remarks(submission.Specs[0])...)
		receipt, err := d.queue.Add(addition, d.refuse, time.Now())
		if err == nil {
			d.warned = true
			d.replan()
		}
		return receipt, err
	})
}

func (d *daemon) readFolder(ctx context.Context, submission job.Submission) (queue.Addition, error) {
	addition := queue.Addition{Submission: submission, Kinds: make([]job.Kind, len(submission.Specs))}
	classifier := learn.NewClassifier(submission.Context)
	for i, spec := range submission.Specs {
		addition.Kinds[i] = classifier.Kind(spec, submission.Sweep)
	}
	if code, _ := worktree.Code(ctx, submission.Context.Dir); code.Known { // what git cannot tell stays unknown
		addition.Code = &code.Value
	}
	var err error
	if submission.Specs[0].Snapshot {
		addition.Snapshot, addition.Remarks, err = d.snapshots.Capture(ctx, submission.Context.Dir)
	}
	return addition, err
}

func (d *daemon) remarks(first job.Spec) (remarks []string) {
	remarks = d.fleet.Remarks(first)
	if !d.warned && !d.Embedded {
		if warning := login.Warning(); warning != "" {
			remarks = append(remarks, warning)
		}
	}
	if d.queue.Paused() {
		remarks = append(remarks, "the queue is paused, so nothing starts until `cotenant resume`")
	}
	return remarks
}

func (d *daemon) refuse(spec job.Spec) error {
	if spec.Cluster != "" {
		return d.refuseForCluster(spec)
	}
	if !d.observed {
		return nil
	}
	return d.gate.Refuse(admit.Request{Spec: spec})
}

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
