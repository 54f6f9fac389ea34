package daemon

import (
	"fmt"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

// A waitlist says which queued jobs the planner is to see, and keeps why each did not start.
type waitlist struct {
	queue     *queue.Queue
	estimates *estimates
	// urgent has the jobs that `start` asks for, until the next plan.
	urgent map[int]bool

	// The line-up is kept while nothing that it was chosen from has changed, so a long queue costs nothing while it waits.
	line       lineUp
	lineInputs lineInputs
	asked      []admit.Request // reused, or it would be much of a plan's garbage

	reasons map[int]scheduler.Reason
	// laneReasons are for the jobs that stand behind those that were planned.
	laneReasons map[*queue.Lane]scheduler.Reason
}

type lineInputs struct {
	valid            bool
	queue, estimates int // their versions
}

func newWaitlist(q *queue.Queue, estimates *estimates) *waitlist {
	return &waitlist{queue: q, estimates: estimates, urgent: map[int]bool{}}
}

func (w *waitlist) setUrgent(id int, urgent bool) {
	w.lineInputs.valid = false
	if urgent {
		w.urgent[id] = true
	} else {
		delete(w.urgent, id)
	}
}

// lineUp begins a plan. Its jobs must not be changed.
func (w *waitlist) lineUp(now time.Time) lineUp {
	w.reasons = make(map[int]scheduler.Reason, len(w.reasons))
	w.laneReasons = map[*queue.Lane]scheduler.Reason{}
	inputs := lineInputs{valid: true, queue: w.queue.Version(), estimates: w.estimates.version}
	expired := !w.line.until.IsZero() && !now.Before(w.line.until)
	if inputs != w.lineInputs || expired {
		w.line = chooseLineUp(w.queue, w.estimates, w.urgent, now)
		w.lineInputs = inputs
	}
	return w.line
}

// requests gives a list that lasts until the next call.
func (w *waitlist) requests(jobs []*job.Job) []admit.Request {
	w.asked = w.asked[:0]
	for _, j := range jobs {
		w.asked = append(w.asked, w.estimates.request(j, w.urgent[j.ID]))
	}
	return w.asked
}

// noteWaits keeps why some jobs of the line-up did not start.
func (w *waitlist) noteWaits(waits []scheduler.Wait) {
	for _, wait := range waits {
		w.reasons[wait.Job] = wait.Reason
		lane := w.queue.LaneOf(w.queue.Live(wait.Job))
		if w.laneReasons[lane] == nil {
			w.laneReasons[lane] = wait.Reason
		}
	}
}

// waitsForRoom reports whether a claim that comes or goes could let a job start.
func (w *waitlist) waitsForRoom() bool { return len(w.reasons) > 0 }

// why says why a queued job has not started. unplanned is why no plan can be made at all, if none can.
func (w *waitlist) why(j *job.Job, unplanned string, now time.Time) string {
	if reason := w.reasons[j.ID]; reason != nil {
		return reason.String()
	}
	if blocker := w.queue.Blocker(j); blocker != nil {
		return fmt.Sprintf("waits for job %d (%s), which is %s", blocker.ID, blocker.Spec.Name, blocker.State)
	}
	from := queue.ReadyFrom(j, now)
	switch {
	case from.After(now) && from.Equal(j.Spec.NotBefore):
		return "not before " + api.Stamp(from)
	case from.After(now):
		return fmt.Sprintf("backs off for %s: %s", text.Duration(from.Sub(now)), j.Reason)
	case w.queue.Paused():
		return "the queue is paused: `cotenant resume` goes on"
	case w.queue.Stalled(j):
		return stalledReason
	case unplanned != "":
		return unplanned
	}
	return w.whyLaneWaits(w.queue.LaneOf(j))
}

func (w *waitlist) whyLaneWaits(lane *queue.Lane) string {
	if reason := w.line.limited[lane]; reason != nil {
		return reason.String()
	}
	if earlier := w.line.behind[lane]; earlier != nil {
		lane = earlier
	}
	reason := w.laneReasons[lane]
	if reason == nil {
		return "waits for its turn"
	}
	// It is spelled once, for the thousands of jobs that may share it.
	if _, spelled := reason.(admit.Sentence); !spelled {
		reason = admit.Sentence(reason.String())
		w.laneReasons[lane] = reason
	}
	return reason.String()
}
