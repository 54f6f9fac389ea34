package daemon

import (
	"fmt"

	"cotenant/config"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/worktree"
	"cotenant/internal/runner"
)

// A follower does, off the loop, all of an attempt's work that touches the job's folder or waits for its runner.
// It works on its own copies, and posts what it finds to the loop.
type follower struct {
	attempts *attempts
	attempt  *attempt // of which it reads only the id, the handle, the metrics and stopAsked

	job        *job.Job
	context    job.Context
	contextErr error
	sweep      *job.Sweep
	isProbe    bool
	logSize    config.Bytes
	codeNoted  bool
	// These are closed when noteCode and enterSnapshot return, and are nil if they were not begun in the background.
	noted, entered <-chan struct{}
}

func (a *attempts) newFollower(j *job.Job, isProbe bool, logSize config.Bytes) *follower {
	f := &follower{
		attempts:  a,
		attempt:   newAttempt(j, isProbe),
		job:       j,
		sweep:     a.queue.Template(j),
		isProbe:   isProbe,
		logSize:   logSize,
		codeNoted: j.Last().Node != "",
	}
	f.attempt.metrics = newMetricWatch(f.attempt.id.Log(a.paths), j.Spec.Metrics)
	f.context, f.contextErr = a.queue.Context(j)
	return f
}

func (f *follower) onCluster() bool { return f.job.Last().Cluster != "" }

func (f *follower) run() {
	stopWatching := f.attempt.metrics.start(f.attempts.loop.ctx)
	outcome, err := f.attempt.handle.Run(f.attempts.loop.ctx, f.report)
	stopWatching()
	if err != nil {
		f.attempt.metrics.save()
		return // the daemon is ending, and the next one adopts it
	}
	if f.noted != nil {
		_ = f.await(f.noted, waitForFolder) // its code then stays unknown
	}
	defer f.explainSlowDelivery().Stop()
	if f.entered != nil {
		<-f.entered
	}
	ending := f.gather(outcome)
	f.attempts.loop.post(func() { f.attempts.ended(f.attempt, ending) })
}

func (f *follower) amend(edit func(*job.Job)) {
	f.attempts.loop.post(func() { f.attempts.amend(f.attempt, edit) })
}

// order is the runner's Launch.Order.
func (f *follower) order() (runner.Order, error) {
	if f.contextErr != nil {
		return runner.Order{}, f.contextErr
	}
	order := runner.NewOrder(f.job.Spec, f.context)
	order.LogSize = f.logSize
	if !f.onCluster() {
		if err := f.checkFiles(order); err != nil {
			return runner.Order{}, err
		}
		order.Cap = f.preload()
	}
	switch {
	case f.job.Snapshot == "":
		return order, nil
	case f.onCluster():
		return f.enterSnapshot(order)
	}
	return f.enterSnapshotInTime(order)
}

func (f *follower) enterSnapshot(inRealFolder runner.Order) (runner.Order, error) {
	spec := f.job.Spec.WithCopiersByName()
	context, command, err := worktree.NewSnapshots(f.attempts.paths).Enter(f.job.Snapshot, f.job.ID, f.context, spec.Command)
	if err != nil {
		return runner.Order{}, fmt.Errorf("its snapshot: %w", err)
	}
	spec.Command = command
	order := runner.NewOrder(spec, context)
	order.Output = inRealFolder.Output
	order.LogSize = inRealFolder.LogSize
	order.Cap = inRealFolder.Cap
	return order, nil
}

// checkKind withdraws a launch whose claim was learned from files that have since been edited.
func (f *follower) checkKind(kind job.Kind) error {
	if kind == f.job.Kind {
		return nil
	}
	f.amend(func(j *job.Job) { j.Kind = kind })
	if f.job.Spec.Memory.Auto && !f.isProbe && kind.Memory != f.job.Kind.Memory {
		return runner.Withdrawal("its files have changed, so its claim is learned afresh")
	}
	return nil
}

func (f *follower) report(status runner.Status) {
	if f.onCluster() {
		f.attempts.loop.post(func() { f.attempts.noteStatus(f.attempt, status) })
	}
	if !status.Started.IsZero() && !f.codeNoted {
		f.codeNoted = true
		f.noted = inBackground(f.noteCode)
	}
}

// noteCode records which code the job started with.
func (f *follower) noteCode() {
	if f.job.Code == nil {
		return
	}
	code := *f.job.Code
	changed := false
	if f.job.Snapshot == "" {
		ctx := f.attempts.loop.ctx
		now, _ := worktree.Code(ctx, f.context.Dir) // what git cannot tell stays unknown
		if !now.Known {
			return
		}
		changed = worktree.Changed(ctx, f.context.Dir, code, now.Value)
		code = now.Value
	}
	f.amend(func(j *job.Job) {
		j.Last().Code = &code
		j.Last().CodeChanged = changed
		if changed {
			j.Note("its code changed between its submission and its start; --snapshot would have kept it")
		}
	})
}

// gather reads what an ended attempt has left.
func (f *follower) gather(outcome runner.Outcome) queue.Ending {
	ending := queue.Ending{Outcome: outcome, Metrics: f.attempt.metrics.finish()}
	if f.job.Snapshot != "" {
		f.leaveSnapshot(&ending)
	}
	// Only now are a snapshot's outputs where its user will look.
	if outcome.Kind == runner.Finished && outcome.Code.Value != 0 {
		f.readFailure(&ending)
	}
	return ending
}

func (f *follower) leaveSnapshot(ending *queue.Ending) {
	notes, err := worktree.NewSnapshots(f.attempts.paths).Leave(f.job.ID)
	ending.Notes = append(ending.Notes, notes...)
	if err != nil {
		ending.Undelivered = err.Error()
		return
	}
	// Outside the work tree, nothing has looked for the links that it copied.
	program := f.job.Spec.UnseenCopy(f.context.ScriptReader())
	if program != "" {
		ending.Doubt = program + " may have copied only its snapshot's links, and left the real things in the work tree"
	}
}
