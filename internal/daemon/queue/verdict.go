package queue

import (
	"cmp"
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/failure"
	"cotenant/internal/job/metric"
	"cotenant/internal/runner"
)

const (
	mostMemoryReruns = 3
	firstBackOff     = time.Second
	longestBackOff   = 10 * time.Minute
)

// ReadyFrom is when a queued job may start. A ReadyAt that no back-off explains means that the clock was set back.
func ReadyFrom(j *job.Job, now time.Time) time.Time {
	if j.ReadyAt.After(j.Spec.NotBefore) && len(j.Attempts) > 0 && j.ReadyAt.Sub(now) <= longestBackOff {
		return j.ReadyAt
	}
	return j.Spec.NotBefore
}

// An Ending is all that is known of how an attempt ended.
type Ending struct {
	runner.Outcome
	// LastWords is the line of its log that best says why it failed.
	LastWords string
	OOM       config.Maybe[failure.OOM]
	// Refusal is known when it was the cap that gave it the out-of-memory error.
	Refusal config.Maybe[runner.Refusal]
	// LastUse is the memory that it held when last seen, and Largest the most that it could have on each GPU.
	LastUse, Largest config.Bytes
	Neighbours       admit.Neighbours
	// PicksGPUs says where its launcher names GPUs that are not its own, or is "".
	PicksGPUs string
	// Undelivered says where its outputs are, if they could not leave its snapshot.
	Undelivered string
	Metrics     []metric.Reading
}

// A verdict is what follows from an ending.
type verdict struct {
	state job.State
	// outcome says what happened, and next what is done about it.
	outcome, next string
	backOff       time.Duration
	raiseTo       config.Bytes
	usesRetry     bool
	usesRerun     bool
	setback       job.Setback
}

func judge(j *job.Job, e Ending) verdict {
	ranToItsEnd := e.Kind == runner.Finished
	switch {
	case ranToItsEnd && e.Code == config.Known(0):
		return verdict{state: job.Succeeded, outcome: job.SuccessReason(e.Doubt)}
	case j.Stop == job.StopToCancel && !ranToItsEnd:
		return verdict{state: job.Cancelled, outcome: "cancelled while it ran"}
	case j.Stop == job.StopToCancel:
		return verdict{state: job.Failed, outcome: describeFailure(e)}
	case j.Stop == job.StopToHold:
		return verdict{state: job.Held, outcome: "stopped and put back", next: heldByUser}
	case j.Stop == job.StopToRequeue:
		return verdict{state: job.Queued, outcome: "stopped and put back"}
	case j.Stop == job.StopIdle:
		return retryOrFail(j, "stopped, because "+j.Reason)
	case j.Stop == job.StopPreempted:
		return preempted(j.Reason)
	case e.Cause == job.StopPreempted:
		return preempted(e.Detail)
	case j.Stop == job.StopOverrun:
		return rerunForMemory(j, verdict{outcome: j.Reason, raiseTo: learn.Claim(j.Last().Peak.Value)}).after(job.Overran)
	case j.Stop == job.StopTrial:
		return undoTrial(j.Reason)
	case j.Stop == job.StopToMakeWay:
		return makeWay(j.Reason)
	case ranToItsEnd && e.OOM.Known && j.Last().OnTrial:
		return judgeTrialOOM(j.Last(), e)
	case ranToItsEnd && e.OOM.Known && j.Spec.GPUs > 0:
		return judgeOOM(j, e).after(job.OutOfMemory)
	}
	return retryOrFail(j, describeFailure(e))
}

func describeFailure(e Ending) string {
	var cause string
	switch {
	case e.Kind == runner.TimedOut:
		return "stopped at its time limit"
	case e.Kind == runner.Interrupted:
		return "interrupted: " + e.Detail
	case e.Kind == runner.LaunchFailed:
		return "could not start: " + e.Detail
	case e.Signal == "SIGKILL":
		return "killed by SIGKILL, perhaps because the host ran out of RAM"
	case e.Signal != "":
		cause = "killed by " + e.Signal
	case e.Code.Known:
		cause = fmt.Sprintf("exit status %d", e.Code.Value)
	default:
		cause = cmp.Or(e.Detail, "stopped")
	}
	if e.LastWords != "" {
		cause += ": " + e.LastWords
	}
	return cause
}

func retryOrFail(j *job.Job, outcome string) verdict {
	if j.Retried >= j.Spec.Retries.Value {
		return verdict{state: job.Failed, outcome: outcome}
	}
	return verdict{
		state: job.Queued, outcome: outcome, usesRetry: true,
		next:    fmt.Sprintf("retry %d of %d", j.Retried+1, j.Spec.Retries.Value),
		backOff: min(firstBackOff<<min(2*j.Retried, 20), longestBackOff),
	}
}

