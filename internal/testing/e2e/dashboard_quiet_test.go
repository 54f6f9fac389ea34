package e2e

import (
	"regexp"
	"strconv"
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

// A folder of the PATH may be on a slow or hung mount. The library that searches it allocates for each folder.
func TestStartingDoesNotSearchThePath(t *testing.T) {
	t.Parallel()
	const folders = 1000
	m := rig.New(t)
	version := m.Command("cotenant", "version")
	version.Env = append(version.Env, "GODEBUG=inittrace=1", "PATH="+strings.Repeat(m.Dir+":", folders))
	trace, err := version.CombinedOutput()
	inits := regexp.MustCompile(`init (\S+) @.* (\d+) allocs`).FindAllStringSubmatch(string(trace), -1)
	if err != nil || len(inits) == 0 {
		t.Fatalf("%v\n%s", err, trace)
	}
	for _, found := range inits {
		if allocations, _ := strconv.Atoi(found[2]); allocations >= 2*folders {
			t.Errorf("%s", found[0])
		}
	}
}
