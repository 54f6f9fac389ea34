// Package daemon runs one queue. One goroutine, the loop, owns all of its state.
//
//	request ──▶ handler (routes.go) ──▶ on the loop: change the queue ──┐
//	a run ends ──▶ its goroutine (runs.go) ──▶ on the loop: note it  ───┼──▶ ask the monitor for a snapshot
//	a claim comes or goes; a job's time has come ───────────────────────┘
//
//	snapshot ──▶ measure the runs (measure.go) ──▶ record endings (endings.go) ──▶ plan (plan.go) ──▶ launch (launch.go)
//
// So every plan is made on a reading that is newer than its cause. Whatever can be slow, such as git, a
// job's folder or a hook, is touched from other goroutines, which post their results to the loop.
package daemon

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/insight/energy"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/instance"
	"cotenant/internal/job/worktree"
	"cotenant/internal/runner/slurm"
	"cotenant/internal/runner/supervisor"
	"cotenant/monitor"
)

// Options say how a daemon runs.
type Options struct {
	Paths       config.Paths
	OpenMonitor func(interval time.Duration) monitor.Source
	// Ready is called once the daemon serves.
	Ready func() error
	// LeaveAfter is how long it stays with nothing to do; 0 is for ever.
	LeaveAfter time.Duration
	// Embedded is for a daemon that ends with the program around it: it is neither guarded nor replaced.
	Embedded bool
}

// A Handover is Run's error when a newer binary has called. The caller should run that one in its place.
type Handover struct{ Path string }

func (h Handover) Error() string { return "handing over to " + h.Path }

var errFinished = errors.New("the daemon has no more to do")

type daemon struct {
	Options
	ctx     context.Context
	end     context.CancelCauseFunc
	build   instance.Build
	started time.Time
	lock    *instance.Lock
	inbox   chan func()
	// busy counts the goroutines that a clean end waits for.
	busy sync.WaitGroup

	settings  settings
	queue     *queue.Queue
	source    monitor.Source
	gate      *admit.Gate
	fleet     *slurm.Fleet
	recorder  *history.Recorder
	energy    energy.Meter
	lessons   *lessons
	snapshots worktree.Snapshots
	pool      *supervisor.Pool
	server    server
	hooks     *hooks
	guard     guard

	runs     map[int]*run // by job
	streaks  streaks
	plan     plan
	urgent   map[int]bool // jobs that `start` asks for, until the next plan
	observed bool         // there has been a snapshot
	// planned is nil, or is closed by the plan that a change has asked for. committed is closed by the next commit.
	planned, committed chan struct{}
	wake               *time.Timer

	problem     string // why the queue cannot be written to
	warned      bool   // of a logout that would kill the jobs
	lastRequest time.Time
	chores      chores
}

// Run serves a queue until the context ends. Running jobs go on without it.
func Run(ctx context.Context, options Options) error {
	if err := instance.MakeState(options.Paths); err != nil {
		return err
	}
	lock, err := instance.Acquire(options.Paths)
	if err != nil {
		return err
	}
	defer lock.Release()
	q, err := queue.Open(options.Paths.State)
	if err != nil {
		return err
	}
	defer q.Close()

	d := newDaemon(ctx, options, lock, q)
	defer d.close()
	if err := d.listen(); err != nil {
		return err
	}
	if err := options.Ready(); err != nil {
		return err
	}
	log.Printf("cotenant %s serves %s", d.build.Version, options.Paths.State)
	d.adopt()
	d.loop()
	cause := context.Cause(d.ctx)
	log.Printf("leaving: %v", cause)
	if handover, ok := errors.AsType[Handover](cause); ok {
		return handover
	}
	return nil
}

func newDaemon(ctx context.Context, options Options, lock *instance.Lock, q *queue.Queue) *daemon {
	paths := options.Paths
	d := &daemon{
		Options: options, build: instance.ThisBuild(), started: time.Now(), lastRequest: time.Now(), lock: lock, queue: q,
		inbox: make(chan func()), runs: map[int]*run{}, streaks: streaks{}, urgent: map[int]bool{},
		planned: make(chan struct{}), committed: make(chan struct{}), wake: time.NewTimer(time.Hour),
		lessons: newLessons(paths), snapshots: worktree.NewSnapshots(paths), pool: supervisor.NewPool(paths),
	}
	d.ctx, d.end = context.WithCancelCause(ctx)
	d.settings.reload(paths)
	d.source = options.OpenMonitor(d.settings.Monitor.Interval)
	d.gate = admit.NewGate(paths, d.settings.Settings)
	d.fleet = slurm.NewFleet(d.ctx, paths, d.settings.Settings, func() { d.post(d.replan) })
	d.recorder = history.NewRecorder(paths, d.settings.Settings, func(err error) { log.Printf("history: %v", err) })
	d.hooks = startHooks(d.ctx, &d.busy)
	q.OnCommit = d.afterCommit
	return d
}

func (d *daemon) loop() {
	tick, ledgerPoll := time.NewTicker(admit.HeartbeatEvery), time.NewTicker(admit.LedgerEvery)
	defer tick.Stop()
	defer ledgerPoll.Stop()
	for polling := true; d.ctx.Err() == nil; {
		select {
		case <-d.ctx.Done():
		case work := <-d.inbox:
			work()
		case snapshot := <-d.source.Snapshots():
			d.onSnapshot(snapshot)
		case <-d.wake.C:
			d.replan()
		case <-ledgerPoll.C:
			if d.gate.LedgerChanged() {
				d.replan()
			}
		case <-tick.C:
			d.keepHouse()
		}
		if wanted := len(d.plan.reasons) > 0; wanted != polling {
			if polling = wanted; polling {
				ledgerPoll.Reset(admit.LedgerEvery)
			} else {
				ledgerPoll.Stop()
			}
		}
	}
}

func (d *daemon) onSnapshot(snapshot monitor.Snapshot) {
	view := d.gate.Observe(snapshot)
	if !d.observed {
		d.observed = true
		d.recallDemand()
	}
	d.recorder.Add(view)
	d.measure(d.energy.Add(view))
	d.recordEndings()
	d.handleOverruns()
	d.makePlan()
	d.guard.keep(d)
	if d.planned != nil {
		close(d.planned)
		d.planned = nil
	}
}

// replan asks for a snapshot, on which a plan is then made.
func (d *daemon) replan() {
	if d.planned == nil {
		d.planned = make(chan struct{})
	}
	d.source.Refresh()
}

// post has the loop run a function, unless the daemon is ending.
func (d *daemon) post(work func()) bool {
	select {
	case d.inbox <- work:
		return true
	case <-d.ctx.Done():
		return false
	}
}

// commit is for the daemon's own changes, which it tries again with each snapshot until the disk takes them.
func (d *daemon) commit(tx *queue.Tx) bool {
	err := tx.Commit()
	if err != nil && err.Error() != d.problem {
		d.problem = err.Error()
		log.Print(err)
	}
	return err == nil
}

func (d *daemon) close() {
	d.end(errFinished)
	d.server.close()
	d.guard.dismiss()
	d.busy.Wait()
	d.saveUsage()
	d.gate.Close()
	d.source.Close()
	d.recorder.Close()
}
