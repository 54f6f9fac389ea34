package why

import (
	"fmt"
	"strings"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/insight/report"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A job that was retried many times is told of by its latest attempts.
const mostSetbacks = 5

func describeJob(j api.Job, now time.Time) *Job {
	return &Job{
		ID:            j.ID,
		Name:          text.Clean(j.Name),
		State:         j.State,
		Reason:        text.Clean(j.Reason),
		LastLines:     append([]string{}, report.LogOf(j).Lines...),
		Setbacks:      setbacksOf(j, now),
		ExpectedStart: j.ExpectedStart,
	}
}

func setbacksOf(j api.Job, now time.Time) []string {
	setbacks := []string{}
	if j.Detail == nil {
		return setbacks
	}
	for i, attempt := range j.History {
		isLast := i == len(j.History)-1
		if isLast && !j.State.Waiting() || i < len(j.History)-1-mostSetbacks {
			continue
		}
		ended := attempt.EndedAt.Or(now)
		said := fmt.Sprintf("Attempt %d ended at %s, after %s: %s.",
			attempt.Number, text.Moment(ended, now), text.Duration(ended.Sub(attempt.StartedAt)), strings.TrimSuffix(attempt.Outcome, "."))
		if !isLast {
			said += describeRestart(attempt, j.History[i+1])
		}
		setbacks = append(setbacks, text.Clean(said))
	}
	for _, note := range j.Notes {
		if note != j.Reason || j.State != job.Running {
			setbacks = append(setbacks, text.Clean("Note: "+note+"."))
		}
	}
	return setbacks
}

func describeRestart(attempt, next api.Attempt) string {
	switch {
	case next.Memory == attempt.Memory:
		return " It was started again."
	case next.Memory.Known:
		return " It was started again, with " + next.Memory.Value.String() + "."
	}
	return " It was started again, with a whole GPU."
}
