package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/joblog"
	"cotenant/internal/testing/rig"
)

func TestOvernightSSHLogout(t *testing.T) {
	n := newNight(t, 24576)
	n.needRoot("let sshd open a terminal")
	server := n.SSH("lab", n.Machine)
	n.Write("job.sh", gatedScript(0))
	// With a terminal, the end of the connection hangs up on everything in the session.
	n.Start("ssh", "-tt", "lab", fmt.Sprintf("cd %s; cotenant add -- sh job.sh; cotenant add -- touch second; echo $$ >shell; exec sleep 600", n.Dir))
	n.awaitRun("1")
	rig.Eventually(t, "both are added", func() bool { return len(n.words("shell")) > 0 })
	pid, _ := strconv.Atoi(n.words("shell")[0])
	shell, _ := proc.Find(pid)
	daemon := n.awaitDaemon()
	server.SetDown(true)
	rig.Eventually(t, "the session has ended", func() bool { return !shell.Alive() })

	n.open("1")
	n.awaitFile("second")
	if n.expect("1", job.Succeeded, 0, 1); !daemon.Alive() {
		t.Error("the logout ended the daemon")
	}
}

func TestOvernightDeadDaemonIsRevived(t *testing.T) {
	n := newNight(t, 24576)
	id := n.addGated(3)
	n.Run("add", "--", "touch", "second")
	supervisor := n.awaitRun(id)
	n.kill(n.awaitDaemon())
	// No command runs from here on, so only the supervisor can start one: first while it waits, then as it leaves.
	revived := n.awaitDaemon()
	if revived.Parent == supervisor.PID {
		t.Error("the daemon is below the supervisor, where it would pass for the job")
	}
	rig.Freeze(t, supervisor.PID)
	n.kill(revived)
	n.open(id)
	n.awaitFile(id + ".done")
	n.check(supervisor.Signal(syscall.SIGCONT))
	n.awaitFile("second")
	n.expect(id, job.Failed, 3, 1)
	n.expectNothingLeft()
}

func TestOvernightDaemonIsRevivedWhileNothingRuns(t *testing.T) {
	n := newNight(t, 24576)
	n.Run("pause")
	n.Run("add", "--", "true")
	rig.Eventually(t, "the daemon has a guard", func() bool { return len(n.Processes()) == 2 })
	n.kill(n.awaitDaemon())
	n.awaitDaemon()
}

func TestOvernightDeletedStateFolder(t *testing.T) {
	n := newNight(t, 24576)
	id := n.addGated(0)
	n.awaitRun(id)
	daemon := n.awaitDaemon()
	rig.Eventually(t, "the folder is deleted", func() bool { return os.RemoveAll(n.paths().State) == nil })
	rig.Eventually(t, "the daemon has left", func() bool { return !daemon.Alive() })
	if len(n.claims()) != 1 {
		t.Error("the job has lost its claim")
	}
	n.open(id)
	n.awaitFile(id + ".done")
	n.expectNothingLeft()
	if _, revived := n.daemon(); revived {
		t.Error("a daemon was started for a queue that is gone")
	}
}

func TestOvernightStoppedDaemonStaysStopped(t *testing.T) {
	n := newNight(t, 24576)
	id := n.addGated(3)
	supervisor := n.awaitRun(id)
	n.Run("daemon", "stop")
	if len(n.claims()) != 1 {
		t.Error("the claim went with the daemon")
	}
	n.open(id)
	rig.Eventually(t, "the supervisor has left", func() bool { return !supervisor.Alive() })
	if left := n.Processes(); len(left) > 0 {
		t.Errorf("something was started: %v", left)
	}
	restarted := time.Now()
	n.Run("daemon", "start")
	if j := n.expect(id, job.Failed, 3, 1); !j.EndedAt.Value.Before(restarted) {
		t.Errorf("it is said to have ended at %v, when it was only noticed", j.EndedAt)
	}
}

func TestOvernightDaemonStartedByAJobOutlivesIt(t *testing.T) {
	n := newNight(t, 24576, 24576)
	n.Write("job.sh", gatedScript(0))
	first := n.Run("add", "--", "sh", "-c", "cotenant daemon stop; cotenant add -- sh job.sh; until [ -e 2.runs ]; do sleep 0.05; done")
	n.awaitRun("2")
	daemon := n.awaitDaemon()
	if j := n.expect(first, job.Succeeded, 0, 1); len(j.Notes) > 0 || !daemon.Alive() {
		t.Errorf("the daemon was taken for a leftover: %q", j.Notes)
	}
	n.open("2")
	n.expect("2", job.Succeeded, 0, 1)
}

