package daemon

import (
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
)

func (*scriptedMeter) Offered(map[string]bool) map[string]config.Bytes {
	return map[string]config.Bytes{"GPU-0": 20 * config.GiB}
}

func TestAGraceEndsOnlyForAGuessThatHoldsAnEarlierJobsMemory(t *testing.T) {
	preemptible := autoSpec
	preemptible.Preemptible = true
	for name, c := range map[string]struct {
		spec   job.Spec
		stop   job.Stop
		use    config.Bytes
		killed bool
	}{
		"a trial":             {autoSpec, job.StopTrial, 9 * config.GiB, true},
		"one that makes way":  {autoSpec, job.StopToMakeWay, 9 * config.GiB, true},
		"an overrun":          {autoSpec, job.StopOverrun, 9 * config.GiB, true},
		"with room for both":  {autoSpec, job.StopToMakeWay, 8 * config.GiB, false},
		"stopped by its user": {autoSpec, job.StopToHold, 9 * config.GiB, false},
		"preemptible":         {preemptible, job.StopToMakeWay, 9 * config.GiB, false},
		"declared":            {job.Spec{GPUs: 1}, job.StopOverrun, 9 * config.GiB, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add(autoSpec, nil, "first")
			f.add(c.spec, nil, "later")
			f.leaveRunning(1, "")
			f.leaveRunning(2, c.stop)
			a, handles := f.attempts(&scriptedMeter{})
			a.adopt(0)
			a.byJob[1].tracker.Memory = 12 * config.GiB
			a.byJob[2].tracker.LastUse = c.use
			a.endGraces(config.Requeue)
			killed := handles[2].stop == job.StopAtOnce
			if killed != c.killed || handles[1].stop != "" {
				t.Errorf("they were asked to %q and %q", handles[1].stop, handles[2].stop)
			}
		})
	}
}
