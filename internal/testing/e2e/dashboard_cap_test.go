package e2e

import (
	"testing"

	"cotenant/internal/testing/rig"
)

func TestDashboardCapsAJobAndSaysSo(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	term := m.Terminal(rig.Window{Columns: 100, Rows: 32})
	term.Await("No jobs")
	term.Type("a", "gpurig job --fraction 0.5 --work 600", rig.Tab, "8G", rig.Tab, rig.Tab, rig.Tab, rig.Tab, rig.Tab, "--cap")
	term.Await("would start now")
	term.Type(rig.Enter)
	term.Await("1 running")
	term.Type(rig.Enter)
	term.Await("capped at its claim; it sees a GPU of 8G", "4G used")
	picture(term, "capped-details")
}
