// Package daemon runs one queue. It is a loop over a few parts, each of which owns its state.
//
//	a request (service) changes the queue ──┐
//	an attempt ends (follower)            ──┼──▶ readings: ask the monitor for a snapshot
//	a claim comes or goes; a time has come ─┘
//
//	snapshot ──▶ attempts: measure, record endings ──▶ waitlist: line up ──▶ plan ──▶ attempts: launch
//
// So every plan is made on a reading that is newer than its cause. The loop touches no disk but the state folder's and
// the ledger's. The settings files, a job's folder, git and hooks are left to other goroutines, which post to the loop.
package daemon

import (
	"context"
	"errors"
	"log"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/insight/energy"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/internal/runner"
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

	d := newDaemon(ctx, options, q, time.Now)
	defer d.close()
	socket := newServer(options.Paths, newService(d).routes())
	defer socket.close()
	defer d.loop.end(errFinished)
	if err := socket.listen(); err != nil {
		return err
	}
	if err := options.Ready(); err != nil {
		return err
	}
	log.Printf("cotenant %s serves %s", instance.Version(), options.Paths.State)
	d.run(func() {
		if err := lock.Keep(); err != nil {
			d.loop.end(err)
			return
		}
		if err := socket.listen(); err != nil {
			log.Print(err)
		}
	})
	cause := context.Cause(d.loop.ctx)
	log.Printf("leaving: %v", cause)
	if handover, ok := errors.AsType[Handover](cause); ok {
		return handover
	}
	return nil
}

// A daemon joins the parts. Only its loop's goroutine may use them, but for the settingsReader.
type daemon struct {
	options Options
	now     func() time.Time
	loop    *loop

	settingsReader *settingsReader
	settings       *settings
	queue          *queue.Queue
	writer         *writer
	readings       *readings
	gate           *admit.Gate
	clusters       *slurm.Fleet
	estimates      *estimates
	waitlist       *waitlist
	attempts       *attempts
	recorder       *history.Recorder
	energy         energy.Meter
	hooks          *hooks
	announced      *announced
	guard          *guard
	cleaner        *cleaner
	bookings       *bookings
	metricBacklog  metricBacklog

	planned, committed event
	usedAt             time.Time // when it last had a request or a job
}

func newDaemon(ctx context.Context, options Options, q *queue.Queue, now func() time.Time) *daemon {
	paths := options.Paths
	d := &daemon{options: options, now: now, loop: newLoop(ctx), queue: q, writer: &writer{}, usedAt: now()}
	d.settingsReader = startSettingsReader(d.loop.ctx, paths)
	d.settingsReader.catchUp(ctx, waitForSettings)
	d.settings = d.settingsReader.latest.Load()
	d.readings = openReadings(options.OpenMonitor, d.settings.Monitor.Interval)
	d.gate = admit.NewGate(paths, d.settings.Settings)
	d.gate.SpellTime = api.Stamp
	d.clusters = slurm.NewFleet(d.loop.ctx, paths, d.settings.Settings, func() { d.loop.post(d.replan) })
	d.estimates = newEstimates(paths)
	d.waitlist = newWaitlist(q, d.estimates)
	d.attempts = &attempts{
		loop: d.loop, now: now, paths: paths, queue: q, writer: d.writer, estimates: d.estimates, meter: d.gate, replan: d.replan,
		runners: runners{local: supervisor.NewPool(paths), cluster: d.clusters},
		byJob:   map[int]*attempt{},
		streaks: streaks{},

		capsByDefault: d.settings.Queue.Cap,
	}
	d.recorder = history.NewRecorder(paths, d.settings.Settings, func(err error) { log.Printf("history: %v", err) })
	d.hooks = startHooks(d.loop, paths)
	d.announced = recallAnnounced(paths, now())
	d.guard = newGuard(d.loop, paths)
	d.cleaner = newCleaner(d.loop, paths, q)
	d.bookings = newBookings(paths, d.gate.Observer)
	d.bookings.tend(now())
	q.OnCommit = d.afterCommit
	d.askForPlan()
	return d
}

// run is the loop. It calls checkFiles once a second.
func (d *daemon) run(checkFiles func()) {
	d.attempts.adopt(d.settings.Keep.LogSize)
	tick := time.NewTicker(admit.HeartbeatEvery)
	saveUsage := time.NewTicker(saveUsageEvery)
	rereadEstimates := time.NewTicker(rereadEstimatesEvery)
	var planAgain, pollLedger <-chan time.Time
	for d.loop.ctx.Err() == nil {
		select {
		case <-d.loop.ctx.Done():
		case work := <-d.loop.inbox:
			work()
		case snapshot := <-d.readings.source.Snapshots():
			planAgain = d.alarm(d.onSnapshot(snapshot))
		case <-planAgain:
			d.replan()
		case <-pollLedger:
			pollLedger = nil
			if d.gate.LedgerChanged() {
				d.replan()
			}
		case <-d.settingsReader.changed:
			d.followSettings()
		case <-tick.C:
			checkFiles()
			d.onTick(d.now())
		case <-saveUsage.C:
			d.attempts.saveUsage()
		case <-rereadEstimates.C:
			d.estimates.reread()
		}
		if pollLedger == nil && d.waitlist.waitsForRoom() {
			pollLedger = time.After(admit.LedgerEvery)
		}
	}
}

