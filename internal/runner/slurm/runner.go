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
	removeMarksExcept(f.paths, ids)
	return handles
}

// A handle is the daemon's side of one attempt on a cluster.
type handle struct {
	watcher *watcher
	attempt *attempt
}

func (f *Fleet) handle(launch runner.Launch) handle {
	w := f.watcher(launch.Cluster)
	a := &attempt{Launch: launch, statuses: make(chan standing, 1), unrecorded: true}
	w.locked(func() {
		a.allocation, _ = w.load.take(launch.Need)
		w.attempts[launch.ID.Token] = a
	})
	return handle{w, a}
}

func (h handle) Run(ctx context.Context, report func(runner.Status)) (runner.Outcome, error) {
	h.change(func() { h.attempt.unrecorded = false })
	for {
		select {
		case <-ctx.Done():
			return runner.Outcome{}, ctx.Err()
		case status := <-h.attempt.statuses:
			report(status.Status)
			if outcome, ended := status.Outcome.Get(); ended {
				return outcome, nil
			}
		}
	}
}

// Stop ends the attempt at once if it has not started, and otherwise once its controller can pass that on.
func (h handle) Stop(cause job.Stop) {
	h.change(func() { h.attempt.Stop = cmp.Or(h.attempt.Stop, cause) })
}

func (h handle) Forget() {
	h.watcher.locked(func() { delete(h.watcher.attempts, h.attempt.ID.Token) })
	marksOf(h.watcher.paths, h.attempt.ID).remove()
}

func (h handle) change(edit func()) {
	h.watcher.locked(edit)
	wakeUp(h.watcher.toLook)
	wakeUp(h.watcher.toTalk)
}
