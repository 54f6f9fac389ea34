package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

// hangMount covers a folder with a file system whose server never answers, as a dead NFS server does not.
func (n night) hangMount(folder string) (letGo func()) {
	n.needRoot("mount a file system")
	server, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		n.t.Skipf("needs FUSE: %v", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", server.Fd())
	n.check(syscall.Mount("hung", folder, "fuse", 0, options))
	letGo = sync.OnceFunc(func() {
		n.check(syscall.Unmount(folder, syscall.MNT_DETACH))
		server.Close()
	})
	n.t.Cleanup(letGo)
	return letGo
}

// addOnHungMount holds jobs whose folder then hangs.
func (n night) addOnHungMount(jobs int, flags string) (letGo func()) {
	folder := filepath.Dir(n.Write("mount/train.sh", "true"))
	for range jobs {
		n.Exec("sh", "-c", "cd mount && cotenant add --hold "+flags+" -- sh train.sh")
	}
	return n.hangMount(folder)
}

func (n night) awaitReason(id, part string) {
	n.t.Helper()
	var reason string
	found := rig.Poll(func() bool {
		reason = n.show(id).Reason
		return strings.Contains(reason, part)
	})
	if !found {
		n.t.Fatalf("the reason of job %s is %q, which lacks %q", id, reason, part)
	}
}

// upgrade has a newer binary take over.
func (n night) upgrade() {
	n.t.Helper()
	binary, _ := rig.Binary()
	newer := filepath.Join(n.Dir, "newer")
	n.Exec("cp", binary, newer)
	n.check(os.Chtimes(newer, time.Time{}, time.Now().Add(time.Hour)))
	n.Exec(newer, "ls")
	runs, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", n.awaitDaemon().PID))
	if runs != newer {
		n.t.Fatalf("the daemon is %s", runs)
	}
}

func TestAJobOnAHungMountCanBeCancelled(t *testing.T) {
	n := newNight(t, 24576)
	n.addOnHungMount(1, "")
	n.Run("start", "1")
	n.Run("cancel", "1")
	n.expect("1", job.Cancelled, noCode, 0)
	n.expect(n.Run("add", "--", "true"), job.Succeeded, 0, 1)
}

func TestJobsOnAHungMountGiveUpTheirGPUAndWait(t *testing.T) {
	n := newNight(t, 24576)
	letGo := n.addOnHungMount(2, "--time-limit 1h")
	n.Run("release", "1-2")
	n.expect(n.Run("add", "--", "true"), job.Succeeded, 0, 1)
	n.awaitReason("1", "hung mount")
	n.awaitReason("2", "hung mount")
	letGo()
	n.expect("1", job.Succeeded, 0, 1)
	n.expect("2", job.Succeeded, 0, 1)
}

func TestTheDaemonLeavesThoughAMountHangs(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(night){
		"upgrade": night.upgrade,
		"stop": func(n night) {
			n.Run("daemon", "stop")
			log, _ := os.ReadFile(filepath.Join(n.paths().State, "daemon.log"))
			n.says(string(log), "leaving some work behind")
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNight(t, 24576)
			// Its outputs cannot be delivered, and that is work which cannot be withdrawn.
			folder := filepath.Dir(n.Write("mount/train.sh", `echo result >out; cd "$HOME"; `+gatedScript(0)))
			n.Exec("sh", "-c", "cd mount && git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a")
			id := n.Exec("sh", "-c", "cd mount && cotenant add --snapshot -- sh train.sh")
			supervisor := n.awaitRun(id)
			letGo := n.hangMount(folder)
			n.open(id)
			rig.Eventually(t, "the job has ended", func() bool { return !supervisor.Alive() })
			leave(n)
			n.expect(n.Run("add", "--", "true"), job.Succeeded, 0, 1)
			if name == "upgrade" {
				n.awaitReason(id, "hung mount")
			}
			n.Run("daemon", "stop")
			letGo()
			n.expect(id, job.Succeeded, 0, 1)
			n.awaitFile("mount/out")
		})
	}
}

func TestAHungOutputFileDoesNotKeepTheGPU(t *testing.T) {
	n := newNight(t, 24576)
	n.needRoot("trace a supervisor")
	if _, err := exec.LookPath("strace"); err != nil {
		t.Skip("needs strace")
	}
	id := n.Run("add", "--output", "out.log", "--", "sh", "-c", "echo $PPID >>1.runs; while :; do echo step; sleep 0.2; done")
	supervisor := n.awaitRun(id)
	n.Start("strace", "-f", "-o", "trace", "-p", strconv.Itoa(supervisor.PID),
		"-P", filepath.Join(n.Dir, "out.log"), "-e", "trace=write", "-e", "inject=write:delay_enter=600s")
	rig.Eventually(t, "a write hangs", func() bool { return len(n.words("trace")) > 0 })
	n.Run("cancel", id)
	n.says(strings.Join(n.expect(id, job.Cancelled, 143, 1).Notes, "\n"), "out.log: its file system does not answer")
	n.expect(n.Run("add", "--", "true"), job.Succeeded, 0, 1)
}

func TestWaitingHooksOutliveTheDaemon(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(night){
		"upgrade": night.upgrade,
		"stop":    func(n night) { n.Run("daemon", "stop") },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNight(t, 24576)
			n.Configure(rig.FastSettings + "[hooks]\non_end = 'until [ -e hooks.go ]; do sleep 0.2; done; echo $COTENANT_HOOK_JOB >>hooked'\n")
			n.Run("sweep", "--gpus", "0", "--param", "n=1..12", "--", "true", "{n}")
			n.Run("wait")
			leave(n)
			n.open("hooks")
			rig.Eventually(t, "each hook has run", func() bool { return len(n.words("hooked")) == 12 })
			n.expectNothingLeft()
		})
	}
}

func TestTheQueueServesWhileUserNamesHang(t *testing.T) {
	n := newNight(t, 24576)
	source := n.Write("names.c", "#include <unistd.h>\nint getpwuid_r() { for (;;) pause(); }\n")
	n.Exec("cc", "-shared", "-fPIC", "-o", "names.so", source)
	n.Exec("timeout", "45", "env", "LD_PRELOAD="+filepath.Join(n.Dir, "names.so"), "cotenant", "daemon", "start")
	n.expect(n.Run("add", "--", "true"), job.Succeeded, 0, 1)
}
