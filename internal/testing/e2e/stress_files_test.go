package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

func TestADeletedClaimStillKeepsNewcomersOut(t *testing.T) {
	n := newNight(t, 24576)
	id := n.addGated(0, "--mem", "16G")
	supervisor := n.awaitRun(id)
	n.Run("daemon", "stop")
	// This stretches the half second that it takes to put its claim back.
	rig.Freeze(t, supervisor.PID)
	n.Exec("sh", "-c", `rm "$COTENANT_LEDGER"/*`)
	newcomer := n.Run("add", "--mem", "16G", "--", "test", "-e", id+".done")
	n.awaitReason(newcomer, "deleted from the ledger")
	n.check(supervisor.Signal(syscall.SIGCONT))
	n.awaitReason(newcomer, "GPU 0")
	n.open(id)
	n.expect(newcomer, job.Succeeded, 0, 1)
}

func TestADeletedLockIsPutBack(t *testing.T) {
	n := newNight(t, 24576)
	id := n.addGated(0)
	next := n.Run("add", "--", "touch", "next")
	n.awaitRun(id)
	daemon := n.awaitDaemon()
	lock := filepath.Join(n.paths().State, "daemon.lock")
	rig.Freeze(t, daemon.PID)
	n.check(os.Remove(lock))
	n.refuses(n.Try("timeout", "30", "cotenant", "daemon", "run"), "running already")
	n.check(daemon.Signal(syscall.SIGCONT))
	if n.awaitDaemon().ID != daemon.ID {
		t.Error("another daemon took over")
	}

	// Nor does it keep a dead daemon from being started again.
	rig.Freeze(t, daemon.PID)
	n.check(os.Remove(lock))
	n.kill(daemon)
	n.open(id)
	n.awaitFile("next")
	n.expect(next, job.Succeeded, 0, 1)

	daemon = n.awaitDaemon()
	n.check(os.Remove(lock))
	n.Run("daemon", "stop")
	rig.Eventually(t, "the daemon has left", func() bool { return !daemon.Alive() })
}

func TestJobsAreFollowedAfterTheirFilesAreDeleted(t *testing.T) {
	n := newNight(t, 24576, 24576, 24576)
	cancelled := n.addGated(0)
	ending := n.addGated(3)
	adopted := n.addGated(4)
	for _, id := range []string{cancelled, ending, adopted} {
		n.awaitRun(id)
	}
	runs := filepath.Join(n.paths().State, "runs")
	rig.Eventually(t, "the folder is deleted", func() bool { return os.RemoveAll(runs) == nil })
	n.Run("cancel", cancelled)
	n.open(ending)
	n.expect(cancelled, job.Cancelled, 143, 1)
	n.expect(ending, job.Failed, 3, 1)
	rig.Eventually(t, "the files are back", func() bool {
		files, _ := filepath.Glob(filepath.Join(runs, adopted+"-*"))
		return len(files) == 2
	})
	n.Run("daemon", "stop")
	n.Run("daemon", "start")
	n.open(adopted)
	n.expect(adopted, job.Failed, 4, 1)
	n.expectNothingLeft()
}

func TestJobsWaitUnderALowLimit(t *testing.T) {
	t.Parallel()
	for flag, limit := range map[string]string{"-n": "--nofile=64", "-u": "--nproc=100"} {
		t.Run(flag, func(t *testing.T) {
			n := newNight(t, 81920)
			var as []string
			if flag == "-u" {
				// The limit does not bind root, and counts every process of its user.
				n.needRoot("act as another user")
				uid := strconv.Itoa(200000 + os.Getpid())
				n.Exec("sh", "-c", `chown -R $0 . "$COTENANT_HOME" "$GPURIG"`, uid)
				as = []string{"setpriv", "--reuid=" + uid, "--regid=" + uid, "--clear-groups"}
			}
			limited := func(args ...string) rig.Result {
				return n.Try("prlimit", append(append(append([]string{limit}, as...), "cotenant"), args...)...)
			}
			n.Exec("mkfifo", "-m", "666", "gate")
			gate, err := os.OpenFile(filepath.Join(n.Dir, "gate"), os.O_RDWR, 0)
			n.check(err)
			defer gate.Close()
			added := limited("sweep", "--mem", "1G", "--util", "1", "--cpus", "0", "--param", "n=1..16", "--", "sh", "-c", "read line <gate", "{n}")
			if added.Status != 0 {
				t.Fatalf("%+v", added)
			}
			rig.Eventually(t, "a job waits for the limit", func() bool {
				return strings.Contains(limited("show", "16").Stdout, "`ulimit "+flag+"`")
			})
			_, err = gate.WriteString(strings.Repeat("\n", 16))
			n.check(err)
			if waited := limited("wait", "--timeout", "45s"); waited.Status != 0 {
				t.Errorf("%+v\n%s", waited, limited("ls", "--all", "1-16").Stdout)
			}
		})
	}
}
