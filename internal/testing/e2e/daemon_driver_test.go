package e2e

import (
	"strings"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// The daemon counts its idle time in the monitor's intervals.
const briefIdleSettings = "[monitor]\ninterval = '30ms'\n\n[admission]\nutil_window = '500ms'\nlinger = '300ms'\n"

func (n night) awaitDriverFree() {
	n.t.Helper()
	rig.Eventually(n.t, "nobody holds the driver", func() bool { return n.Exec("gpurig", "holders") == "" })
}

func TestAnIdleDaemonLetsGoOfTheDriverAndStillSeesTheNight(t *testing.T) {
	n := newNight(t, 24576)
	n.Configure(briefIdleSettings)
	n.Run("wait", n.Run("add", "--", "true"))
	daemon := n.awaitDaemon()
	n.awaitDriverFree()
	rig.Eventually(t, "the GPU is reset", func() bool { return n.Try("gpurig", "reset", "0").Status == 0 })

	// Nothing tells the daemon of a program that runs outside cotenant.
	outsider := n.Start("env", "CUDA_VISIBLE_DEVICES=0", "gpurig", "job", "--mem", "9000", "--util", "90", "--work", "600")
	rig.Eventually(t, "the history has the outsider", func() bool {
		return strings.Contains(n.Try("cotenant", "why", "--at", "1s", "--json").Stdout, "gpurig")
	})
	n.check(outsider.Kill())
	n.awaitDriverFree()

	// A job is refused only by what the GPUs are now.
	n.Exec("gpurig", "mig", "0", "10000", "10000")
	n.Run("wait", n.Run("add", "--on", "0:1", "--", "true"))
	if !daemon.Alive() {
		t.Error("the daemon has left")
	}
}

func TestAClosedGPUCanBeResetWhileAJobWaitsForIt(t *testing.T) {
	n := newNight(t, 24576, 24576)
	neighbour := n.addGated(0, "--on", "1")
	n.awaitRun(neighbour)
	rig.Eventually(t, "the daemon hears an Xid", func() bool { return n.Try("gpurig", "xid", "0", "119").Status == 0 })
	rig.Eventually(t, "the GPU is closed", func() bool { return strings.Contains(n.Run("status", "--json"), `"xid":119`) })
	waiting := n.Run("add", "--on", "0", "--", "true")
	rig.Eventually(t, "the job is told why it waits", func() bool {
		return strings.Contains(rig.JSON[api.Job](n.Machine, "show", waiting).Reason, "Xid 119")
	})

	rig.Eventually(t, "the GPU is reset", func() bool { return n.Try("gpurig", "reset", "0").Status == 0 })
	rig.Eventually(t, "the other GPU is watched", func() bool { return n.Exec("gpurig", "holders", "1") != "" })
	if state := rig.JSON[api.Job](n.Machine, "show", waiting).State; state != job.Queued {
		t.Fatalf("before the GPU was reopened, the job is %s", state)
	}
	n.Run("reopen", "0")
	n.Run("wait", waiting)
	n.open(neighbour)
	n.Run("wait", neighbour)
}
