package supervisor

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/login"
	"cotenant/internal/runner"
)

const (
	// verb is the first argument of a supervisor, and processName is what top calls it.
	verb        = "--supervise"
	processName = "cotenant-job"
	// The runtime's memory and threads grow with the number of cores that it may use.
	oneCore = "GOMAXPROCS=1"
	// idleTime is how long a supervisor is kept for a next job.
	idleTime = 200 * time.Millisecond
)

// A Pool is the runner.Runner for this machine. It gives a daemon its supervisors.
// Starting one costs more than all the rest of a launch, so one whose job has just ended takes the next.
//
// Each has a socket, its line, as its standard input. It gets an assignment there, sends a byte when it is free again, and leaves when the line ends.
type Pool struct {
	paths  config.Paths
	idle   chan *os.File
	scopes scoper
}

// NewPool starts nothing yet, and needs no closing.
func NewPool(paths config.Paths) *Pool {
	return &Pool{paths: paths, idle: make(chan *os.File), scopes: login.NewScopes()}
}

// An assignment is an attempt with its descriptors, in the order in which they are sent.
type assignment struct {
	id                           runner.ID
	orders, exit, control, claim *os.File // the claim may be nil
}

func (p *Pool) assign(a assignment) error {
	select {
	case line := <-p.idle:
		if a.send(line) == nil {
			return nil
		}
	default:
	}
	line, err := p.startSupervisor(a.exit)
	if err != nil {
		return err
	}
	err = a.send(line)
	go p.offerWhenFree(line)
	return err
}

func (p *Pool) startSupervisor(stderr *os.File) (line *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(ends[1])
	// Not the installed file, which may be another release by now.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"cotenant", verb, p.paths.State, p.paths.Ledger, p.paths.Home}, &syscall.ProcAttr{
		Dir: "/", Env: append([]string{oneCore}, os.Environ()...), Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{uintptr(ends[1]), uintptr(ends[1]), stderr.Fd()},
	})
	if err != nil {
		unix.Close(ends[0])
		return nil, err
	}
	go reap(pid)
	_ = unix.SetNonblock(ends[0], true) // it only spares a thread
	return os.NewFile(uintptr(ends[0]), "line"), nil
}

func parseArguments(args []string) (paths config.Paths, ok bool) {
	if len(args) != 5 || args[1] != verb {
		return paths, false
	}
	return config.Paths{State: args[2], Ledger: args[3], Home: args[4]}, true
}

// offerWhenFree offers a supervisor whenever it is free. Only this side ends a line, so an assignment never crosses with a departure.
func (p *Pool) offerWhenFree(line *os.File) {
	defer line.Close()
	for {
		if _, err := line.Read(make([]byte, 1)); err != nil {
			return
		}
		select {
		case p.idle <- line:
		case <-time.After(idleTime):
			return
		}
	}
}

func reap(pid int) {
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// send never blocks, because a line holds one assignment at most. The descriptors count as open while they are on their way.
func (a assignment) send(line *os.File) error {
	var fds []int
	for _, file := range slices.DeleteFunc([]*os.File{a.orders, a.exit, a.control, a.claim}, func(f *os.File) bool { return f == nil }) {
		fds = append(fds, int(file.Fd()))
	}
	id, _ := json.Marshal(a.id)
	raw, err := line.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Sendmsg(int(fd), id, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL) })
	return errors.Join(closed, err)
}

// The supervisor's end of its line.
const lineFD = 0

func offerToGoOn() { _ = unix.Send(lineFD, []byte{0}, unix.MSG_NOSIGNAL) }

// awaitLine returns when the line has an assignment or has ended, or after a while.
func awaitLine(longest time.Duration) {
	_, _ = unix.Poll([]unix.PollFd{{Fd: lineFD, Events: unix.POLLIN}}, int(longest.Milliseconds()))
}

func nextAssignment() (a assignment, ok bool) {
	id := make([]byte, 512)
	rights := make([]byte, unix.CmsgSpace(4*4))
	n, rightsLength, _, _, err := unix.Recvmsg(lineFD, id, rights, unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EINTR) {
		return nextAssignment()
	}
	if err != nil || json.Unmarshal(id[:n], &a.id) != nil {
		return a, false
	}
	messages, _ := unix.ParseSocketControlMessage(rights[:rightsLength])
	if len(messages) != 1 {
		return a, false
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	for i, file := range []**os.File{&a.orders, &a.exit, &a.control, &a.claim}[:len(fds)] {
		*file = os.NewFile(uintptr(fds[i]), "assignment")
	}
	return a, a.control != nil
}
