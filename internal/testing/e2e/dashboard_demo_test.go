package e2e

import (
	"os"
	"regexp"
	"testing"

	"cotenant/internal/testing/rig"
)

// With $COTENANT_PICTURES, this draws docs/dashboard.png.
func TestDashboardOfTheDemo(t *testing.T) {
	t.Parallel()
	term := rig.New(t).Terminal(rig.Window{Columns: 124, Rows: 41}, "demo")
	term.Await("simulated GPUs", "held but idle", "running", "queued", "Processes")
	if os.Getenv("COTENANT_PICTURES") != "" {
		term.Until("the jobs have run for a while", regexp.MustCompile(`running .* (3\d|4\d)s `).MatchString)
		picture(term, "dashboard")
	}
	term.Type("q")
	if status := term.Wait(); status != 0 {
		t.Errorf("exit status %d:\n%s", status, term.Screen())
	}
}
