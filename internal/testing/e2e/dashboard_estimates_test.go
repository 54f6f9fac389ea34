package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"cotenant/internal/testing/rig"
)

func TestDashboardSaysWhenJobsStart(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	for _, name := range []string{"resnet", "vit", "bert"} {
		m.Run("add", "--name", name, "--time-limit", "1h", "--", "sleep", "600")
	}
	term := m.Terminal(rig.Window{Columns: 130, Rows: 24})
	term.Await("2 running  1 queued  ends about", "starts about", "both GPUs are taken by", "PROMISED")
	if folder := os.Getenv("COTENANT_PICTURES"); folder != "" {
		term.Picture(filepath.Join(folder, "estimates.png"), rig.Dark)
	}
	term.Click("bert")
	term.Type(rig.Enter)
	term.Await("number 1 in the queue, and starts about")
}
