package e2e

import (
	"fmt"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

// Every command, and every job's supervisor, pays for what packages allocate as they start.
func TestOurPackagesAllocateLittleAtStartUp(t *testing.T) {
	t.Parallel()
	const most = 32 << 10
	m := rig.New(t)
	m.Env = append(m.Env, "GODEBUG=inittrace=1")
	var ours []string
	total := 0
	for line := range strings.Lines(m.Try("cotenant", "--version").Stderr) {
		var name string
		var at, took float64
		var bytes int
		_, err := fmt.Sscanf(line, "init %s @%f ms, %f ms clock, %d bytes", &name, &at, &took, &bytes)
		if err == nil && strings.HasPrefix(name, "cotenant/") {
			ours = append(ours, line)
			total += bytes
		}
	}
	if total == 0 || total > most {
		t.Errorf("they allocate %d bytes, and may %d: use text.Pattern or sync.OnceValue\n%s", total, most, strings.Join(ours, ""))
	}
}
