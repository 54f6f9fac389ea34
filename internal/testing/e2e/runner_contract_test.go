package e2e

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// A way is one of the four in which a job can be run.
type way interface {
	// start runs a job with these flags and command, and does not wait.
	start(args ...string)
	// stop asks for its end as a user would.
	stop()
	// wait returns once it is over, and tells whether the user is told of a success.
	wait() (succeeded bool)
}

type queued struct {
	m     *rig.Machine
	flags []string
}

func (q queued) start(args ...string) { q.m.Run(slices.Concat([]string{"add"}, q.flags, args)...) }
func (q queued) stop()                { q.m.Run("cancel", "1") }

func (q queued) wait() bool {
	q.m.Try("cotenant", "wait", "1")
	return rig.JSON[api.Job](q.m, "show", "1").State == "succeeded"
}

// direct is a command that runs the job itself.
type direct struct {
	t       *testing.T
	m       *rig.Machine
	command []string
	// stopWith is the signal that has it stop its job, or 0 if only its time limit does.
	stopWith syscall.Signal

	cmd *exec.Cmd
	// ended is closed once err is set.
	ended chan struct{}
	err   error
}

func (d *direct) start(args ...string) {
	d.cmd = d.m.Command("cotenant", slices.Concat(d.command, args)...)
	if err := d.cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.ended = make(chan struct{})
	go func() {
		d.err = d.cmd.Wait()
		close(d.ended)
	}()
}

func (d *direct) stop() {
	if d.stopWith != 0 {
		_ = d.cmd.Process.Signal(d.stopWith)
	}
}

func (d *direct) wait() bool {
	<-d.ended
	return d.err == nil
}

func (d *direct) hasEnded() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// startWithTimeLimit starts the job again, with twice the time, whenever its limit ends it before it is ready.
// The process that it gives may have gone already.
func (d *direct) startWithTimeLimit(args ...string) proc.Process {
	d.t.Helper()
	readyPID := func() int {
		pid, _ := strconv.Atoi(strings.TrimSpace(workFile(d.m, "ready")))
		return pid
	}
	for limit := 2 * time.Second; limit < 2*time.Minute; limit *= 2 {
		d.start(append([]string{"--time-limit", limit.String()}, args...)...)
		rig.Eventually(d.t, "it is ready, or has ended", func() bool { return readyPID() != 0 || d.hasEnded() })
		if readyPID() != 0 {
			ready, _ := proc.Find(readyPID())
			return ready
		}
	}
	d.t.Fatalf("it never got ready: %v", d.err)
	return proc.Process{}
}

// forEachWay holds the queue, Slurm, run and map to one test.
func forEachWay(t *testing.T, test func(t *testing.T, m *rig.Machine, w way)) {
	t.Parallel()
	ways := map[string]func(t *testing.T, m *rig.Machine) way{
		"queue": func(_ *testing.T, m *rig.Machine) way { return queued{m: m} },
		"slurm": func(_ *testing.T, m *rig.Machine) way {
			m.StandInSlurm("26.05")
			return queued{m, []string{"--cluster", "alpha"}}
		},
		"run": func(t *testing.T, m *rig.Machine) way { return &direct{t: t, m: m, command: []string{"run"}} },
		"map": func(t *testing.T, m *rig.Machine) way {
			command := []string{"map", "--tasks", m.Write("tasks", "a\n"), "--results", "out", "--workers", "1"}
			return &direct{t: t, m: m, command: command, stopWith: syscall.SIGTERM}
		},
	}
	for name, newWay := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, 24576)
			test(t, m, newWay(t, m))
		})
	}
}

// startToStop starts a job that is going to be stopped, and gives the process whose PID it writes to a file named ready.
func startToStop(t *testing.T, m *rig.Machine, w way, args ...string) proc.Process {
	t.Helper()
	d, isDirect := w.(*direct)
	if isDirect && d.stopWith == 0 {
		return d.startWithTimeLimit(args...)
	}
	w.start(args...)
	return awaitPIDFile(t, m, "ready")
}

