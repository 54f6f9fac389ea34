package bench

import (
	"sync"
	"testing"
	"time"

	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// BenchmarkEstimates has two queues of 50,000 jobs. Every job of one has an expected start, which is asked for once a second, as by an open dashboard.
func BenchmarkEstimates(b *testing.B) {
	plain := cotenant(b, 1)
	plain.block()
	plain.fill(50_000, "--time-limit", "1h")
	watched := cotenant(b, 1)
	watched.Run("add", "--time-limit", "1h", "--", "sleep", "3600")
	watched.fill(50_000, "--time-limit", "1h")
	rig.Eventually(b, "the last job has an estimate", func() bool { return rig.JSON[api.Job](watched.Machine, "show", "last").ExpectedStart.Known })

	stop := make(chan struct{})
	var asking sync.WaitGroup
	asking.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(time.Second):
				watched.Try("cotenant", "show", "last")
			}
		}
	})
	add := medians(101, adding(watched), adding(plain))
	close(stop)
	asking.Wait()
	// Two runs of the same differ by up to a tenth.
	compare("`add`, 50,000 queued with estimates", milliseconds(add[0]), "itself without:", milliseconds(add[1]), 1.1)

	cpu, usage := atRest(watched.Machine, rig.JSON[api.Status](watched.Machine, "daemon", "status").PID)
	bound("the daemon, with estimates for 50,000 waiting", cpu, 1)
	bound("its resident memory", figure{usage.Resident * 1.048576, "MB"}, 100)
	without := plain.Usage(rig.JSON[api.Status](plain.Machine, "daemon", "status").PID)
	compare("", figure{usage.Resident * 1.048576, "MB"}, "itself without:", figure{without.Resident * 1.048576, "MB"}, 0)
}
