package released

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

func TestUpgradeWhileAJobRuns(t *testing.T) {
	t.Parallel()
	old := fill(t, rig.Released(t).Binary)
	settled := map[string]map[string]any{}
	for _, id := range []string{succeeded, failed, held, "4", "5"} {
		settled[id] = old.show(id)
	}
	beforeUpgrade := time.Now().Format(time.RFC3339)

	current := old.with("cotenant")
	rig.Eventually(t, "the daemon is this build", func() bool { return current.daemonBinary() != old.binary })
	for id, was := range settled {
		is := current.show(id)
		for key, value := range was {
			if !contains(is[key], value) {
				t.Errorf("job %s: %s is %v, and was %v", id, key, is[key], value)
			}
		}
	}
	expectIn(t, current.run("logs", failed), "broken")
	expectIn(t, current.run("export", "s1"), "seed")
	expectIn(t, current.run("report"), "failed")
	rig.Eventually(t, "the history is read", func() bool { return current.Try("cotenant", "why", "--at", beforeUpgrade).Status == 0 })
	current.awaitKnown(running, "used_memory_bytes")

	old.open("second")
	current.run("wait", running, waiting)
	if attempts := current.show(running)["attempts"]; attempts != 1.0 {
		t.Errorf("the running job took %v attempts", attempts)
	}
	expectIn(t, current.run("logs", running), "began", "ended")
	expectIn(t, current.Exec("cat", running+".result"), "ended")

	// What the release learned is the claim of a like job, and the release's client is still served.
	like := old.run("add", "--mem", "auto", "--", "./train", "3000", old.gate("first"))
	old.run("release", held)
	old.run("wait", like, held)
	expectIn(t, old.show(like)["memory_from"].(string), "learned")
	expectIn(t, old.run("ls", "--all"), "later", "succeeded")
	old.run("pause")
	old.run("retry", failed)
	old.run("set", failed, "--", "true")
	old.run("resume")
	old.run("wait", failed)
}

func TestUpgradeStopsAJobOfTheRelease(t *testing.T) {
	t.Parallel()
	old := queue{rig.New(t, 24576), t, rig.Released(t).Binary}
	id := old.run("add", "--", "sh", "-c", "trap 'echo saved; exit' TERM; echo began loss=0.25; while :; do sleep 0.1; done")
	old.awaitKnown(id, "last_line")

	current := old.with("cotenant")
	current.run("set", id, "--metric", "loss")
	rig.Eventually(t, "it has its metric", func() bool { return strings.Contains(current.run("show", id), "loss 0.25") })
	current.run("cancel", id)
	rig.Eventually(t, "it is cancelled", func() bool { return current.show(id)["state"] == "cancelled" })
	expectIn(t, current.run("logs", id), "saved")
}

func TestReleasesShareALedger(t *testing.T) {
	t.Parallel()
	old := queue{rig.New(t, 24576), t, rig.Released(t).Binary}
	colleague := *old.Machine
	colleague.Env = append(slices.Clone(old.Env), "COTENANT_HOME="+filepath.Join(filepath.Dir(old.Home), "colleague"))
	current := queue{&colleague, t, "cotenant"}

	// Neither job takes any memory, so only its claim can keep the other out.
	for _, turn := range [][2]queue{{old, current}, {current, old}} {
		first, second := turn[0], turn[1]
		holder := first.run("add", "--mem", "16G", "--name", "holder", "--", "sleep", "600")
		first.awaitKnown(holder, "started_at")
		waiter := second.run("add", "--mem", "16G", "--", "true")
		rig.Eventually(t, "it waits for the other release's job", func() bool {
			reason, _ := second.show(waiter)["reason"].(string)
			return strings.Contains(reason, "holder")
		})
		first.run("cancel", holder)
		second.run("wait", waiter)
	}
}

// contains compares JSON values, and allows objects to have gained keys.
func contains(is, was any) bool {
	switch was := was.(type) {
	case map[string]any:
		object, _ := is.(map[string]any)
		for key, value := range was {
			if !contains(object[key], value) {
				return false
			}
		}
		return true
	case []any:
		list, _ := is.([]any)
		return slices.EqualFunc(list, was, contains)
	}
	return reflect.DeepEqual(is, was)
}

func expectIn(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
