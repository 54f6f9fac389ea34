package queue

import (
	"strings"
	"testing"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/internal/job/failure"
	"cotenant/internal/runner"
)

func TestAnAmbiguousMessageEarnsOneRerun(t *testing.T) {
	t.Parallel()
	ending := Ending{
		LastWords:  "CUBLAS_STATUS_NOT_INITIALIZED",
		OOM:        config.Known(failure.OOM{Ambiguous: true}),
		Largest:    80 * config.GiB,
		Neighbours: admit.Neighbours{Any: true, Usable: 24 * config.GiB},
	}
	ending.Kind = runner.Finished
	ending.Code = config.Known(1)
	for reruns, want := range []job.State{job.Queued, job.Failed} {
		j := job.Job{Spec: job.Spec{GPUs: 1}, Attempts: []job.Attempt{{Memory: 8 * config.GiB}}, MemoryReruns: reruns}
		v := judge(&j, ending)
		again := want == job.Queued
		if v.state != want || v.usesRerun != again || (v.raiseTo > 0) != again || !strings.Contains(v.outcome, ending.LastWords) {
			t.Errorf("after %d reruns: %+v", j.MemoryReruns, v)
		}
	}
}
