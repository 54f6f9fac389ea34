package supervisor

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/runner"
	"cotenant/internal/testing/rig"
)

func TestKilledSupervisorLeavesNoSurvivor(t *testing.T) {
	t.Parallel()
	l := script(t, `echo $$ >main
		(setsid sleep 600 >/dev/null 2>&1 & echo $! >detached)
		env -i sleep 600 & echo $! >anonymous
		echo ready; wait`).ready()
	main, detached, anonymous := l.process("main"), l.process("detached"), l.process("anonymous")
	l.check(l.supervisor().Signal(syscall.SIGKILL))
	rig.Eventually(t, "the main process has died with its parent", func() bool { return !main.Alive() })
	if len(l.claims()) != 1 {
		t.Error("the survivors have no claim")
	}
	exit := l.expect(runner.Interrupted, unknown)
	if detached.Alive() || anonymous.Alive() {
		t.Error("a process survived")
	}
	contains(t, exit.Detail+strings.Join(exit.Notes, "\n"), "supervisor was killed", "sleep (PID")
}

func TestTerminatedSupervisorPassesItOn(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		l := prepare(t, "./train").write("train", trainer, 0o755).ready()
		l.check(l.supervisor().Signal(signal))
		contains(t, l.expect(runner.Interrupted, 3).Detail+l.log(), "shutdown", "checkpoint on TERM saved")
	}
}

func TestRebootIsToldFromAKill(t *testing.T) {
	t.Parallel()
	l := prepare(t)
	l.id.Boot = "an earlier boot"
	file, err := createExitFile(l.paths, l.id)
	l.check(err)
	defer file.Close()
	started, heartbeat := time.Unix(1_700_000_000, 0), time.Unix(1_700_003_600, 0)
	l.check(errors.Join(record{Outcome: runner.Outcome{Started: started}}.write(file), os.Chtimes(file.Name(), heartbeat, heartbeat)))
	if exit := l.expect(runner.Interrupted, unknown); !strings.Contains(exit.Detail, "restarted") || !exit.Started.Equal(started) || !exit.Ended.Equal(heartbeat) {
		t.Errorf("got %+v", exit)
	}
}

func TestWaitCanBeAbandonedAndTakenUp(t *testing.T) {
	t.Parallel()
	l := script(t, "echo ready; exec sleep 600").ready()
	supervisor := l.supervisor()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := awaitOutcome(ctx, l.paths, l.id); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	l.stop().expect(runner.Stopped, 143)
	rig.Eventually(t, "the supervisor is reaped", func() bool {
		p, found := proc.Find(supervisor.PID)
		return !found || p.ID != supervisor.ID
	})
}

func TestUncommittedLaunchLeavesNothing(t *testing.T) {
	t.Parallel()
	kept := script(t, "echo ready; exec sleep 600").ready()
	aborted, orphan := *kept, *kept
	aborted.id, orphan.id = runner.NewID(7, 2), runner.NewID(8, 1)
	aborted.spawn().pending.abort()
	orphan.spawn()
	clearUp(kept.paths, []runner.ID{kept.id})
	orphan.pending.start.Close()
	rig.Eventually(t, "their claims have gone", func() bool { return len(kept.claims()) == 1 })
	kept.stop().expect(runner.Stopped, 143)
	removeFiles(kept.paths, kept.id)
	if left, _ := filepath.Glob(runsFolder(kept.paths) + "/*"); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

// A daemon must read what the supervisors of every earlier release wrote.
const recordV1 = `{"version":1,"kind":"timed_out","code":143,"signal":"SIGTERM","detail":"d","started_at":"2026-01-02T03:04:05Z","ended_at":"2026-01-02T03:05:05Z","notes":["n"]}`

func TestRecordOfVersion1(t *testing.T) {
	r := readRecord(strings.NewReader(recordV1 + "\nwhat the longer one before it left}\n"))
	if r.Kind != runner.TimedOut || r.Code != config.Known(143) || r.Signal+r.Detail+r.Notes[0] != "SIGTERMdn" || r.Ended.Sub(r.Started) != time.Minute {
		t.Errorf("got %+v", r)
	}
}

func FuzzTornRecordIsNoExit(f *testing.F) {
	f.Add(uint(60), []byte("\n\n"))
	f.Fuzz(func(t *testing.T, cut uint, rest []byte) {
		torn := append([]byte(recordV1[:cut%uint(len(recordV1))]), rest...)
		if r := readRecord(bytes.NewReader(torn)); r.Kind != "" && !bytes.Contains(rest, []byte("}")) {
			t.Errorf("%q gave %+v", torn, r)
		}
	})
}
