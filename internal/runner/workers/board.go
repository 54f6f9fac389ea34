package workers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// failedMark begins a result line that is the task's error. It is ASCII's NAK.
const failedMark = "\x15"

// Beyond this many, tasks that killed a worker no longer wait for a proven one, so that memory stays bounded.
const mostSetAside = 1000

type task struct {
	tabular.Line
	deaths int // of workers that had it
}

// A board hands out tasks and takes their results. At any moment a task is in exactly one place:
// the tasks file, the list of returned ones, a worker's hands, or the results file.
type board struct {
	mu      sync.Mutex
	changed sync.Cond

	nextFresh func() (tabular.Line, error, bool)
	fresh     int // still in the file
	returned  []*task
	results   *resultsFile
	retries   int

	workers           []*worker // those that may take tasks
	places            places
	succeeded, failed int
	firstFailure      string
	stopped           error
}

// take waits for a task that the worker may have. It gives nil when the worker should leave.
func (b *board) take(w *worker) *task {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.stopped == nil && !w.dismissed {
		w.task = b.pick(w)
		if w.task != nil {
			w.began = (time.Time{})
			if w.proven {
				w.began = time.Now()
			}
			return w.task
		}
		if len(b.returned) == 0 || b.stopped != nil {
			break
		}
		b.changed.Wait()
	}
	b.withdraw(w)
	return nil
}

func (b *board) pick(w *worker) *task {
	i := slices.IndexFunc(b.returned, func(t *task) bool { return b.mayRetry(w, t) })
	if i >= 0 {
		t := b.returned[i]
		b.returned = slices.Delete(b.returned, i, i+1)
		b.changed.Broadcast()
		return t
	}
	if b.fresh > 0 {
		line, err, _ := b.nextFresh()
		if err != nil {
			b.stop(err)
			return nil
		}
		b.fresh--
		return &task{Line: line}
	}
	if w.proven {
		return b.takeFromLoader()
	}
	return nil
}

// mayRetry keeps a task that was in a death for a worker that is known to work, while there is hope of one.
// That is what tells a task that kills workers from workers that would die of any task.
func (b *board) mayRetry(w *worker, t *task) bool {
	if t.deaths == 0 || w.proven || len(b.returned) > mostSetAside {
		return true
	}
	othersWork := slices.ContainsFunc(b.workers, func(other *worker) bool { return other.task != nil })
	return b.fresh == 0 && (t.deaths < b.retries || !othersWork)
}

// takeFromLoader spares the end of a run the wait for a worker that has not yet got as far as reading its task.
func (b *board) takeFromLoader() *task {
	for _, loader := range b.workers {
		t := loader.task
		if t == nil || loader.proven || loader.dismissed || loader.unread() != len(t.Text)+1 {
			continue
		}
		if n := loader.takeBack(len(t.Text) + 1); n > 0 {
			loader.task = nil
			if n <= len(t.Text) {
				loader.Kill(job.StopToCancel) // it has begun to read, and must not act on half a task
			}
			loader.dismiss(job.StopToCancel)
			return t
		}
	}
	return nil
}

func (b *board) withdraw(w *worker) {
	b.workers = slices.DeleteFunc(b.workers, func(other *worker) bool { return other == w })
	b.changed.Broadcast()
}

// answer records what the worker made of its task.
func (b *board) answer(w *worker, line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if w.task == nil {
		return
	}
	w.place.noteResult(!w.proven)
	w.proven = true
	w.answers++
	answer, failed := strings.CutPrefix(strings.TrimSuffix(line, "\r"), failedMark)
	if failed {
		b.record(w, nil, &answer)
	} else {
		b.record(w, &answer, nil)
	}
}

func (b *board) record(w *worker, output, cause *string) {
	t := w.task
	if err := b.results.add(result{Task: &t.Text, Result: output, Error: cause, GPU: w.gpu, Line: t.Number}); err != nil {
		b.stop(err)
		return
	}
	w.task = nil
	if !w.began.IsZero() {
		w.share.busy += time.Since(w.began)
	}
	if len(b.returned) > 0 {
		b.changed.Broadcast()
	}
	w.share.Tasks++
	if cause == nil {
		b.succeeded++
		return
	}
	w.share.Failed++
	b.failed++
	if b.failed == 1 {
		b.firstFailure = fmt.Sprintf("line %d (%s): %s", t.Number, text.Shorten(t.Text, 60), text.Shorten(*cause, 300))
	}
}

// A death is the end of a worker that was not asked to leave.
type death struct {
	how         string // completes "the worker …"
	fromOutside bool
	hadTask     bool // it had read its task
	outOfMemory bool // by its last words
	// telling are the lines of its log that best say why, and message is the best of them.
	telling    []string
	message    string
	where, log string
}

func (d death) String() string {
	if d.message == "" {
		return "the worker " + d.how
	}
	return "the worker " + d.how + ": " + text.Shorten(d.message, 500)
}

// noteDeath takes a dead worker's task back, or fails it if it has killed too many.
func (b *board) noteDeath(w *worker, d death) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.withdraw(w)
	t := w.task
	if t == nil || b.stopped != nil {
		return
	}
	b.places.noteDeath(w.place, d, w.proven, t.deaths == 0)
	if d.hadTask {
		t.deaths++
	}
	if t.deaths <= b.retries {
		w.task = nil
		b.returned = append(b.returned, t)
		return
	}
	cause := fmt.Sprintf("%s (tried %s)", d, text.Count(t.deaths, "time"))
	b.record(w, nil, &cause)
}

// giveBack takes back the task of a worker that was stopped through no fault of that task.
func (b *board) giveBack(w *worker) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.withdraw(w)
	if w.task != nil {
		b.returned = append(b.returned, w.task)
		w.task = nil
	}
}

// stop ends the run, and is called with the lock held. Results that still come are recorded.
func (b *board) stop(cause error) {
	if b.stopped == nil {
		b.stopped = cause
	}
	for _, w := range b.workers {
		w.dismiss(job.StopToCancel)
	}
	b.changed.Broadcast()
}

// finish says why the results cannot be taken for complete, once the last worker has gone.
func (b *board) finish() error {
	err := b.results.sync()
	switch {
	case errors.Is(b.stopped, errResultsLost):
		return b.stopped
	case b.stopped != nil || err != nil:
		return errors.Join(b.stopped, err)
	}
	// No task is left, so this only ends the reading of their file.
	_, err, _ = b.nextFresh()
	return err
}

// short reports whether some task has no worker to go to.
func (b *board) short() bool {
	free := 0
	for _, w := range b.workers {
		if w.task == nil && !w.dismissed {
			free++
		}
	}
	return b.stopped == nil && b.fresh+len(b.returned) > free
}