// alarm never rings for the zero time.
func (d *daemon) alarm(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(at.Sub(d.now()))
}

// onSnapshot returns when to plan again, or zero.
func (d *daemon) onSnapshot(snapshot monitor.Snapshot) (next time.Time) {
	view := d.gate.Observe(snapshot)
	if !d.readings.ever {
		d.recallDemand()
	}
	d.readings.arrived(d.hasWork() || d.bookings.anyBegun(d.now()) || inUse(view, d.settings.Admission.IdleUtil), d.now())
	admit.LetGoOfClosed(d.readings.source, view)
	if d.readings.hasLetGo {
		d.gate.LedgerChanged() // so that only a later change makes it look in
	}
	d.recorder.Add(view)
	d.announceFindings(d.recorder.Findings())
	d.attempts.measure(d.energy.Add(view))
	d.attempts.recordEndings(d.settings.Queue.HoldAfterFailures)
	d.attempts.answerCalls(d.settings.Queue.Overrun)
	d.attempts.review(d.settings.Settings)
	d.attempts.makeWay()
	d.attempts.stopIdle()
	d.attempts.answerOverruns(d.settings.Queue.Overrun)
	d.attempts.endGraces(d.settings.Queue.Overrun)
	next = d.plan(d.now())
	if d.attempts.anyCallWaits() {
		next = earliest(next, d.now().Add(runner.AskAgainAfter))
	}
	d.keepGuard()
	d.planned.fire()
	return next
}

func (d *daemon) onTick(now time.Time) {
	if d.hasWork() || d.bookings.anyStanding(now) {
		d.usedAt = now
	}
	if d.options.LeaveAfter > 0 && now.Sub(d.usedAt) > d.options.LeaveAfter {
		d.loop.end(errFinished)
	}
	if d.loop.ctx.Err() != nil {
		return
	}
	d.gate.Heartbeat()
	d.bookings.tend(now)
	d.settingsReader.poll()
	d.readings.tick(now)
	if d.readings.hasLetGo && (d.gate.LedgerChanged() || d.bookings.anyBegun(now)) {
		d.readings.refresh()
	}
	d.cleaner.tick(d.settings, now)
}

func (d *daemon) hasWork() bool {
	return d.queue.Count(job.Queued)+d.queue.Count(job.Running)+len(d.waitlist.urgent) > 0
}

// replan asks for a plan, unless that would take hold of the driver for nothing.
func (d *daemon) replan() {
	if d.hasWork() || !d.readings.hasLetGo {
		d.askForPlan()
	}
}

// askForPlan asks for a snapshot, on which a plan is then made.
func (d *daemon) askForPlan() {
	d.planned.next()
	d.readings.refresh()
}

// keepGuard has a guard only when it is needed: while a job runs here, its supervisor starts a dead daemon again.
func (d *daemon) keepGuard() {
	here, onClusters := d.attempts.count()
	needsDaemon := d.queue.Count(job.Queued)+onClusters > 0 || d.bookings.anyStanding(d.now())
	switch {
	case !needsDaemon || d.options.Embedded:
		d.guard.dismiss()
	case here == 0:
		d.guard.ensure(d.now())
	}
}

func (d *daemon) followSettings() {
	latest := d.settingsReader.latest.Load()
	if latest == d.settings {
		return
	}
	d.settings = latest
	d.readings.setInterval(latest.Monitor.Interval)
	d.gate.Configure(latest.Settings)
	d.attempts.capsByDefault = latest.Queue.Cap
	d.clusters.Configure(latest.Settings)
	d.recorder.Configure(latest.Settings)
	d.cleaner.pruning.makeDue()
	d.replan()
}

// afterCommit does what follows outside the queue from a change within it.
func (d *daemon) afterCommit(changes []queue.Change) {
	d.writer.problem = ""
	d.committed.fire()
	d.attempts.afterCommit(changes)
	d.cleaner.afterCommit(changes)

	describe := func(j *job.Job) api.Job { return d.describer().job(j, true) }
	var lastEnded *job.Job
	for _, change := range changes {
		if change.EndsRun() {
			lastEnded = change.After
			d.hooks.ended(d.settings.Hooks, lastEnded, describe)
		}
	}
	if lastEnded != nil && d.queue.Drained() {
		d.hooks.drained(d.settings.Hooks, lastEnded, describe)
	}
}

func (d *daemon) close() {
	d.guard.dismiss()
	d.hooks.close()
	d.loop.awaitBackground(backgroundGrace)
	d.attempts.saveUsage()
	d.gate.Close()
	d.readings.source.Close()
	d.recorder.Close()
}
