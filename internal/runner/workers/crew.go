// Package workers feeds lines of a file to long-lived processes on GPUs, and records one result for each line.
//
//	admission ─claim──▶ crew.loop ─starts──▶ crew.serve, a goroutine for each worker
//	                       │                    │ take, answer, noteDeath
//	                       ▼                    ▼
//	               clocks, progress ◀──────── board ──▶ results file
//
// A task's way from the board to a worker and back passes through no other goroutine, which keeps small tasks cheap.
package workers

import (
	"context"
	"fmt"
	"iter"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/runner/foreground"
)

// Options describe one run.
type Options struct {
	Tasks, Results string // files
	Logs           string // a folder
	SkipLines      int
	Resume         bool

	Workers                  int // the most at once; 0 for as many as there is room for
	TaskTimeout, LoadTimeout time.Duration
	// MaxDeaths is how many tasks in a row may kill their workers; 0 for any number.
	MaxDeaths config.Maybe[int]

	// Begun is called once the files have been read. Only from then on is the end of the context heeded.
	Begun    func()
	Remark   func(sentence string)
	Progress func(Progress)
}

const (
	defaultRetries = 2
	tickEvery      = 100 * time.Millisecond
	syncEvery      = time.Second
	// firstResultHintAfter is when a user begins to wonder.
	firstResultHintAfter = 20 * time.Second
)

// A crew is the workers of one map, and the loop that starts them.
type crew struct {
	Options
	admitter *foreground.Admitter
	board    *board
	summary  Summary
	started  time.Time

	living   map[int]*worker     // by number
	borrowed []*foreground.Claim // that no worker has now
	ended    chan *worker
	asking   *admission
	refused  []string // the GPUs that were avoided when admission last had no other
	hinted   bool
	waiting  string // guarded by the board's lock
}

// Map runs the admitter's command as workers until every task has a result, or until ctx ends.
// The summary is nil only if the run could not begin.
func Map(ctx context.Context, admitter *foreground.Admitter, o Options) (*Summary, error) {
	if err := admitter.Order().CheckProgram(); err != nil {
		return nil, err
	}
	admitter.FindCapLibrary()
	borrowed, err := admitter.Borrow()
	if err != nil {
		return nil, err
	}
	tasks, err := openTasks(o.Tasks, o.SkipLines)
	if err != nil {
		return nil, err
	}
	defer tasks.file.Close()
	results, err := openResults(o.Results, o.Resume)
	if err != nil {
		return nil, err
	}
	defer results.file.Close()
	before, err := resume(tasks, results)
	if err != nil {
		return nil, err
	}
	if err := results.begin(); err != nil {
		return nil, err
	}
	remarkOnStart(o, tasks, before, borrowed)

	next, stop := iter.Pull2(tasks.undone(before.done))
	defer stop()
	b := &board{
		nextFresh: next, fresh: tasks.count - before.succeeded - before.failed, results: results,
		retries: admitter.Spec.Retries.Or(defaultRetries), places: places{map[string]*place{}, o.MaxDeaths},
	}
	b.changed.L = &b.mu
	c := &crew{
		Options: o, admitter: admitter, board: b, started: time.Now(), borrowed: borrowed,
		living: map[int]*worker{}, ended: make(chan *worker),
		summary: Summary{Tasks: tasks.count, Earlier: before.succeeded + before.failed, Succeeded: before.succeeded, Failed: before.failed, Workers: []*Share{}},
	}
	o.Begun()
	stopSyncing := c.keepSynced()
	c.loop(ctx)
	stopSyncing()
	return c.sumUp(), b.finish()
}

func remarkOnStart(o Options, tasks *taskFile, before earlier, borrowed []*foreground.Claim) {
	switch {
	case tasks.count == 0:
		o.Remark(tasks.name + " has no tasks")
	case tasks.title != "":
		o.Remark(fmt.Sprintf("the first line of %s, %q, looks like a title, and is taken as a task: --skip-lines 1 leaves it out", tasks.name, text.Shorten(tasks.title, 60)))
	}
	if before.strays > 0 {
		o.Remark(fmt.Sprintf("%s has %s for tasks that are not in %s; they are kept", o.Results, text.Count(before.strays, "result"), tasks.name))
	}
	if len(borrowed) > 0 && len(borrowed[0].Grant.Devices) > 0 {
		o.Remark("this runs inside a job with GPUs of its own, which get one worker each: give that job --gpus 0 to have workers packed as they fit")
	}
}

func (c *crew) keepSynced() (stop func()) {
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(syncEvery); ; {
			select {
			case <-stopping:
				return
			case <-ticks:
				if err := c.board.results.sync(); err != nil {
					c.stop(err)
				}
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

func (c *crew) stop(cause error) {
	c.board.mu.Lock()
	defer c.board.mu.Unlock()
	c.board.stop(cause)
}

func (c *crew) loop(ctx context.Context) {
	interrupted := ctx.Done()
	ticks := time.Tick(tickEvery)
	for c.recruit(); len(c.living) > 0 || c.asking != nil; c.recruit() {
		var admitted <-chan struct{}
		if c.asking != nil {
			admitted = c.asking.done
		}
		select {
		case <-interrupted:
			interrupted = nil
			c.stop(context.Cause(ctx))
		case <-admitted:
			c.admit()
		case w := <-c.ended:
			delete(c.living, w.number)
			if w.claim.Borrowed() {
				c.borrowed = append(c.borrowed, w.claim)
			}
		case now := <-ticks:
			c.tick(now)
		}
	}
}

func (c *crew) tick(now time.Time) {
	b := c.board
	b.mu.Lock()
	silent := false
	var remarks []string
	// One that has left the board may still be on its GPU.
	for _, w := range c.living {
		remark := c.checkWanted(w, now)
		if remark != "" {
			remarks = append(remarks, remark)
		}
	}
	for _, w := range b.workers {
		w.checkClock(c.Options, now)
		remark := c.checkClaim(w)
		if remark != "" {
			remarks = append(remarks, remark)
		}
		silent = silent || (b.succeeded+b.failed == 0 && !w.began.IsZero() && now.Sub(w.began) > firstResultHintAfter)
	}
	progress := Progress{
		Tasks: c.summary.Tasks, Done: c.summary.Earlier + b.succeeded + b.failed, Failed: c.summary.Failed + b.failed,
		Workers: len(b.workers), Waiting: c.waiting, At: now,
	}
	b.mu.Unlock()
	for _, remark := range remarks {
		c.Remark(remark)
	}
	if silent && !c.hinted {
		c.hinted = true
		c.Remark("no result has come yet. If the tasks are not slow, check that the worker reads one line at a time, " +
			"and writes and flushes a line to descriptor 3 for each. What it prints is in " + c.Logs)
	}
	c.Progress(progress)
}
