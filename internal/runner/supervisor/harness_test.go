package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/joblog"
	"cotenant/internal/runner"
	"cotenant/internal/testing/rig"
)

func TestMain(m *testing.M) {
	Divert()
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	os.Exit(m.Run())
}

// A launch plays the daemon's part for one attempt.
type launch struct {
	t       testing.TB
	paths   config.Paths
	pool    *Pool
	id      runner.ID
	order   runner.Order
	pending *pendingLaunch
}

func prepare(t testing.TB, argv ...string) *launch {
	paths := config.Paths{State: t.TempDir(), Ledger: t.TempDir()}
	return &launch{
		t: t, paths: paths, pool: NewPool(paths), id: runner.NewID(7, 1),
		order: runner.Order{
			Argv: argv, Grace: time.Minute, LogSize: config.MiB,
			Context: job.Context{Dir: job.Path(t.TempDir()), Env: job.Words{"PATH=" + os.Getenv("PATH")}, Umask: 0o022},
		},
	}
}

func script(t testing.TB, line string) *launch { return prepare(t, "bash", "-c", line) }

func (l *launch) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *launch) spawn() *launch {
	l.t.Helper()
	claim, err := ledger.Announce(l.paths.Ledger, ledger.Claim{GPUs: []string{"GPU-0"}, Whole: true})
	l.check(err)
	defer claim.Close()
	l.check(claim.Commit())
	l.pending, err = l.pool.spawn(l.id, claim)
	l.check(err)
	l.t.Cleanup(func() {
		if l.t.Failed() {
			_, _ = proc.KillAll(context.Background(), func(table proc.Table) []proc.Process { return survivors(table, l.paths, l.id, record{}) })
		}
	})
	return l
}

func (l *launch) start() *launch {
	l.t.Helper()
	l.spawn().pending.release(l.order)
	return l
}

// ready starts a job, and waits until it has printed that word.
func (l *launch) ready() *launch {
	l.t.Helper()
	l.start().awaitLog("ready")
	return l
}

func (l *launch) awaitLog(text string) {
	l.t.Helper()
	rig.Eventually(l.t, "the log has "+text, func() bool { return strings.Contains(l.log(), text) })
}

func (l *launch) stop() *launch {
	l.t.Helper()
	l.check(askToStop(l.paths, l.id, job.StopToCancel))
	return l
}

const unknown = -1

// expect waits for the end, at which no process and no claim may be left.
func (l *launch) expect(kind runner.Kind, code int) runner.Outcome {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 45*time.Second)
	defer cancel()
	exit, err := awaitOutcome(ctx, l.paths, l.id)
	l.check(err)
	if exit.Kind != kind || exit.Code.Or(unknown) != code || exit.Started.IsZero() || exit.Ended.Before(exit.Started) {
		l.t.Fatalf("got %+v, want %s with code %d; the log has %.500q", exit, kind, code, l.log())
	}
	if left := proc.Scan().Select(func(p proc.Process) bool { return p.Carries(tokenEntry(l.id)) }); len(left) > 0 {
		l.t.Fatalf("left %v", left)
	}
	if code == unknown && kind == runner.Interrupted {
		// The kernel closes a killed supervisor's files one by one.
		rig.Eventually(l.t, "the claim has gone", func() bool { return len(l.claims()) == 0 })
	} else if claims := l.claims(); len(claims) > 0 {
		l.t.Fatalf("left the claim %+v", claims)
	}
	return exit
}

func (l *launch) claims() []ledger.Claim {
	l.t.Helper()
	contents, err := ledger.NewReader(l.paths.Ledger).Read()
	l.check(err)
	return contents.Claims
}

func (l *launch) log() string {
	var log strings.Builder
	l.check(joblog.Copy(&log, l.id.Log(l.paths), joblog.Options{Raw: true}))
	return log.String()
}

func (l *launch) path(name string) string { return filepath.Join(string(l.order.Context.Dir), name) }

func (l *launch) write(name, content string, mode os.FileMode) *launch {
	l.t.Helper()
	// A child forked meanwhile would hold the file open for writing, and so forbid its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	l.check(errors.Join(os.MkdirAll(filepath.Dir(l.path(name)), 0o755), os.WriteFile(l.path(name), []byte(content), mode)))
	return l
}

func (l *launch) read(name string) string {
	content, _ := os.ReadFile(l.path(name))
	return strings.TrimSpace(string(content))
}

func (l *launch) supervisor() proc.Process {
	l.t.Helper()
	p, found := proc.Find(l.claims()[0].PID)
	if !found {
		l.t.Fatal("the claim does not name the supervisor")
	}
	return p
}

// process finds the one whose PID the job wrote to a file.
func (l *launch) process(name string) (p proc.Process) {
	l.t.Helper()
	rig.Eventually(l.t, name+" names a process", func() (found bool) {
		pid, _ := strconv.Atoi(l.read(name))
		p, found = proc.Find(pid)
		return found
	})
	return p
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%.1000q lacks %q", got, want)
		}
	}
}
