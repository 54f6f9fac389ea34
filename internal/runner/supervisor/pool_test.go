package supervisor

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/testing/rig"
)

// keepingSupervisors makes the pool keep a free supervisor, however slow the machine. It leaves when the test ends.
func (l *launch) keepingSupervisors() *launch {
	l.pool.idle = make(chan *os.File, 1)
	l.t.Cleanup(func() {
		if len(l.pool.idle) > 0 {
			(<-l.pool.idle).Close()
		}
	})
	return l
}

func (l *launch) next(line string) *launch {
	l.t.Helper()
	rig.Eventually(l.t, "the supervisor is free", func() bool { return len(l.pool.idle) > 0 })
	next := *l
	next.id, next.order.Argv = runner.NewID(l.id.Job+1, 1), job.Words{"bash", "-c", line}
	return &next
}

func TestNothingCarriesOverToASupervisorsNextRun(t *testing.T) {
	t.Parallel()
	const inspect = `echo $PPID $(umask) "[$FIRST]"`
	first := script(t, "echo $PPID >parent; echo ready; sleep 600 & wait").keepingSupervisors()
	plain := first.order
	first.order.Context.Env, first.order.Context.Umask = append(job.Words{"FIRST=1"}, plain.Context.Env...), 0o077
	first.order.TimeLimit = time.Hour
	first.ready().stop().stop().expect(runner.Stopped, 143)
	first.order = plain

	aborted := first.next("touch ran").spawn()
	aborted.pending.abort()
	l := aborted.next("echo ready; until [ -e go ]; do sleep 0.02; done; " + inspect).ready()
	first.stop() // too late, and not for this one
	if exit := l.write("go", "", 0o644).expect(runner.Finished, 0); exit.Signal != "" || len(exit.Notes) > 0 {
		t.Errorf("got %+v", exit)
	}
	want := strings.TrimPrefix(l.log(), "ready\n")
	contains(t, want, first.read("parent")+" ", " 0022 []")
	for range 5 {
		l = l.next(inspect).start()
		if l.expect(runner.Finished, 0); l.log() != want {
			t.Fatalf("got %q after %q", l.log(), want)
		}
	}
	rig.Eventually(t, "the runs' descriptors are closed", func() bool {
		supervisor := first.process("parent")
		for fd := 3; fd < 200; fd++ {
			if target := supervisor.Descriptor(fd); strings.HasPrefix(target, "pipe:") || strings.HasPrefix(target, l.paths.State) || strings.HasPrefix(target, l.paths.Ledger) {
				return false
			}
		}
		return true
	})
}

func TestDeadIdleSupervisorIsReplaced(t *testing.T) {
	t.Parallel()
	first := script(t, "echo $PPID >parent").keepingSupervisors().start()
	first.expect(runner.Finished, 0)
	next, supervisor := first.next("exit 3"), first.process("parent")
	first.check(supervisor.Signal(syscall.SIGKILL))
	rig.Eventually(t, "it has died", func() bool { return !supervisor.Alive() })
	next.start().expect(runner.Finished, 3)
}
