package supervisor

import (
	"context"
	"errors"
	"slices"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/testing/rig"
)

// failingScopes hands over what it was asked to gather, and then fails.
type failingScopes chan func() []int

func (failingScopes) Possible() bool { return true }

func (s failingScopes) Gather(_ context.Context, _ string, pids func() []int) error {
	s <- pids
	return errors.New("there is no bus")
}

func TestScopeIsForTheJobAloneAndItsFailureCostsNothing(t *testing.T) {
	t.Parallel()
	l := script(t, "echo $$ >main; sleep 600 & echo $! >child; wait")
	scopes := make(failingScopes, 1)
	l.pool.scopes = scopes
	h, err := l.pool.Prepare(runner.Launch{ID: l.id, Order: func() (runner.Order, error) { return l.order, nil }})
	l.check(err)
	ended := make(chan runner.Outcome)
	go func() {
		outcome, _ := h.Run(t.Context(), func(runner.Status) {})
		ended <- outcome
	}()
	pids := <-scopes
	want := []int{l.process("main").PID, l.process("child").PID}
	rig.Eventually(t, "the job's processes are listed, and no other", func() bool { return slices.Equal(pids(), want) })
	h.Stop(job.StopToCancel)
	if outcome := <-ended; outcome.Kind != runner.Stopped || len(pids()) > 0 {
		t.Errorf("got %+v, and then the processes %v", outcome, pids())
	}
}
