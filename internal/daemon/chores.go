package daemon

import (
	"errors"
	"log"
	"runtime/debug"
	"time"

	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/instance"
	"cotenant/internal/runner/supervisor"
)

const (
	pruneEvery     = 10 * time.Minute
	saveUsageEvery = 30 * time.Second
	// After this many changes, the memory that they took is given back at the next quiet moment.
	changesWorthFreeing = 2000
)

// chores say when each was last done.
type chores struct {
	pruned, savedUsage time.Time
	changes, seen      int
}

// keepHouse runs once a second. It makes no plan.
func (d *daemon) keepHouse() {
	now := time.Now()
	switch idle := len(d.runs) == 0 && d.queue.Count(job.Queued) == 0; {
	case !d.lock.Intact():
		d.end(errors.New("the state folder was deleted"))
		return
	case idle && d.LeaveAfter > 0 && now.Sub(d.lastRequest) > d.LeaveAfter:
		d.end(errFinished)
		return
	case !idle:
		d.lastRequest = now
	}
	if !instance.SocketExists(d.Paths) {
		if err := d.listen(); err != nil {
			log.Print(err)
		}
	}
	d.gate.Heartbeat()
	d.followSettings()
	if now.Sub(d.chores.savedUsage) > saveUsageEvery {
		d.chores.savedUsage = now
		d.saveUsage()
		d.lessons.forget()
	}
	if now.Sub(d.chores.pruned) > pruneEvery && d.settings.err == nil {
		d.prune(now)
	}
	if c := &d.chores; c.changes > changesWorthFreeing && c.changes == c.seen {
		c.changes = 0
		debug.FreeOSMemory()
	}
	d.chores.seen = d.chores.changes
}

func (d *daemon) prune(now time.Time) {
	more, err := d.queue.Prune(d.settings.Keep.EndedFor, d.settings.Keep.EndedJobs, now)
	if more {
		return
	}
	d.chores.pruned = now
	snapshots, listErr := d.queue.Snapshots()
	if err := errors.Join(err, listErr); err != nil {
		log.Printf("prune: %v", err)
		return
	}
	d.busy.Go(func() {
		if err := d.snapshots.Prune(snapshots, now); err != nil {
			log.Printf("prune snapshots: %v", err)
		}
	})
}

// afterCommit does what follows outside the queue from a change within it.
func (d *daemon) afterCommit(changes []queue.Change) {
	d.problem = ""
	d.chores.changes += len(changes)
	close(d.committed)
	d.committed = make(chan struct{})
	var removed []int
	var ended *job.Job
	for _, c := range changes {
		switch {
		case c.After == nil && len(c.Before.Attempts) > 0:
			removed = append(removed, c.Before.ID)
		case c.After == nil || c.Before == nil:
		case c.After.Stop != "" && c.Before.Stop == "":
			d.stop(c.After)
		case c.Before.State == job.Running && c.After.State.Ended():
			ended = c.After
			d.announceEnd(c.After)
		}
	}
	if ended != nil && d.queue.Drained() {
		d.announce("drain", d.settings.Hooks.OnDrain, ended)
	}
	if len(removed) > 0 {
		d.busy.Go(func() { d.removeLogs(removed) })
	}
}

func (d *daemon) removeLogs(ids []int) {
	for _, id := range ids {
		if err := supervisor.RemoveLogs(d.Paths, id); err != nil {
			log.Printf("remove the logs of job %d: %v", id, err)
		}
	}
}
