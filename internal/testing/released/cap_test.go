package released

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

func TestTheReleaseKeepsOutOfWhatACappedJobLends(t *testing.T) {
	t.Parallel()
	current := queue{rig.New(t, 24576), t, "cotenant"}
	colleague := *current.Machine
	colleague.Env = append(slices.Clone(current.Env), "COTENANT_HOME="+filepath.Join(filepath.Dir(current.Home), "colleague"))
	old := queue{&colleague, t, rig.Released(t).Binary}

	// It keeps 10.5G and lends 4.5G, so 12G would fit only in what is lent.
	lender := current.run("add", "--mem", "auto", "--cap", "--name", "lender", "--", "gpurig", "job", "--mem", "10240", "--work", "600")
	rig.Eventually(t, "it lends", func() bool { return strings.Contains(current.run("show", lender), "it lends") })
	waiter := old.run("add", "--mem", "12G", "--util", "10", "--", "true")
	rig.Eventually(t, "the release's job waits for it", func() bool {
		reason, _ := old.show(waiter)["reason"].(string)
		return strings.Contains(reason, "lender")
	})

	// The release can take over the queue itself, with the capped job still running.
	current.run("daemon", "stop")
	downgraded := current.with(old.binary)
	if state := downgraded.show(lender)["state"]; state != "running" {
		t.Errorf("the release finds the capped job %v", state)
	}
	downgraded.run("cancel", lender)
	old.run("wait", waiter)
}
