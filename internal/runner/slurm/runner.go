package slurm

import (
	"cmp"
	"context"

	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// Prepare counts the attempt against its cluster's room. Slurm hears of it only after Run.
func (f *Fleet) Prepare(launch runner.Launch) (runner.Handle, error) { return f.handle(launch), nil }

// Adopt takes up the attempts that an earlier fleet was given, whether or not it submitted them.
func (f *Fleet) Adopt(launches []runner.Launch) []runner.Handle {
	var ids []runner.ID
	var handles []runner.Handle
	for _, launch := range launches {
		ids = append(ids, launch.ID)
		handles = append(handles, f.handle(launch))
	}
	ForgetAllBut(f.paths, ids)
	return handles
}

// A handle is the daemon's side of one attempt on a cluster.
type handle struct {
	watcher *watcher
	attempt *run
}

func (f *Fleet) handle(launch runner.Launch) handle {
	w := f.watcher(launch.Cluster)
	r := &run{statuses: make(chan Status, 1), cause: launch.Stop, unrecorded: true}
	r.Job = Job{
		Run: launch.ID, Name: launch.Spec.Name, Need: launch.Need, Order: launch.Order,
		Grace: launch.Spec.Grace.Or(job.DefaultGrace), Stopping: launch.Stop != "",
	}
	w.locked(func() {
		r.request, _ = w.load.take(launch.Need)
		w.runs[launch.ID.Token] = r
	})
	return handle{w, r}
}

func (h handle) Run(ctx context.Context, report func(runner.Status)) (runner.Outcome, error) {
	h.change(func() { h.attempt.unrecorded = false })
	for {
		select {
		case <-ctx.Done():
			return runner.Outcome{}, ctx.Err()
		case status := <-h.attempt.statuses:
			report(runner.Status{Started: status.Started, SlurmID: status.SlurmID, Node: status.Node, Reason: status.Reason})
			if outcome, ended := status.Exit.Get(); ended {
				return outcome, nil
			}
		}
	}
}

// Stop ends the attempt at once if it has not started, and otherwise once its controller can pass that on.
func (h handle) Stop(cause job.Stop) {
	h.change(func() {
		h.attempt.Stopping = true
		h.attempt.cause = cmp.Or(h.attempt.cause, cause)
	})
}

func (h handle) Forget() {
	h.watcher.locked(func() { delete(h.watcher.runs, h.attempt.Run.Token) })
	Forget(h.watcher.paths, h.attempt.Run)
}

func (h handle) change(edit func()) {
	h.watcher.locked(edit)
	nudge(h.watcher.toLook)
	nudge(h.watcher.toTalk)
}
