package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

func TestStatusAndWhySayHowToOpenAClosedGPU(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 2, "")
	m.Exec("gpurig", "set", "1", "xid", "119")
	m.Run("add", "--on", "1", "--not-before", "1h", "--", "true")
	rig.Eventually(t, "the GPU is closed", func() bool { return strings.Contains(m.Run("status"), "GPU 1 is closed") })
	// Only the ledger knows of the fault now.
	m.Exec("gpurig", "set", "1", "xid", "0")

	contains(t, m.Run("status"), "closed after Xid 119", "cotenant reopen 1")
	contains(t, m.Run("metrics"), `cotenant_gpu_closed{gpu="1"`)
	finding := awaitWhy(t, m, "1:device-fault", "1").Findings[0]
	contains(t, finding.Summary+finding.Advice, "closed after Xid 119", "cotenant reopen 1")
}

func TestCommandsThatWatchLetGoOfAClosedGPU(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 2, "")
	watchers := []int{
		m.Start("cotenant", "status", "--watch", "200ms").Pid,
		m.Start("cotenant", "metrics", "--listen", "127.0.0.1:0").Pid,
	}
	holding := func(gpu string) int {
		holders := strings.Fields(m.Exec("gpurig", "holders", gpu))
		n := 0
		for _, pid := range watchers {
			if slices.Contains(holders, strconv.Itoa(pid)) {
				n++
			}
		}
		return n
	}
	rig.Eventually(t, "both have the card open", func() bool { return holding("1") == 2 })
	m.Run("add", "--not-before", "1h", "--", "true")
	m.Exec("gpurig", "set", "1", "xid", "119")
	rig.Eventually(t, "both hold only the other card", func() bool { return holding("1") == 0 && holding("0") == 2 })
}

func TestAColdCardIsNotCalledHung(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 1, "")
	m.Exec("gpurig", "set", "0", "cold_ms", "2500")
	contains(t, m.Run("why"), "Nothing was wrong")
}

func TestDoctorWaitsForACardThatIsSlowToWake(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 1, "")
	m.Exec("gpurig", "set", "0", "hang", "1")
	m.Start("sh", "-c", "cotenant doctor >out 2>&1")
	said := func(words string) func() bool {
		return func() bool { return strings.Contains(m.Try("cat", "out").Stdout, words) }
	}
	rig.Eventually(t, "it says that it waits", said("has not answered yet"))
	m.Exec("gpurig", "set", "0", "hang", "0")
	rig.Eventually(t, "it describes the card", said("Simulated GPU"))
}

func TestWhyLooksBackAtARestingDaemon(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 1, "")
	m.Run("daemon", "start")
	began := time.Now()
	rig.Eventually(t, "the daemon has let go of the driver", func() bool {
		return time.Since(began) > time.Second && strings.TrimSpace(m.Exec("gpurig", "holders")) == ""
	})
	resting := time.Now().Format(time.RFC3339Nano)
	rig.Eventually(t, "the history has that time", func() bool {
		return strings.Contains(m.Try("cotenant", "why", "--at", resting).Stdout, "(nobody)")
	})
}

func TestTheDashboardLetsGoOfAClosedGPU(t *testing.T) {
	t.Parallel()
	m := calmMachine(t, 2, "")
	m.Run("add", "--not-before", "1h", "--", "true")
	term := m.Terminal(rig.Window{})
	term.Await("ROOM")
	m.Exec("gpurig", "set", "1", "xid", "119")
	term.Await("✗ closed after Xid 119; to open it")
	rig.Eventually(t, "the card can be reset", func() bool { return m.Try("gpurig", "reset", "1").Status == 0 })
}
