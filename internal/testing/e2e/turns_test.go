package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

func TestAWaiterOnTheFirstReleaseStopsNothingAndGetsTheNextTurn(t *testing.T) {
	t.Parallel()
	old := rig.Released(t).Binary
	m := rig.New(t, 24576)
	asColleague := func(args ...string) string {
		return m.Exec("env", slices.Concat([]string{"COTENANT_HOME=" + filepath.Join(m.Dir, "colleague"), old}, args)...)
	}
	const untilTold = "until test -e go; do sleep 0.05; done"
	m.Run("add", "--preemptible", "--", "sh", "-c", untilTold)
	rig.Eventually(t, "it runs", func() bool { return rig.JSON[api.Job](m, "show", "1").State == job.Running })
	m.Run("add", "--preemptible", "--", "test", "-e", "theirs")
	asColleague("add", "--", "touch", "theirs")
	rig.Eventually(t, "the colleague is told why", func() bool { return strings.Contains(asColleague("show", "1"), "GPU 0 is taken by") })
	rig.Eventually(t, "the colleague is seen to wait", func() bool { return strings.Contains(m.Run("status", "--json"), `"touch"`) })

	m.Write("go", "")
	asColleague("wait", "--timeout", "2m", "1")
	// The second succeeds only after the colleague's, though it has waited longer.
	m.Run("wait", "--timeout", "2m", "1", "2")
	if first := rig.JSON[api.Job](m, "show", "1"); first.Attempts != 1 {
		t.Errorf("%+v", first)
	}
}

func TestABookingThatIsBookedOverWhileItIsIgnoredIsLost(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	first := newTenant(t, m, 61001, "")
	first.run("book", "--from", "1h", "--for", "3h")
	m.Write("../booking.toml", "max_length = '2h'")
	m.Run("book", "--from", "2h", "--for", "1h")
	rig.Eventually(t, "its owner is told", func() bool {
		said, _ := first.command("ls").CombinedOutput()
		return strings.Contains(string(said), "no longer holds: another user booked its time")
	})
}
