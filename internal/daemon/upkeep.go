package daemon

import (
	"errors"
	"log"
	"runtime/debug"
	"time"

	"cotenant/config"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/worktree"
	"cotenant/internal/runner"
)

// A periodic says when some work is to be done again. It is due at first.
type periodic struct {
	every time.Duration
	last  time.Time
}

// due takes it that the work is then done.
func (p *periodic) due(now time.Time) bool {
	if now.Sub(p.last) < p.every {
		return false
	}
	p.last = now
	return true
}

func (p *periodic) makeDue() { p.last = time.Time{} }

// A cleaner removes old jobs with their logs and snapshots, and gives memory back after a burst of changes.
type cleaner struct {
	loop    *loop
	paths   config.Paths
	queue   *queue.Queue
	pruning periodic
	// changes counts those since memory was last given back, and changesSeen is that count as of the last tick.
	changes, changesSeen int
	gcPercent            int
}

func newCleaner(l *loop, paths config.Paths, q *queue.Queue) *cleaner {
	return &cleaner{loop: l, paths: paths, queue: q, pruning: periodic{every: pruneEvery}}
}

// afterCommit removes the logs of the jobs that were removed.
func (c *cleaner) afterCommit(changes []queue.Change) {
	c.changes += len(changes)
	c.paceCollector(true)
	var removed []int
	for _, change := range changes {
		if change.After == nil && len(change.Before.Attempts) > 0 {
			removed = append(removed, change.Before.ID)
		}
	}
	if len(removed) > 0 {
		c.loop.background.Go(func() { removeLogs(c.paths, removed) })
	}
}

func removeLogs(paths config.Paths, ids []int) {
	for _, id := range ids {
		if err := runner.RemoveLogs(paths, id); err != nil {
			log.Printf("remove the logs of job %d: %v", id, err)
		}
	}
}

func (c *cleaner) tick(settings *settings, now time.Time) {
	// A bad file may be asking to keep more.
	if settings.err == nil && c.pruning.due(now) {
		c.prune(settings.Keep, now)
	}
	c.paceCollector(c.changes != c.changesSeen)
	const changesWorthFreeing = 2000
	if c.changes > changesWorthFreeing && c.changes == c.changesSeen {
		c.changes = 0
		debug.FreeOSMemory()
	}
	c.changesSeen = c.changes
}

// paceCollector keeps the heap tight, since most of it lives on. But a small one would then be collected after every few launches.
func (c *cleaner) paceCollector(busy bool) {
	const smallUpTo = 2000 // waiting jobs
	percent := 30
	if busy && c.queue.Count(job.Queued)+c.queue.Count(job.Held) <= smallUpTo {
		percent = 150
	}
	if percent != c.gcPercent {
		c.gcPercent = percent
		debug.SetGCPercent(percent)
	}
}

func (c *cleaner) prune(keep config.Keep, now time.Time) {
	more, pruneErr := c.queue.Prune(keep.EndedFor, keep.EndedJobs, now)
	if more {
		c.pruning.makeDue()
		return
	}
	inUse, listErr := c.queue.Snapshots()
	if err := errors.Join(pruneErr, listErr); err != nil {
		log.Printf("prune: %v", err)
		return
	}
	c.loop.background.Go(func() {
		if err := worktree.NewSnapshots(c.paths).Prune(inUse, now); err != nil {
			log.Printf("prune snapshots: %v", err)
		}
	})
}
