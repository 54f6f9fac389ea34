package daemon

import (
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/runner/supervisor"
)

func TestWhichEndingsHoldLikeJobs(t *testing.T) {
	for name, c := range map[string]struct {
		kind   supervisor.Kind
		ranFor time.Duration
		boot   string
		holds  bool
	}{
		"a quick failure":                  {supervisor.Finished, time.Second, proc.Boot(), true},
		"a late failure":                   {supervisor.Finished, time.Hour, proc.Boot(), false},
		"a failed launch":                  {supervisor.LaunchFailed, 0, proc.Boot(), true},
		"a supervisor that dies at once":   {supervisor.Interrupted, 0, proc.Boot(), true},
		"a supervisor that is killed":      {supervisor.Interrupted, time.Second, proc.Boot(), false},
		"a reboot that loses their starts": {supervisor.Interrupted, 0, "an earlier boot", false},
		"a cancellation":                   {supervisor.Stopped, 0, proc.Boot(), false},
	} {
		s, now, holds := streaks{}, time.Now(), false
		ending := queue.Ending{Exit: supervisor.Exit{Kind: c.kind, Code: config.Known(1), Started: now, Ended: now.Add(c.ranFor)}}
		for id := range 3 {
			holds = s.note(&job.Job{ID: id, State: job.Failed, Attempts: []job.Attempt{{Boot: c.boot}}}, &ending, 3) > 0
		}
		if holds != c.holds {
			t.Errorf("%s: holds is %t", name, holds)
		}
	}
}
