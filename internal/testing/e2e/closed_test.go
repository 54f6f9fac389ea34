package e2e

import (
	"strings"
	"testing"

	"cotenant/internal/admit/machine"
	"cotenant/internal/testing/rig"
)

func TestAClosedGPUOutlastsItsFinderUntilItIsReopened(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	closed := func() bool { return rig.JSON[machine.View](m, "status").GPUs[0].Closed.Known }
	raise := func(codes ...string) {
		rig.Eventually(t, "the daemon listens for Xids", func() bool {
			return m.Try("gpurig", append([]string{"xid", "0"}, codes...)...).Status == 0
		})
	}
	m.Run("add", "--", "gpurig", "job", "--work", "600")
	raise("31")
	raise("119", "45")
	rig.Eventually(t, "the GPU is closed", closed)
	m.Run("cancel", "1")
	m.Try("cotenant", "wait", "1")
	m.Run("daemon", "stop")

	// The first release runs beside the closure, and leaves it alone.
	m.Exec(rig.Released(t).Binary, "run", "--", "true")
	refused := m.Try("cotenant", "run", "--timeout", "0", "--", "true")
	if refused.Status != 124 {
		t.Errorf("run: %+v", refused)
	}
	m.Run("add", "--", "gpurig", "job", "--work", "0")
	rig.Eventually(t, "the job has its reason", func() bool { return strings.Contains(m.Run("show", "2"), "closed") })
	for where, said := range map[string]string{
		"run":    refused.Stderr,
		"show":   m.Run("show", "2"),
		"status": m.Run("status"),
		"doctor": m.Try("cotenant", "doctor").Stdout,
		"why":    m.Try("cotenant", "why").Stdout,
	} {
		words := strings.Join(strings.Fields(said), " ")
		if !strings.Contains(words, "closed after Xid 119, by ") || !strings.Contains(words, "cotenant reopen 0") {
			t.Errorf("%s says:\n%s", where, said)
		}
	}

	term := m.Terminal(rig.Window{})
	term.Await("Xid 119")
	term.Type("3")
	term.Await("closed after Xid 119, by ", "cotenant reopen 0")

	m.Start("cotenant", "run", "--name", "patient", "--", "touch", "ran")
	rig.Eventually(t, "run waits", func() bool { return strings.Contains(m.Run("status"), "patient") })

	rig.Eventually(t, "the reset works beside a waiting job, a run and a dashboard", func() bool { return m.Try("gpurig", "reset", "0").Status == 0 })
	if said := m.Run("reopen", "0"); said != "GPU 0 is open again." {
		t.Errorf("reopen says %q", said)
	}
	m.Run("wait", "2")
	rig.Eventually(t, "run has started", func() bool { return m.Try("test", "-e", "ran").Status == 0 })
	if closed() {
		t.Error("it is closed again")
	}
}
