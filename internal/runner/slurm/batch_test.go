package slurm

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/testing/rig"
)

// A batch is a batch script, run as a node would run it.
type batch struct {
	marks
	t   *testing.T
	log string
}

func newBatch(t *testing.T, order runner.Order, argv ...string) batch {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "it's a $folder")
	order.Argv, order.Context.Dir = argv, job.Path(dir)
	b := batch{marks(dir), t, filepath.Join(dir, "log")}
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(b.path("script"), []byte(batchScript(b.marks, order, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	environment, _ := splitEnvironment(nil, nil)
	if err := os.WriteFile(b.path("environment"), []byte(environment), 0o600); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b batch) start() *exec.Cmd {
	b.t.Helper()
	log, err := os.OpenFile(b.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		b.t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command("bash", "-p", b.path("script"))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SLURM_JOB_ID=7", "SLURMD_NODENAME=n1"}
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	return cmd
}

func (b batch) output() string {
	content, _ := os.ReadFile(b.log)
	return string(content)
}

func (b batch) expect(exit, output string) {
	b.t.Helper()
	if got := strings.Join(b.read(exited).words, " "); got != exit || b.output() != output {
		b.t.Errorf("got %q and %q, want %q and %q", got, b.output(), exit, output)
	}
}

func TestOfManySubmissionsOneRunsWithExactArguments(t *testing.T) {
	t.Parallel()
	args := []string{"", "a  b", "$HOME `x` *", "it's", "\r\n#SBATCH --array=1-9\n", "caf\xe9"}
	order := runner.Order{Context: job.Context{Umask: 0o027}}
	b := newBatch(t, order, append([]string{"sh", "-c", `umask; echo $MASTER_PORT; printf '[%s]' "$@"; exit 7`, "sh"}, args...)...)
	for _, cmd := range []*exec.Cmd{b.start(), b.start(), b.start()} {
		_ = cmd.Wait()
	}
	b.expect("7", "0027\n20007\n["+strings.Join(args, "][")+"]")
	if b.slurmID() != "7" || b.withdraw() {
		t.Error("a run that has started could be withdrawn")
	}
}

func TestAWithdrawnRunNeverStarts(t *testing.T) {
	t.Parallel()
	b := newBatch(t, runner.Order{}, "echo", "ran")
	if !b.withdraw() {
		t.Fatal("it could not be withdrawn")
	}
	_ = b.start().Wait()
	b.expect("", "")
}

func TestAJobNeverRunsWithoutItsEnvironment(t *testing.T) {
	t.Parallel()
	b := newBatch(t, runner.Order{}, "echo", "it", "ran")
	if err := os.Remove(b.path("environment")); err != nil {
		t.Fatal(err)
	}
	_ = b.start().Wait()
	if b.read(exited).word(0) != "126" || strings.Contains(b.output(), "it ran") {
		t.Errorf("got %v and %q", b.read(exited).words, b.output())
	}
}

func TestAMissingProgramIsNamed(t *testing.T) {
	t.Parallel()
	b := newBatch(t, runner.Order{}, "no-such-program")
	_ = b.start().Wait()
	b.expect("127", "no-such-program was not found in the job's PATH on node n1\n")
}

func TestStopping(t *testing.T) {
	t.Parallel()
	const loop = `; echo ready; while :; do sleep 0.05 & wait; done`
	for name, test := range map[string]struct {
		order        runner.Order
		script       string
		exit, output string
	}{
		"its own signal":  {runner.Order{StopSignal: "SIGINT", Grace: time.Minute}, `trap 'echo saved; exit 3' INT` + loop, "3 stop", "ready\nsaved\n"},
		"below a shell":   {runner.Order{Grace: time.Minute}, `sh -c 'trap "sleep 0.2; echo saved; exit" TERM` + loop + `'; echo never`, "143 stop", "ready\nsaved\n"},
		"ignoring it":     {runner.Order{Grace: 50 * time.Millisecond}, `trap '' TERM` + loop, "137 stop", "ready\n"},
		"at a time limit": {runner.Order{TimeLimit: 50 * time.Millisecond, Grace: time.Minute}, "exec sleep 60", "143 limit", ""},
		"with a leftover": {runner.Order{Grace: time.Minute}, "sleep 600 &", "0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBatch(t, test.order, "sh", "-c", test.script)
			cmd := b.start()
			if strings.HasSuffix(test.exit, "stop") {
				rig.Eventually(t, "it is ready", func() bool { return b.output() != "" })
				_ = cmd.Process.Signal(syscall.SIGUSR1)
			}
			_ = cmd.Wait()
			b.expect(test.exit, test.output)
		})
	}
}

func TestOutputIsCopied(t *testing.T) {
	t.Parallel()
	copied := filepath.Join(t.TempDir(), "new", "out.txt")
	b := newBatch(t, runner.Order{Output: job.Path(copied), Grace: time.Minute}, "sh", "-c", "seq 30000; echo b >&2")
	_ = b.start().Wait()
	if content, _ := os.ReadFile(copied); string(content) != b.output() || !strings.HasSuffix(b.output(), "\n30000\nb\n") {
		t.Errorf("the log has %d bytes, and its copy %d", len(b.output()), len(content))
	}
}