// judgeOOM tells a job that needed more than its claim from one whose memory a neighbour took.
func judgeOOM(j *job.Job, e Ending) verdict {
	prefix := "out of GPU memory"
	if e.OOM.Value.Ambiguous {
		// The message has other causes, which a second rerun would only repeat.
		if j.MemoryReruns > 0 {
			return retryOrFail(j, describeFailure(e))
		}
		prefix = describeFailure(e) + "; perhaps out of GPU memory"
	}
	last := j.Last()
	if evidence := leftItsGPU(last, e); evidence != "" {
		const cure = "remove the launcher's own CUDA_VISIBLE_DEVICES, and choose a GPU with --on"
		return retryOrFail(j, fmt.Sprintf("%s after it left its GPU (%s): %s", prefix, evidence, cure))
	}
	others := e.Neighbours
	needed := e.needed(last)
	outgrew := last.Memory > 0 && needed > last.Memory
	switch {
	case e.Refusal.Known && needed > e.Largest:
		return retryOrFail(j, fmt.Sprintf("%s: it asked for %s in all, and the largest GPU has %s", prefix, needed, e.Largest))
	case e.Refusal.Known:
		return rerunForMemory(j, verdict{outcome: fmt.Sprintf("%s: %s", prefix, e.Refusal.Value), raiseTo: learn.Claim(needed)})
	case !others.Any && others.Usable >= e.Largest:
		return retryOrFail(j, fmt.Sprintf("%s, alone on the largest GPU (%s)", prefix, others.Usable))
	case !others.Any:
		return rerunForMemory(j, verdict{
			outcome: fmt.Sprintf("%s, alone on a GPU of %s", prefix, others.Usable), raiseTo: learn.Claim(max(needed, others.Usable)),
		})
	case outgrew:
		return rerunForMemory(j, verdict{
			outcome: fmt.Sprintf("%s: it needed at least %s itself, on a claim of %s", prefix, needed, last.Memory), raiseTo: learn.Claim(needed),
		})
	case others.Intruder != "":
		return rerunForMemory(j, verdict{outcome: prefix + ", through no fault of its own: " + others.Intruder, backOff: firstBackOff})
	}
	// It grew between two samples, by an amount that nobody saw.
	return rerunForMemory(j, verdict{
		outcome: fmt.Sprintf("%s: its neighbours kept to their claims, so it outgrew its own of %s", prefix, last.Memory), raiseTo: 2 * last.Memory,
	})
}

// leftItsGPU gives the evidence that an attempt ran on a GPU which it had not claimed, or "".
func leftItsGPU(last *job.Attempt, e Ending) string {
	switch {
	case e.Neighbours.LeftFor != "":
		return "it was seen on " + e.Neighbours.LeftFor
	case last.Peak.Value == 0:
		return e.PicksGPUs
	}
	return ""
}

func rerunForMemory(j *job.Job, v verdict) verdict {
	if forbidden := j.Spec.Retries == config.Known(0); forbidden || j.MemoryReruns >= mostMemoryReruns {
		last := retryOrFail(j, v.outcome)
		last.raiseTo = v.raiseTo
		return last
	}
	v.state = job.Queued
	v.usesRerun = true
	v.next = "runs again with the same claim"
	if v.raiseTo > 0 {
		v.next = "runs again with " + v.raiseTo.String()
	}
	return v
}

// Conclude ends a running job's attempt, and decides what becomes of the job.
func (tx *Tx) Conclude(j *job.Job, e Ending) *job.Job {
	j = tx.Edit(j)
	if e.Kind == runner.NeverStarted {
		return tx.takeBack(j, e)
	}
	v := judge(j, e).withUndelivered(e)
	stop := j.Stop
	last := j.Last()
	last.StartedAt = e.Started
	last.EndedAt = e.Ended
	last.ExitCode = e.Code
	last.Metrics = e.Metrics
	last.Outcome = text.Clean(v.outcome)
	last.Setback = v.setback
	if e.OOM.Known {
		last.Needed = e.needed(last)
	}
	for _, note := range e.Notes {
		j.Note(note)
	}
	if v.raiseTo > 0 {
		j.RaisedClaim = v.raiseTo
		j.RaisedWhy = fmt.Sprintf("raised after attempt %d: %s", len(j.Attempts), last.Outcome)
	}
	if v.usesRetry {
		j.Retried++
	}
	if v.usesRerun {
		j.MemoryReruns++
	}
	reason := last.Outcome
	if v.next != "" {
		reason += "; " + v.next
	}
	if v.state.Waiting() && (stop == job.StopToRequeue || stop == job.StopToHold) {
		return tx.putBack(j, v.state == job.Held, reason)
	}
	tx.Move(j, v.state, reason)
	if v.backOff > 0 {
		j.ReadyAt = tx.now.Add(v.backOff)
	}
	return j
}

// takeBack forgets an attempt that never began. The job keeps its place.
func (tx *Tx) takeBack(j *job.Job, e Ending) *job.Job {
	j.Attempts = j.Attempts[:len(j.Attempts)-1]
	switch j.Stop {
	case job.StopToCancel:
		return tx.Move(j, job.Cancelled, "cancelled before it started")
	case job.StopToHold:
		return tx.Move(j, job.Held, heldByUser)
	}
	return tx.Move(j, job.Queued, e.Detail)
}

// HoldAlike holds the queued jobs that are like one that failed, and returns how many they are.
func (tx *Tx) HoldAlike(failed *job.Job, reason string) (held int) {
	alike := tx.q.liveWhere(func(j *job.Job) bool { return j.Kind.Failure == failed.Kind.Failure })
	for _, j := range sortedSet(alike) {
		j = tx.current(j.ID)
		if j != nil && j.State == job.Queued {
			tx.Move(j, job.Held, reason).HeldFor = failed.ID
			held++
		}
	}
	return held
}
