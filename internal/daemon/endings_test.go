package daemon

import (
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

func TestWhichEndingsHoldLikeJobs(t *testing.T) {
	for name, c := range map[string]struct {
		kind   runner.Kind
		ranFor time.Duration
		boot   string
		holds  bool
	}{
		"a quick failure":                  {runner.Finished, time.Second, proc.Boot(), true},
		"a late failure":                   {runner.Finished, time.Hour, proc.Boot(), false},
		"a failed launch":                  {runner.LaunchFailed, 0, proc.Boot(), true},
		"a supervisor that dies at once":   {runner.Interrupted, 0, proc.Boot(), true},
		"a supervisor that is killed":      {runner.Interrupted, time.Second, proc.Boot(), false},
		"a reboot that loses their starts": {runner.Interrupted, 0, "an earlier boot", false},
		"a cancellation":                   {runner.Stopped, 0, proc.Boot(), false},
	} {
		s := streaks{}
		now := time.Now()
		holds := false
		ending := queue.Ending{Outcome: runner.Outcome{Kind: c.kind, Code: config.Known(1), Started: now, Ended: now.Add(c.ranFor)}}
		for id := range 3 {
			holds = s.reaches(3, &job.Job{ID: id, State: job.Failed, Attempts: []job.Attempt{{Boot: c.boot}}}, &ending)
		}
		if holds != c.holds {
			t.Errorf("%s: holds is %t", name, holds)
		}
	}
}
