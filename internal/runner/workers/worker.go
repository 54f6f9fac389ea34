package workers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/job/failure"
	"cotenant/internal/job/joblog"
	"cotenant/internal/runner/foreground"
	"cotenant/internal/runner/supervisor"
)

// lifeMark begins each life in a worker's log, which its successors add to.
const lifeMark = "[cotenant: started on "

// A worker is one process under one claim. One that replaces it takes over its number.
type worker struct {
	*process
	number  int
	hold    *foreground.Hold
	gpu     *int
	started time.Time

	stopSignal syscall.Signal
	grace      time.Duration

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
}

func (r *run) logOf(number int) string {
	return filepath.Join(r.Logs, fmt.Sprintf("worker-%d.log", number))
}

func (r *run) startWorker(number int, hold *foreground.Hold) (*worker, error) {
	cmd, err := foreground.Command(r.admitter.Spec, r.admitter.Context)
	if err != nil {
		return nil, err
	}
	cmd.Env = hold.Env(cmd.Env).With("COTENANT_WORKER", strconv.Itoa(number)).WithDefault("PYTHONUNBUFFERED", "1")
	_ = os.MkdirAll(r.Logs, 0o777) // the open reports it
	log, err := os.OpenFile(r.logOf(number), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write a worker's log (--logs names another folder): %w", err)
	}
	defer log.Close()
	w := &worker{number: number, hold: hold, started: time.Now()}
	fmt.Fprintf(log, "%s%s at %s]\n", lifeMark, hold.Where(), w.started.Format(time.DateTime))
	if w.process, err = startProcess(cmd, log, hold.File()); err != nil {
		return nil, supervisor.Explain(cmd, err)
	}
	hold.Keep(cmd.Process.Pid, true)
	w.stopSignal, w.grace = foreground.Stopping(r.admitter.Spec)
	if devices := hold.Devices(); len(devices) > 0 {
		w.gpu = &devices[0].Index
	}
	return w, nil
}

// dismiss stops the worker without waiting for it. It is called with the board's lock held.
func (w *worker) dismiss(atOnce bool) {
	switch {
	case w.dismissed:
	case atOnce:
		w.signal(syscall.SIGKILL)
	default:
		go w.stop(w.stopSignal, w.grace)
	}
	w.dismissed = true
}

// serve feeds a worker until the tasks or the worker end, and returns when its processes have gone.
func (r *run) serve(w *worker) {
	var err error
	for t := r.board.take(w); t != nil; t = r.board.take(w) {
		var line string
		if line, err = w.ask(t.Text); err != nil {
			break
		}
		r.board.answer(w, line)
	}
	hadTask := w.hasTask()
	w.tasks.Close()
	// It has its grace period to leave by itself: to save its work, or to finish printing why it failed.
	stoppedByUs := errors.Is(err, errOutOfTurn) || errors.Is(err, errTooLong) || !w.exitsWithin(max(w.grace, time.Second))
	if stoppedByUs {
		w.stop(w.stopSignal, w.grace)
	}
	leftover := w.close()
	// Last, so that its room goes to no successor before its death has been counted.
	defer w.hold.Leave(err == nil && w.answers > 0)

	r.board.mu.Lock()
	overdue := w.overdue
	if errors.Is(err, errOutOfTurn) || (err == nil && leftover && !w.dismissed) {
		r.board.stop(fmt.Errorf("worker %d wrote a line to descriptor 3 that answers no task, so the results that it gave (%d) may be against the wrong tasks: "+
			"make it write exactly one line for each task that it has read, and start afresh", w.number, w.answers))
	}
	r.board.mu.Unlock()
	if err == nil {
		return
	}
	d := death{hadTask: hadTask, where: w.hold.Where(), log: r.logOf(w.number)}
	switch {
	case overdue != "":
		d.how = overdue
	case errors.Is(err, errTooLong):
		d.how = "was stopped, because " + err.Error()
	case stoppedByUs:
		d.how = "closed its input or descriptor 3"
	default:
		d.how, d.fromOutside = w.ending()
	}
	lines, _ := joblog.Tail(d.log, failure.Lines) // without them, the message is only shorter
	for i, line := range slices.Backward(lines) {
		if strings.Contains(line, lifeMark) {
			lines = lines[i+1:]
			break
		}
	}
	d.telling, d.message = failure.Telling(lines, 8), strings.Join(failure.Telling(lines, 1), "")
	r.board.bury(w, d)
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
	w.dismiss(false)
}
