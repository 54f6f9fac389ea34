package supervisor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

func TestExitStatusAndOutput(t *testing.T) {
	t.Parallel()
	l := script(t, "echo out; echo err >/dev/stderr; cat; exit 42").start()
	if exit := l.expect(runner.Finished, 42); l.log() != "out\nerr\n" || len(exit.Notes) > 0 {
		t.Errorf("got %+v and %q", exit, l.log())
	}
	// A later daemon sees the same.
	l.stop().expect(runner.Finished, 42)
	if status, err := os.Stat(l.id.Log(l.paths)); err != nil || status.Mode() != 0o600 {
		t.Errorf("the log is %v, %v", status, err)
	}
	removeFiles(l.paths, l.id)
	l.check(runner.RemoveLogs(l.paths, l.id.Job))
	if left, _ := filepath.Glob(l.paths.State + "/*/*"); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	if exit := script(t, "kill -SEGV $$").start().expect(runner.Finished, 139); exit.Signal != "SIGSEGV" {
		t.Errorf("got %+v", exit)
	}
	script(t, "kill 0").start().expect(runner.Finished, 143)
}

func TestJobGetsItsContextAndNothingElse(t *testing.T) {
	t.Parallel()
	leak, err := syscall.Open("/dev/zero", syscall.O_RDONLY, 0)
	l := prepare(t, "tool", "caf\xe9").write("bin/tool", `echo "$1 $A $(umask) $(pwd) [$GOMAXPROCS]"; exec ls -m /proc/self/fd`, 0o755)
	l.check(err)
	defer syscall.Close(leak)
	l.order.Context.Umask = 0o027
	l.order.Context.Env = job.Words{"PATH=bin:" + os.Getenv("PATH"), "A=2"}
	l.start().expect(runner.Finished, 0)
	// 3 is the listing's own.
	if want := "caf\xe9 2 0027 " + l.path("") + " []\n0, 1, 100, 2, 3\n"; l.log() != want {
		t.Errorf("got %q, want %q", l.log(), want)
	}
}

func TestLargeOrder(t *testing.T) {
	t.Parallel()
	l := prepare(t, append([]string{"sh", "-c", "echo $#", "sh"}, slices.Repeat([]string{strings.Repeat("x", 1000)}, 1000)...)...)
	l.start().expect(runner.Finished, 0)
	contains(t, l.log(), "1000")
}

func TestLaunchFailuresNameCauseAndCure(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		command, content string
		mode             os.FileMode
		code             int
		detail           string
	}{
		{"no-such-program", "", 0, 127, "not found in the job's PATH"},
		{"./gone", "", 0, 127, "/gone was not found"},
		{"ls | wc", "", 0, 127, "--shell"},
		{"train.sh", "#!/bin/sh", 0o755, 127, "write ./train.sh"},
		{"./train.sh", "#!/bin/sh", 0o644, 126, "chmod +x"},
		{"./train.sh", "#!/no/python\n", 0o755, 127, "/no/python, was not found"},
		{"./train.sh", "#!/bin/sh\r\n", 0o755, 127, "Windows line endings"},
		{"./train.sh", "\x7fELF\x00\x00", 0o755, 126, "exec format error"},
		{"/", "", 0, 126, "is a folder"},
	} {
		l := prepare(t, c.command)
		if c.content != "" {
			l.write("train.sh", c.content, c.mode)
		}
		contains(t, l.start().expect(runner.LaunchFailed, c.code).Detail, c.detail)
		contains(t, l.log(), c.detail)
	}
	contains(t, prepare(t, "true", strings.Repeat("x", 200_000)).start().expect(runner.LaunchFailed, 126).Detail, "too long")

	l := prepare(t, "true")
	l.order.Output = "logs/out"
	l.check(os.Remove(l.path("")))
	contains(t, l.start().expect(runner.LaunchFailed, 127).Detail, "working folder", l.path(""))
}

func TestOrderCutAnywhereNeverStarts(t *testing.T) {
	t.Parallel()
	for _, share := range []float64{0, 0.5, 0.999} {
		l := prepare(t, "touch", "ran").spawn()
		encoded, _ := json.Marshal(l.order)
		_, _ = l.pending.start.Write(encoded[:int(share*float64(len(encoded)))])
		l.pending.start.Close()
		l.expect(runner.NeverStarted, unknown)
		if _, err := os.Stat(l.path("ran")); err == nil {
			t.Error("it ran")
		}
	}
}

func TestStopBeforeLaunch(t *testing.T) {
	t.Parallel()
	l := prepare(t, "echo", "ran").spawn().stop()
	l.pending.release(l.order)
	if l.expect(runner.Stopped, unknown); l.log() != "" {
		t.Error("it ran")
	}
}

func TestOutputFile(t *testing.T) {
	t.Parallel()
	l := script(t, "seq 3000")
	l.order.Output, l.order.LogSize = "new/folder/out", 4*config.KiB
	for i, attempt := range []int{1, 1, 2} {
		l.id = runner.NewID(7, attempt)
		l.start().expect(runner.Finished, 0)
		if lines := len(strings.Fields(l.read("new/folder/out"))); lines != 3000*attempt {
			t.Errorf("run %d left %d lines", i, lines)
		}
	}
	for output, cause := range map[job.Path]string{"/dev/full": "no space left", "new": "is a directory"} {
		l.id, l.order.Output = runner.NewID(7, 1), output
		contains(t, strings.Join(l.start().expect(runner.Finished, 0).Notes, "\n"), string(output), cause)
		contains(t, l.log(), "3000")
	}
}
