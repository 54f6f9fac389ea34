package e2e

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

func runOnLab(line string, flags ...string) []string {
	return append(append([]string{"run", "--host", "lab"}, flags...), "--", "sh", "-c", line)
}

func awaitFileIn(t *testing.T, m *rig.Machine, name string) {
	t.Helper()
	rig.Eventually(t, name+" exists", func() bool { return wholefile.Exists(filepath.Join(m.Dir, name)) })
}

func TestRunOnAHostHasItsStreamsAndStatus(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	input := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	var stdout, stderr bytes.Buffer
	cmd := here.Command("cotenant", runOnLab("cat; echo apart >&2; exit 3")...)
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	_ = cmd.Run()
	if cmd.ProcessState.ExitCode() != 3 || !bytes.Equal(stdout.Bytes(), input) || !strings.HasSuffix(stderr.String(), "apart\n") {
		t.Errorf("%v, %d bytes of output, and %q", cmd.ProcessState, stdout.Len(), stderr.String())
	}
	wantResult(t, here.Try("cotenant", runOnLab("pwd; gpurig job --work 0", "--dir", "~")...), 0, lab.Dir+"\n", "running on GPU 0")
	wantResult(t, here.Try("cotenant", runOnLab("kill -KILL $$")...), 137)
	wantResult(t, here.Try("cotenant", runOnLab("sleep 60", "--time-limit", "100ms")...), 124, "time limit")
}

func TestRunOnAHostGetsSignalsBehindUnreadInput(t *testing.T) {
	t.Parallel()
	here, _ := withLab(t)
	cmd := here.Command("cotenant", runOnLab("trap 'exit 7' TERM; touch ready; while :; do sleep 0.05; done")...)
	endless, err := os.Open("/dev/zero")
	if err != nil {
		t.Fatal(err)
	}
	defer endless.Close()
	cmd.Stdin = endless
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	awaitFileIn(t, here, "ready")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 7 {
		t.Error(cmd.ProcessState)
	}
}

func TestRunOnAHostHasTheTerminal(t *testing.T) {
	t.Parallel()
	here, _ := withLab(t)
	term := here.Terminal(rig.Window{Columns: 90, Rows: 20},
		runOnLab(`trap 'stty size' WINCH; stty size; read word; echo "got $word"; while :; do sleep 0.05; done`)...)
	term.Await("20 90")
	term.Type("hello\r")
	term.Await("got hello")
	term.Resize(70, 15)
	term.Await("15 70")
	term.Type("\x03")
	if status := term.Wait(); status == 0 {
		t.Error("Ctrl-C was a success")
	}
	wantResult(t, here.Try("ssh", "lab", "cotenant", "ls"), 0, "stopped with Ctrl-C")
}

// A command that took a cut for the end of its input would succeed on half its data.
func TestACutStopsARunAndIsNoEndOfInput(t *testing.T) {
	t.Parallel()
	here, lab := withLab(t)
	var stderr bytes.Buffer
	cmd := here.Command("cotenant", runOnLab("touch ready; cat; touch finished")...)
	cmd.Stderr = &stderr
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	awaitFileIn(t, here, "ready")
	lab.Server.Cut()
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 255 || !strings.Contains(stderr.String(), "`cotenant ls --host lab` has its outcome") {
		t.Errorf("%v: %s", cmd.ProcessState, &stderr)
	}
	rig.Eventually(t, "the run is cancelled", func() bool {
		runs := rig.JSON[api.Listing](lab.Machine, "ls").Runs
		return len(runs) == 1 && runs[0].State == job.Cancelled
	})
	if wholefile.Exists(filepath.Join(here.Dir, "finished")) {
		t.Error("the command saw its input end")
	}
}
