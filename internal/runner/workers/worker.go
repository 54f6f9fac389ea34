package workers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/failure"
	"cotenant/internal/job/joblog"
	"cotenant/internal/runner"
	"cotenant/internal/runner/foreground"
)

// lifeMark begins each life in a worker's log, which its successors add to.
const lifeMark = "[cotenant: started on "

// A worker is one process under one claim. One that replaces it takes over its number.
type worker struct {
	*process
	number  int
	claim   *foreground.Claim
	gpu     *int
	started time.Time

	// The rest is guarded by the board's lock.
	share   *Share
	place   *place
	task    *task
	began   time.Time // its task; zero while it is still loading
	proven  bool      // it has answered
	answers int
	// dismissed is set once it has been told to stop. If that was for running late, overdue says how.
	dismissed bool
	overdue   string
	// outgrew is set if it was for an overrun, which counts against neither its task nor its GPU.
	outgrew bool
	// leaveBy is set once it must make way. It takes no more tasks, and is killed if it is still there by then.
	leaveBy time.Time
}

func (c *crew) logOf(number int) string {
	return filepath.Join(c.Logs, fmt.Sprintf("worker-%d.log", number))
}

func (c *crew) startWorker(number int, claim *foreground.Claim) (*worker, error) {
	order := c.admitter.Order()
	order.Context.Env = runner.Environment(order.Context.Env, runner.Place{Worker: number, Grant: claim.Grant, Cap: claim.Cap()})
	order.Containers.Worker = true
	if err := claim.KeepContainers(&order, proc.Self()); err != nil {
		return nil, err
	}
	_ = os.MkdirAll(c.Logs, 0o777) // the open reports it
	log, err := os.OpenFile(c.logOf(number), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write a worker's log (--logs names another folder): %w", err)
	}
	defer log.Close()
	w := &worker{number: number, claim: claim, started: time.Now()}
	fmt.Fprintf(log, "%s%s at %s]\n", lifeMark, claim.Where(), w.started.Format(time.DateTime))
	w.process, err = startProcess(order, log, claim.File())
	if err != nil {
		return nil, err
	}
	claim.Keep(w.PID())
	if len(claim.Grant.Devices) > 0 {
		w.gpu = &claim.Grant.Devices[0].Index
	}
	return w, nil
}

// dismiss stops the worker without waiting for it. It is called with the board's lock held.
func (w *worker) dismiss(cause job.Stop) {
	w.dismissed = true
	w.Stop(cause)
}

// serve feeds a worker until the tasks or the worker end, and returns when its processes have gone.
func (c *crew) serve(w *worker) {
	var err error
	for t := c.board.take(w); t != nil; t = c.board.take(w) {
		var line string
		line, err = w.ask(t.Text)
		if err != nil {
			break
		}
		c.board.answer(w, line)
	}
	hadTask := w.hasTask()
	w.tasks.Close()
	// It has its grace period to leave by itself: to save its work, or to finish printing why it failed.
	stoppedByUs := errors.Is(err, errOutOfTurn) || errors.Is(err, errTooLong)
	if !stoppedByUs {
		stoppedByUs = !w.exitsWithin(max(c.admitter.Order().Grace, time.Second))
	}
	if stoppedByUs {
		w.Stop(job.StopToCancel)
	}
	leftover := w.close()
	// Last, so that its room goes to no successor before its death has been counted.
	defer w.claim.Leave(err == nil && w.answers > 0)

	c.board.mu.Lock()
	overdue := w.overdue
	blameless := w.outgrew || !w.leaveBy.IsZero()
	if errors.Is(err, errOutOfTurn) || (err == nil && leftover && !w.dismissed) {
		cause := fmt.Errorf("worker %d wrote a line to descriptor 3 that answers no task, so the results that it gave (%d) %w: "+
			"make it write exactly one line for each task that it has read, and start afresh", w.number, w.answers, ErrOutOfStep)
		c.board.stop(c.board.results.markOutOfStep(cause))
	}
	c.board.mu.Unlock()
	if err == nil {
		return
	}
	if blameless {
		c.board.giveBack(w)
		return
	}
	d := death{hadTask: hadTask, where: w.claim.Where(), log: c.logOf(w.number)}
	switch {
	case overdue != "":
		d.how = overdue
	case errors.Is(err, errTooLong):
		d.how = "was stopped, because " + err.Error()
	case stoppedByUs && w.Wait().Kind == runner.Stopped:
		d.how = "closed its input or descriptor 3"
	default:
		d.how, d.fromOutside = w.ending()
	}
	d.readLog()
	if overdue == "" && !stoppedByUs && c.raiseAfterRefusal(w, d) {
		c.board.giveBack(w)
		return
	}
	c.board.noteDeath(w, d)
}

