package e2e

import (
	"fmt"
	"os"
	"testing"

	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// With COTENANT_LONG=1 it runs 100,000 jobs, which is enough for a leak of memory to show. Without, it finds those of goroutines and descriptors.
func TestSoak(t *testing.T) {
	t.Parallel()
	rounds, jobs := 3, 25
	if os.Getenv("COTENANT_LONG") != "" {
		rounds, jobs = 20, 5000
	}
	m := rig.New(t, 24576, 24576, 24576, 24576)
	m.Configure("[keep]\nended_jobs = 10000\n")
	dashboard := m.Terminal(rig.Window{Columns: 120, Rows: 40})
	m.Run("daemon", "start")

	type sample struct {
		daemon, dashboard rig.Usage
		goroutines        int
	}
	take := func() sample {
		status := rig.JSON[api.Status](m, "daemon", "status")
		return sample{m.Usage(status.PID), m.Usage(dashboard.Process.Pid), status.Goroutines}
	}
	var first, last sample
	flat := func() bool {
		const slack, slackMiB = 8, 25
		last = take()
		return last.goroutines <= first.goroutines+slack &&
			last.daemon.Descriptors <= first.daemon.Descriptors+slack && last.dashboard.Descriptors <= first.dashboard.Descriptors+slack &&
			last.daemon.Private <= first.daemon.Private+slackMiB && last.dashboard.Private <= first.dashboard.Private+slackMiB
	}
	for round := 1; round <= rounds; round++ {
		m.Run("sweep", "--name", fmt.Sprint("round", round), "--param", fmt.Sprint("n=1..", jobs), "--", "echo", "{n}")
		m.Run("wait")
		if round == 1 {
			first = take()
		}
		if !rig.Poll(flat) {
			t.Fatalf("after %d jobs: %+v\nafter the first %d: %+v", round*jobs, last, jobs, first)
		}
		t.Logf("after %d jobs: %+v", round*jobs, last)
	}
	dashboard.Await(fmt.Sprint("round", rounds))
}
