package e2e

import (
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

// A query would stall a terminal that never answers, and reading its answer would swallow what was typed ahead.
func TestCommandsLeaveTheTerminalAlone(t *testing.T) {
	t.Parallel()
	for name, silent := range map[string]bool{"silent": true, "answering": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shell := rig.New(t).Command("sh", "-c", `cotenant version && cotenant --help >/dev/null && read line && echo "read: $line"`)
			term := rig.NewTerminal(t, rig.Window{Silent: silent, TypedAhead: "typed ahead\n"}, shell)
			term.Await("read: typed ahead")
			if status := term.Wait(); status != 0 || strings.Contains(term.Raw(), "\x1b") {
				t.Errorf("exit status %d, and the terminal got %q", status, term.Raw())
			}
		})
	}
}
