package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

func TestOvernightCrashRun(t *testing.T) {
	jobs, kills := 30, 6
	if os.Getenv("COTENANT_LONG") == "1" {
		jobs, kills = 1000, 200
	}
	n := newNight(t, 24576, 24576)
	n.Configure(rig.FastSettings + "[queue]\nhold_after_failures = 0\n")
	random := rand.New(rand.NewPCG(3, 2026))
	codes, pauses := make([]int, jobs), make([]time.Duration, kills)
	for i := range codes {
		codes[i] = random.IntN(2) * random.IntN(120)
	}
	for i := range pauses {
		pauses[i] = time.Duration(random.IntN(60_000)) * time.Microsecond
	}

	// Each kill has its share of the jobs, so that all of them come while jobs are added, start and end, however fast the machine.
	ids := make([]string, jobs)
	for round, pause := range pauses {
		n.Run("daemon", "start")
		daemon := n.awaitDaemon()
		killed := make(chan error, 1)
		time.AfterFunc(pause, func() { killed <- daemon.Signal(syscall.SIGKILL) })
		for i := round * jobs / kills; i < (round+1)*jobs/kills; i++ {
			line := fmt.Sprintf("echo %d >>ran; sleep 0.0%d; exit %d", i, random.IntN(10), codes[i])
			ids[i] = n.Run("add", "--mem", "4G", "--util", "20", "--", "sh", "-c", line)
		}
		n.check(<-killed)
		rig.Eventually(t, "the daemon has died", func() bool { return !daemon.Alive() })
	}
	n.Try("cotenant", "wait", "--timeout", "5m")

	runs, listed := map[string]int{}, map[string]api.Job{}
	for _, i := range n.words("ran") {
		runs[i]++
	}
	for _, j := range rig.JSON[api.Listing](n.Machine, "ls", "--all").Jobs {
		listed[strconv.Itoa(j.ID)] = j
	}
	if len(listed) != jobs {
		t.Errorf("%d jobs were added, and %d are listed", jobs, len(listed))
	}
	for i, id := range ids {
		if j := listed[id]; runs[strconv.Itoa(i)] != 1 || j.Attempts != 1 || j.ExitCode.Or(noCode) != codes[i] || (j.State == job.Succeeded) != (codes[i] == 0) {
			t.Errorf("job %s ran %d times and should have exited %d: %+v", id, runs[strconv.Itoa(i)], codes[i], j)
		}
	}
	n.expectNothingLeft()
}

// From a job's submission to its end, the daemon is killed before each thing that it does which another process could see.
func TestOvernightKillAtEachStep(t *testing.T) {
	t.Parallel()
	// A job takes three commits: its submission, its launch and its result. The pipe starts it.
	effects := map[string]int{"write to the database": 3, "sync": 3, "fork": 1, "assign": 1, "write to a pipe": 1, "unlink": 2}
	if os.Getenv("COTENANT_LONG") == "1" {
		effects["write to a file"], effects["mkfifo"], effects["write to a socket"] = 2, 1, 1
	}
	for effect, atLeast := range effects {
		t.Run(effect, func(t *testing.T) {
			n := newNight(t, 24576)
			n.needRoot("trace the daemon")
			n.Configure("[monitor]\ninterval = '5s'\n[queue]\nhold_after_failures = 0\n")
			nth := 1
			for survivesKill(n, effect, nth) {
				nth++
			}
			if nth <= atLeast {
				t.Errorf("there were only %d kills", nth-1)
			}
		})
	}
}

// survivesKill returns false when the job ends without the daemon having got to that step.
func survivesKill(n night, effect string, nth int) bool {
	n.Run("daemon", "start")
	daemon := n.awaitDaemon()
	killed := killBefore(n, daemon.PID, effect, nth)
	file := fmt.Sprintf("%d.runs", nth)
	id := n.Run("add", "--", "sh", "-c", "echo ran >>"+file+"; exit 7")
	n.expect(id, job.Failed, 7, 1)
	n.expectNothingLeft()
	if runs := n.words(file); len(runs) != 1 || id != strconv.Itoa(nth) {
		n.t.Fatalf("after kill %d, job %s ran %d times", nth, id, len(runs))
	}
	_ = daemon.Signal(syscall.SIGKILL) // it has usually died already
	return <-killed
}

// killBefore traces a process's threads, and not its children. When the process has died, the channel says whether it was of this.
func killBefore(n night, pid int, effect string, nth int) <-chan bool {
	attached, result := make(chan error), make(chan bool, 1)
	go func() {
		runtime.LockOSThread() // a tracer is a thread
		attached <- seizeThreads(pid)
		for {
			var status unix.WaitStatus
			// The daemon leads its group, so this takes no other test's child.
			thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
			if errors.Is(err, unix.EINTR) {
				continue
			}
			if err != nil {
				result <- nth <= 0
				return
			}
			var pass syscall.Signal
			if status.StopSignal() == unix.SIGTRAP|0x80 {
				if lastingEffect(thread) == effect {
					if nth--; nth == 0 {
						_ = unix.Kill(pid, unix.SIGKILL)
					}
				}
			} else if isEvent := status>>16 != 0; status.Stopped() && !isEvent {
				pass = status.StopSignal()
			}
			_ = unix.PtraceSyscall(thread, int(pass)) // fails for a thread that has ended
		}
	}()
	n.check(<-attached)
	return result
}

func seizeThreads(pid int) error {
	for seized, more := map[string]bool{}, true; more; {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if err != nil {
			return err
		}
		more = false
		for _, thread := range threads {
			if id, _ := strconv.Atoi(thread.Name()); !seized[thread.Name()] {
				_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(id), 0, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE, 0, 0)
				// Another may have ended, or have been born traced.
				if errno != 0 && id == pid {
					return fmt.Errorf("trace the daemon: %w", errno)
				}
				_ = unix.PtraceInterrupt(id)
				seized[thread.Name()], more = true, true
			}
		}
	}
	return nil
}

// lastingEffect names the system call that a thread is entering, if another process could tell that it was made.
func lastingEffect(thread int) string {
	var call struct {
		op     uint8
		_      [23]byte
		number uint64
		args   [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	if errno != 0 || call.op != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return ""
	}
	switch call.number {
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		return "sync"
	case unix.SYS_SENDMSG:
		return "assign"
	case unix.SYS_MKNODAT:
		return "mkfifo"
	case unix.SYS_UNLINKAT:
		return "unlink"
	case unix.SYS_CLONE:
		if call.args[0]&unix.CLONE_THREAD == 0 {
			return "fork"
		}
	case unix.SYS_PWRITE64:
		// SQLite writes a page as a header and a body, and a kill after either tears the commit alike.
		if call.args[2] > 100 {
			return "write to the database"
		}
	case unix.SYS_WRITE:
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, call.args[0]))
		if kind, _, _ := strings.Cut(target, ":"); kind == "pipe" || kind == "socket" {
			return "write to a " + kind
		} else if strings.HasPrefix(target, "/") {
			return "write to a file"
		}
	}
	return ""
}
