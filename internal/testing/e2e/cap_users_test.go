package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

func TestAnotherUsersPreemptibleJobMakesWayForACappedOne(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	filler := newTenant(t, m, 61001, "")
	grower := newTenant(t, m, 61002, "")
	const polite = `[ -e saved ] && exit; trap 'sleep 0.3; touch saved; exit 1' TERM
		gpurig job --mem 12288 --util 5 --work 600 & wait`
	filling := filler.output("add", "--mem", "12G", "--util", "10", "--preemptible", "--grace", "1m", "--", "sh", "-c", polite)
	awaitFullGPUs(t, m, "61001")
	// Without its daemon, it is the supervisor that makes way.
	filler.run("daemon", "stop")

	growing := grower.output("add", "--mem", "4G", "--util", "10", "--cap", "--", "gpurig", "job", "--mem", "18432", "--work", "0.1")
	grower.run("wait", "--timeout", "2m", growing)
	grown := grower.show(growing)
	if grown.State != job.Succeeded || grown.Attempts != 1 || !grown.Cap.Capped || m.Stats().OOMs > 0 {
		t.Errorf("it is %s after %d attempts (%s), and %+v", grown.State, grown.Attempts, grown.Reason, grown.Cap)
	}
	_, err := os.Stat(filepath.Join(filler.dir, "saved"))
	if err != nil {
		t.Errorf("the other job lost its grace: %v", err)
	}
	filler.run("wait", "--timeout", "2m", filling)
	outcome := filler.show(filling).History[0].Outcome
	if !strings.Contains(outcome, "(61002) grew, and needed the room") {
		t.Errorf("its first attempt ended with %q", outcome)
	}
}