// raiseAfterRefusal has later workers claim what the cap refused one that died of it, which is no fault of its task or its GPU.
func (c *crew) raiseAfterRefusal(w *worker, d death) bool {
	refusal, enough, fatal := w.claim.FatalRefusal(d.outOfMemory)
	if fatal {
		c.admitter.Raise(enough)
		c.Remark(fmt.Sprintf("worker %d is restarted: %s. From now on, workers claim %s", w.number, refusal, enough))
	}
	return fatal
}

// readLog finds why the last life in the log ended.
func (d *death) readLog() {
	lines, _ := joblog.Tail(d.log, failure.Lines) // without them, the message is only shorter
	for i, line := range slices.Backward(lines) {
		if strings.Contains(line, lifeMark) {
			lines = lines[i+1:]
			break
		}
	}
	_, d.outOfMemory = failure.OutOfMemory(lines)
	d.telling = failure.Telling(lines, 8)
	d.message = strings.Join(failure.Telling(lines, 1), "")
}

// checkClock stops a worker that is late. The time that it takes to load does not count against its first task.
// It is called with the board's lock held.
func (w *worker) checkClock(o Options, now time.Time) {
	if w.task == nil || w.dismissed {
		return
	}
	if w.began.IsZero() && w.hasTask() {
		w.began = now
	}
	switch {
	case w.began.IsZero() && o.LoadTimeout > 0 && now.Sub(w.started) > o.LoadTimeout:
		w.overdue = "timed out after " + text.Duration(o.LoadTimeout) + " (--load-timeout)"
	case !w.began.IsZero() && o.TaskTimeout > 0 && now.Sub(w.began) > o.TaskTimeout:
		w.overdue = "timed out after " + text.Duration(o.TaskTimeout) + " (--task-timeout)"
	default:
		return
	}
	w.dismiss(job.StopToRequeue)
}

// checkWanted has a preemptible worker leave after its task, or at the end of its grace, and says so.
// It is called with the board's lock held.
func (c *crew) checkWanted(w *worker, now time.Time) (remark string) {
	if !w.leaveBy.IsZero() {
		if now.After(w.leaveBy) {
			w.Kill(job.StopPreempted)
		}
		return ""
	}
	select {
	case why := <-w.claim.Wanted():
		w.leaveBy = now.Add(c.admitter.Order().Grace)
		w.dismissed = true
		c.board.changed.Broadcast()
		return fmt.Sprintf("worker %d makes way: %s", w.number, why)
	default:
		return ""
	}
}

// checkClaim has a worker that has outgrown its claim replaced by one with a larger claim, and says so.
// It is called with the board's lock held.
func (c *crew) checkClaim(w *worker) (remark string) {
	var overrun runner.Overrun
	select {
	case overrun = <-w.claim.Overruns():
	default:
		return ""
	}
	if c.admitter.OnOverrun == config.Warn {
		return fmt.Sprintf("warning: worker %d: %s, which may now run out of memory", w.number, overrun)
	}
	c.admitter.Raise(overrun.Needs())
	if !w.dismissed {
		w.outgrew = true
		w.dismiss(job.StopOverrun)
		c.board.changed.Broadcast()
	}
	return fmt.Sprintf("worker %d is restarted: %s. From now on, workers claim %s", w.number, overrun, overrun.Needs())
}
