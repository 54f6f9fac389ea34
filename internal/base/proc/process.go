// Package proc finds processes in /proc, and signals them without ever mistaking one for a later holder of its PID.
package proc

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, on every architecture that has NVIDIA's driver.
const tick = 10 * time.Millisecond

// ErrGone means that the process has ended, whoever has its PID now.
var ErrGone = errors.New("the process has ended")

// An ID names one process for as long as the machine stays up.
type ID struct {
	PID   int
	Start time.Duration // from the boot
}

// A Process is what /proc said of one at some moment.
type Process struct {
	ID
	Parent, Group, Session int
	// Name is the kernel's short name. It is untrusted text.
	Name string
	// Exiting is true from when its first thread begins to end.
	Exiting bool
	// Dead is true of a zombie.
	Dead bool
	// Resident is its RAM in bytes, pages that it shares included.
	Resident int64
	// CPU is the time that it has run, without its children's.
	CPU time.Duration
	// CollectedCPU is that of the children which it has waited for.
	CollectedCPU time.Duration
	// Running is true while it has a core, or waits for one.
	Running bool
	// Background is true if it ignores HUP or QUIT, as it does when nohup or a script's & has started it.
	Background bool
	// Blocked is true in uninterruptible sleep, which is usually a wait for a disk or the network.
	Blocked bool
}

func file(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Alive reports whether the process still runs.
func (id ID) Alive() bool {
	p, found := Find(id.PID)
	return found && p.ID == id && !p.Dead
}

// Signal signals the process, or returns ErrGone.
func (id ID) Signal(signal syscall.Signal) error {
	// The handle is a pidfd, so it keeps to the process that is checked after it. Before Linux 5.3 it is
	// only the PID, which would have to be freed and come round again within the next few microseconds.
	handle, err := os.FindProcess(id.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !id.Alive() {
		return ErrGone
	}
	if err = handle.Signal(signal); errors.Is(err, os.ErrProcessDone) {
		return ErrGone
	}
	return err
}

// SignalOwn signals one of this user's processes, known by its PID and by its start as the monitor gives it.
func SignalOwn(pid int, started time.Time, signal syscall.Signal) error {
	p, found := Find(pid)
	// Two readings of the boot's time can differ a little.
	if !found || p.Started().Sub(started).Abs() > time.Second {
		return ErrGone
	}
	var status unix.Stat_t
	if err := unix.Stat(file(pid, ""), &status); err != nil {
		return ErrGone
	}
	if int(status.Uid) != os.Geteuid() {
		return fmt.Errorf("process %d is another user's: %w", pid, os.ErrPermission)
	}
	return p.Signal(signal)
}

// Started is the process's start on the clock.
func (id ID) Started() time.Time { return bootTime.Add(id.Start) }

// bootTime is read once, so that a process keeps its start after the clock has been set.
var bootTime = func() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // it fails only for an unknown clock
	return time.Now().Round(0).Add(-time.Duration(up.Nano())).Round(tick)
}()

// Boot tells this boot of the machine from every other.
var Boot = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// Args are the process's command line. They are untrusted text.
func (id ID) Args() []string {
	line, _ := os.ReadFile(file(id.PID, "cmdline"))
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

// Carries reports whether the process was started with a NAME=value entry in its environment.
// One that has set its own title has overwritten that record.
func (id ID) Carries(entry string) bool {
	environ, _ := os.ReadFile(file(id.PID, "environ"))
	return strings.Contains("\x00"+string(environ), "\x00"+entry+"\x00")
}

// Descriptor says what a descriptor of the process refers to, such as "pipe:[123]", or is "".
func (id ID) Descriptor(fd int) string {
	target, _ := os.Readlink(id.DescriptorPath(fd))
	return target
}

// Self is this process.
var Self = sync.OnceValue(func() ID {
	self, _ := Find(os.Getpid())
	return self.ID
})
