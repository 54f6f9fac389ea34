package cuda

import (
	"testing"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

// Each script prints what it works out. It ends with this status, which no crash gives.
const scriptStatus = 7

// The loader complains on standard error of a library that it cannot preload, so these cannot pass without it.
func runsUnchanged(t *testing.T, interpreter, script string) {
	m := rig.New(t, 24576)
	plain := m.Try(interpreter, testdata(script))
	if plain.Status != scriptStatus || plain.Stdout == "" {
		t.Fatalf("without the cap: %+v", plain)
	}
	counter := impose(t, m, config.GiB)
	if capped := m.Try(interpreter, testdata(script)); capped != plain {
		t.Errorf("under the cap: %+v\nwithout: %+v", capped, plain)
	}
	if reading := counter.Read(); reading.Joined || reading.Problem != 0 {
		t.Errorf("it never used CUDA, and the counter has %+v", reading)
	}
}

func TestAShellRunsUnchanged(t *testing.T) {
	t.Parallel()
	runsUnchanged(t, "bash", "shell.sh")
}

func TestPythonRunsUnchanged(t *testing.T) {
	t.Parallel()
	runsUnchanged(t, part(t, "python", "bin/python"), "plain.py")
}

func TestPyTorchRunsUnchanged(t *testing.T) {
	t.Parallel()
	runsUnchanged(t, part(t, "python", "bin/python"), "train.py")
}