func TestContractJobGetsItsWordsAndEnvironment(t *testing.T) {
	forEachWay(t, func(t *testing.T, m *rig.Machine, w way) {
		// As from within another job, whose room and port must not be passed on.
		m.Env = append(m.Env, "MINE=it's\n$x", "COTENANT_MEMORY_BYTES=1", "COTENANT_PORT=1", "MASTER_PORT=1")
		m.Write("job", `printf '[%s]' "$@" "$MINE" "$GIVEN" "$COTENANT_MEMORY_BYTES" >seen
			case $CUDA_VISIBLE_DEVICES in 0 | 1) echo on its GPU ;; esac >>seen
			test "$MASTER_PORT" = "$COTENANT_PORT" -a "$MASTER_PORT" -ge 20000 && echo with a port >>seen
			if read -r task; then echo done >&3; fi`)
		w.start("--", "GIVEN=1", "./job", "a  b", "", "*")
		if !w.wait() {
			t.Error("it did not succeed")
		}
		if seen := workFile(m, "seen"); seen != "[a  b][][*][it's\n$x][1][]on its GPU\nwith a port\n" {
			t.Errorf("it saw %q", seen)
		}
	})
}

func TestContractFailureIsNoSuccess(t *testing.T) {
	forEachWay(t, func(t *testing.T, m *rig.Machine, w way) {
		w.start("--", "sh", "-c", "echo ran >seen; exit 3")
		if w.wait() || workFile(m, "seen") == "" {
			t.Errorf("it succeeded, or did not run: %q", workFile(m, "seen"))
		}
	})
}

// saver stops itself, as Ctrl-Z or a debugger would. It takes a moment over its checkpoint, and needs its helper for that.
const saver = `#!/usr/bin/perl
$| = 1;
$helper = fork or exec "sleep", "600";
$SIG{USR2} = sub {
	select undef, undef, undef, 0.2;
	print waitpid($helper, 1) ? "without its helper\n" : "saved\n";
	exit 0;
};
open READY, ">ready";
print READY $helper;
close READY;
kill STOP => $$;
sleep 1 while 1;
`

func TestContractStoppedProgramIsWokenAndCanSave(t *testing.T) {
	forEachWay(t, func(t *testing.T, m *rig.Machine, w way) {
		m.Write("saver", saver)
		helper := startToStop(t, m, w, "--stop-signal", "USR2", "--grace", "1m", "--shell", "--", "./saver | tee seen; echo went on >>seen")
		rig.Eventually(t, "it has stopped itself", func() bool {
			state := m.Try("cut", "-d", " ", "-f", "3", "/proc/"+strconv.Itoa(helper.Parent)+"/stat").Stdout
			return state == "T\n" || !helper.Alive()
		})
		w.stop()
		if w.wait() {
			t.Error("a job that was stopped has succeeded")
		}
		if seen := workFile(m, "seen"); seen != "saved\n" || helper.Alive() {
			t.Errorf("it printed %q, and its helper lives: %t", seen, helper.Alive())
		}
	})
}

func TestContractWhatIgnoresTheSignalIsKilled(t *testing.T) {
	forEachWay(t, func(t *testing.T, m *rig.Machine, w way) {
		const stubborn = `trap 'echo asked >>seen' TERM; (trap '' TERM; echo $BASHPID >ready; exec sleep 600) & while :; do wait; done`
		child := startToStop(t, m, w, "--grace", "2s", "--shell", "--", stubborn)
		w.stop()
		if w.wait() || !strings.Contains(workFile(m, "seen"), "asked") {
			t.Errorf("it succeeded, or was not asked first: %q", workFile(m, "seen"))
		}
		rig.Eventually(t, "its child has gone", func() bool { return !child.Alive() })
	})
}