func TestOvernightNewerBinaryTakesOver(t *testing.T) {
	n := newNight(t, 24576)
	binary, _ := rig.Binary()
	older, newer := filepath.Join(n.Dir, "older"), filepath.Join(n.Dir, "newer")
	n.Exec("cp", binary, older)
	n.Exec("cp", binary, newer)
	n.check(os.Chtimes(older, time.Time{}, time.Now().Add(-24*time.Hour)))
	id := n.Exec(older, "add", "--", "sh", "-c", gatedScript(3))
	supervisor := n.awaitRun(id)
	runs := func(program string) bool {
		daemon, _ := n.daemon()
		path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", daemon.PID))
		return path == program
	}
	next := n.Exec(newer, "add", "--", "true")
	rig.Eventually(t, "the daemon is the newer one", func() bool { return runs(newer) })
	if n.Exec(older, "ls"); !runs(newer) {
		t.Error("an older client changed the daemon")
	}
	n.check(os.Remove(older))
	n.open(id)
	n.expect(id, job.Failed, 3, 1)
	n.expect(next, job.Succeeded, 0, 1)
	rig.Eventually(t, "the older supervisor is reaped", func() bool {
		p, _ := proc.Find(supervisor.PID)
		return p.ID != supervisor.ID
	})
}

func TestOvernightKilledSupervisor(t *testing.T) {
	n := newNight(t, 24576, 24576)
	// The lock lasts as long as any process of an attempt does.
	retried := n.Run("add", "--retries", "1", "--", "sh", "-c", "exec 9>lock; flock -n 9 || exit 99; [ $COTENANT_ATTEMPT = 1 ] && setsid -f sleep 600; "+gatedScript(0))
	failed := n.addGated(0)
	// What it has printed but its supervisor has not yet read would die with that.
	rig.Eventually(t, "its log has begun", func() bool { return strings.Contains(n.Try("cotenant", "logs", retried).Stdout, "attempt 1") })
	n.kill(n.awaitRun(retried))
	n.kill(n.awaitRun(failed))
	n.says(n.expect(failed, job.Failed, noCode, 1).Reason, "supervisor was killed")
	n.open(retried)
	j := n.expect(retried, job.Succeeded, 0, 2)
	n.says(j.History[0].Outcome, "interrupted")
	for i, want := range []string{"attempt 1", "finished"} {
		n.says(joblog.LastLine(string(j.History[i].Log)), want)
	}
	n.expectNothingLeft()
}

func TestOvernightChangedBootID(t *testing.T) {
	n := newNight(t, 24576, 24576)
	n.needRoot("give a daemon another boot id")
	retried, failed, waiting := n.addGated(0, "--retries", "1"), n.addGated(0), n.Run("add", "--", "true")
	n.awaitRun(retried)
	n.awaitRun(failed)
	// As in a power cut, none of them sees another go.
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, pid := range n.Processes() {
			_ = syscall.Kill(pid, signal)
		}
	}
	rig.Eventually(t, "all have died", func() bool {
		_, running := n.daemon()
		return !running && len(n.Processes())+len(n.claims()) == 0
	})
	n.open(retried)
	id := n.Write("boot_id", "00000000-1111-2222-3333-444444444444\n")
	n.Exec("unshare", "--mount", "sh", "-c", "mount --bind "+id+" /proc/sys/kernel/random/boot_id && cotenant daemon start")

	n.says(n.expect(failed, job.Failed, noCode, 1).Reason, "restarted")
	n.expect(retried, job.Succeeded, 0, 2)
	n.expect(waiting, job.Succeeded, 0, 1)
	n.expectNothingLeft()
}

func TestOvernightDeletedSocket(t *testing.T) {
	n := newNight(t, 24576)
	id := n.addGated(0)
	n.awaitRun(id)
	n.check(os.Remove(filepath.Join(n.paths().State, "daemon.sock")))
	next := n.Run("add", "--", "true")
	n.open(id)
	n.expect(id, job.Succeeded, 0, 1)
	n.expect(next, job.Succeeded, 0, 1)
}

func TestOvernightTwentyClientsStartOneDaemon(t *testing.T) {
	n := newNight(t, 24576)
	ids := make([]int, 20)
	var clients sync.WaitGroup
	for i := range ids {
		clients.Go(func() {
			out, err := n.Command("cotenant", "add", "--hold", "--", "true").Output()
			if exit, failed := errors.AsType[*exec.ExitError](err); failed {
				t.Errorf("%v: %s", exit, exit.Stderr)
			}
			ids[i], _ = strconv.Atoi(strings.TrimSpace(string(out)))
		})
	}
	clients.Wait()
	if slices.Sort(ids); ids[0] != 1 || ids[19] != 20 || len(slices.Compact(slices.Clone(ids))) != 20 {
		t.Errorf("the ids are %v", ids)
	}
	n.expectNothingLeft()
}
