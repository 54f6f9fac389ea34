package daemon

import (
	"fmt"
	"log"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/trial"
	"cotenant/internal/job"
)

// estimates say what a job will claim, from what like jobs have needed. They spare each plan from reading that for every job.
type estimates struct {
	book   learn.Book
	cached map[string]config.Maybe[learn.Estimate] // by Kind.Memory
	guess  config.Maybe[learn.Guess]
	// version changes whenever an answer may have.
	version int
}

func newEstimates(paths config.Paths) *estimates {
	return &estimates{book: learn.NewBook(paths), cached: map[string]config.Maybe[learn.Estimate]{}}
}

func (e *estimates) of(kind job.Kind) (learn.Estimate, bool) {
	estimate, cached := e.cached[kind.Memory]
	if !cached {
		estimate.Value, estimate.Known = e.book.Recall(kind)
		e.cached[kind.Memory] = estimate
	}
	return estimate.Get()
}

func (e *estimates) record(kind job.Kind, seen learn.Observation) {
	e.version++
	delete(e.cached, kind.Memory)
	e.guess.Known = false
	if err := e.book.Record(kind, seen); err != nil {
		log.Printf("record what job %d needed: %v", seen.JobID, err)
	}
}

func (e *estimates) forUnknown() learn.Guess {
	if !e.guess.Known {
		e.guess = config.Known(e.book.Guess())
	}
	return e.guess.Value
}

// reread bounds the memory, and lets in what `run` has learned.
func (e *estimates) reread() {
	e.version++
	clear(e.cached)
	e.guess.Known = false
}

// isFirstOfKind reports whether a job would start with no idea of its size: alone, or on trial.
func (e *estimates) isFirstOfKind(j *job.Job) bool {
	if !j.Spec.Memory.Auto || j.RaisedClaim > 0 || j.Spec.Cluster != "" {
		return false
	}
	_, known := e.of(j.Kind)
	return !known
}

// request asks for room for a job's next attempt.
func (e *estimates) request(j *job.Job, urgent bool) admit.Request {
	request := admit.Request{ID: j.ID, Spec: j.Spec, Since: j.ReadyAt, Urgent: urgent, Estimate: j.RaisedClaim}
	if j.Spec.NotBefore.After(request.Since) && !urgent {
		request.Since = j.Spec.NotBefore
	}
	if urgent {
		request.GivesUpAt = request.Since // `start` tries once
	}
	request.Shelter = j.Shelter()
	request.Guess = e.forUnknown()
	request.Restartable = j.Spec.Restartable()
	request.Stops, request.Needed = j.GaveWay()
	if j.Spec.GPUs == 0 || (!j.Spec.Memory.Auto && j.Spec.Util.Known) {
		return request
	}
	if estimate, known := e.of(j.Kind); known {
		return request.Taught(estimate)
	}
	return request
}

// memoryFrom says where the claim of a job's next attempt comes from.
func (e *estimates) memoryFrom(j *job.Job) string {
	memory := j.Spec.Memory
	if stops, _ := j.GaveWay(); memory.Auto && stops >= trial.MostStops {
		return fmt.Sprintf("it has made way %d times, so it gets a whole GPU", stops)
	}
	if memory.Auto {
		estimate, known := e.of(j.Kind)
		if known && estimate.Claim > j.RaisedClaim {
			return "learned: " + estimate.From
		}
	}
	switch {
	case j.Spec.GPUs == 0:
		return ""
	case j.RaisedClaim > 0:
		return j.RaisedWhy
	case memory.Auto && j.Spec.Restartable() && j.Spec.GPUs == 1 && j.State.Waiting() && j.Spec.Cluster == "":
		return "no like job has been measured, so it gets a whole GPU or else a trial"
	case memory.Auto:
		return "no like job has been measured, so it gets a whole GPU"
	case memory.Whole():
		return "no --mem was given, so it gets a whole GPU"
	}
	return "--mem " + memory.String()
}
