package daemon

import (
	"slices"
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func TestHooksWaitInOrderAndNeverHoldUpTheLoop(t *testing.T) {
	h := &hooks{waiting: make(chan hook, 3)}
	settings := config.Hooks{OnFailure: "mail", OnEnd: "note"}
	describe := func(j *job.Job) api.Job { return api.Job{ID: j.ID} }
	h.ended(settings, &job.Job{State: job.Succeeded}, describe)
	h.drained(settings, &job.Job{State: job.Succeeded}, describe)
	h.ended(settings, &job.Job{State: job.Failed}, describe)
	h.ended(settings, &job.Job{State: job.Cancelled}, describe) // one too many
	close(h.waiting)
	var events []string
	for next := range h.waiting {
		events = append(events, next.Event)
	}
	if !slices.Equal(events, []string{"end", "failure", "end"}) {
		t.Errorf("the hooks that wait are %q", events)
	}
}
