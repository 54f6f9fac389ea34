package daemon

import (
	"errors"
	"math"
	"time"

	"cotenant/internal/admit/learn"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// A call into a hung mount cannot be interrupted. So a follower makes it in the background, and may go on without it.

const stalledReason = "its folder or its files do not answer, as on a hung mount: it starts once they do"

const undeliveredReason = "it has ended, and its outputs are still on their way from its snapshot to its folder, which is slow or on a hung mount"

var errNoAnswer = errors.New("no answer came in time")

// await gives errNoAnswer after the time, and a Withdrawal if the attempt is stopped or the daemon ends.
func (f *follower) await(done <-chan struct{}, longest time.Duration) error {
	select {
	case <-done:
		return nil
	case <-time.After(waitForFolderWhenStopped):
	}
	select {
	case <-done:
		return nil
	case <-time.After(longest - waitForFolderWhenStopped):
		return errNoAnswer
	case <-f.attempt.stopAsked.Done():
	case <-f.attempts.loop.ctx.Done():
	}
	return runner.Withdrawal("stopped before it started")
}

// checkFiles touches all that the supervisor will, which could heed no stop and no time limit while it hung there.
func (f *follower) checkFiles(order runner.Order) error {
	if err := f.readOrStall(queue.FolderStall(f.job), order.TouchFolder); err != nil {
		return err
	}
	var kind job.Kind
	err := f.readOrStall(queue.FilesStall(f.job), func() {
		order.TouchFiles()
		kind = learn.NewClassifier(f.context).Kind(f.job.Spec, f.sweep)
	})
	if err != nil {
		return err
	}
	return f.checkKind(kind)
}

// readOrStall withdraws the launch if a read hangs. Until that returns, like jobs are given no room either.
func (f *follower) readOrStall(stall queue.Stall, read func()) error {
	a := f.attempts
	done := inBackground(read)
	err := f.await(done, waitForFolder)
	if err == nil {
		return nil
	}
	a.loop.post(func() { a.queue.BeginStall(stall) })
	go func() {
		<-done
		a.loop.post(func() {
			a.queue.EndStall(stall)
			a.replan()
		})
	}()
	return runner.Withdrawal(stalledReason)
}

// enterSnapshotInTime allows as long as the job may run, since a large copy is slow on any disk.
func (f *follower) enterSnapshotInTime(inRealFolder runner.Order) (runner.Order, error) {
	longest := time.Duration(math.MaxInt64)
	if inRealFolder.TimeLimit > 0 {
		longest = max(inRealFolder.TimeLimit, waitForFolder)
	}
	var order runner.Order
	var enterErr error
	f.entered = inBackground(func() { order, enterErr = f.enterSnapshot(inRealFolder) })
	err := f.await(f.entered, longest)
	if errors.Is(err, errNoAnswer) {
		return runner.Order{}, errors.New("its snapshot was not ready within its time limit")
	}
	if err != nil {
		return runner.Order{}, err
	}
	return order, enterErr
}

// explainSlowDelivery gives the job a reason unless the timer is stopped in time. Its GPUs are free already.
func (f *follower) explainSlowDelivery() *time.Timer {
	return time.AfterFunc(waitForFolder, func() {
		if f.job.Snapshot != "" {
			f.attempts.loop.post(func() { f.attempt.standing = undeliveredReason })
		}
	})
}
