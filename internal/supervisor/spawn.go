package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/ledger"
	"cotenant/internal/proc"
)

const (
	// verb is the first argument of a supervisor, and processName is what top calls it.
	verb        = "--supervise"
	processName = "cotenant-job"
)

// The descriptors that a supervisor starts with.
const (
	startFD = iota
	_
	exitFD
	controlFD
	claimFD
)

// Pending is a supervisor that waits for the launch to be committed. Exactly one of its methods must be called.
type Pending struct {
	paths config.Paths
	run   Run
	start *os.File
}

// Spawn starts a supervisor, which shares the claim, if there is one. Wait and Stop work from the moment that it returns.
func Spawn(paths config.Paths, run Run, claim *ledger.Entry) (*Pending, error) {
	start, err := spawn(paths, run, claim)
	if err != nil {
		Forget(paths, run)
		return nil, fmt.Errorf("cannot start the job's supervisor: %w", err)
	}
	return &Pending{paths, run, start}, nil
}

func spawn(paths config.Paths, run Run, claim *ledger.Entry) (start *os.File, err error) {
	exit, err := createExitFile(paths, run)
	if err != nil {
		return nil, err
	}
	defer exit.Close()
	control, err := createControl(run.controlPath(paths))
	if err != nil {
		return nil, err
	}
	defer unix.Close(control)
	orders, start, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer orders.Close()

	files := []uintptr{startFD: orders.Fd(), 1: exit.Fd(), exitFD: exit.Fd(), controlFD: uintptr(control)}
	if claim != nil {
		files = append(files, claim.File().Fd())
	}
	// Not the installed file, which may be another release by now.
	pid, err := syscall.ForkExec("/proc/self/exe", arguments(paths, run, claim != nil), &syscall.ProcAttr{
		Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Setsid: true},
		// The runtime's memory and threads grow with the number of cores that it may use.
		Env: append([]string{oneCore}, os.Environ()...),
	})
	if err != nil {
		start.Close()
		return nil, err
	}
	go reap(pid)
	return start, nil
}

const oneCore = "GOMAXPROCS=1"

func arguments(paths config.Paths, run Run, claimed bool) []string {
	return []string{
		"cotenant", verb, strconv.Itoa(run.Job), strconv.Itoa(run.Attempt), run.Token, strconv.FormatBool(claimed), paths.State, paths.Ledger, paths.Home,
	}
}

func parseArguments(args []string) (paths config.Paths, run Run, claimed, ok bool) {
	if len(args) != 9 || args[1] != verb {
		return paths, run, false, false
	}
	run.Job, _ = strconv.Atoi(args[2])
	run.Attempt, _ = strconv.Atoi(args[3])
	run.Token = args[4]
	return config.Paths{State: args[6], Ledger: args[7], Home: args[8]}, run, args[5] == "true", true
}

func createExitFile(paths config.Paths, run Run) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(run.exitPath(paths), flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Mkdir(runsFolder(paths), 0o700)
		file, err = os.OpenFile(run.exitPath(paths), flags, 0o600)
	}
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(bytes.Repeat([]byte{'\n'}, recordSize)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func createControl(path string) (fd int, err error) {
	if err = unix.Mkfifo(path, 0o600); err == nil {
		// Open for writing too, so that it never reads as ended.
		fd, err = unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return 0, &fs.PathError{Op: "make", Path: path, Err: err}
	}
	return fd, nil
}

func reap(pid int) {
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// Release lets the job start. It does not wait, and what goes wrong shows in the Exit.
func (p *Pending) Release(order Order) {
	encoded, _ := json.Marshal(order) // nothing in an Order can fail to encode
	send := func() {
		_, _ = p.start.Write(encoded)
		p.start.Close()
	}
	// The smallest pipe takes this much at once.
	if len(encoded) <= 4096 {
		send()
	} else {
		go send()
	}
}

// Abort withdraws a launch that was not committed.
func (p *Pending) Abort() {
	Forget(p.paths, p.run)
	p.start.Close()
}

// Forget removes a run's files, other than its log, once its result is committed.
func Forget(paths config.Paths, run Run) {
	// What cannot be removed now is left to the next daemon's Adopt.
	_ = os.Remove(run.controlPath(paths))
	_ = os.Remove(run.exitPath(paths))
}

// Adopt clears up after the last daemon, given the runs that it left committed. A daemon calls it once, before it spawns.
func Adopt(paths config.Paths, running []Run) {
	files, _ := os.ReadDir(runsFolder(paths))
	for _, file := range files {
		stem, _, _ := strings.Cut(file.Name(), ".")
		if !slices.ContainsFunc(running, func(r Run) bool { return r.stem() == stem }) {
			_ = os.Remove(runsFolder(paths) + "/" + file.Name())
		}
	}
	// A daemon that has become a newer one by exec still has its children. One just spawned is named after /proc/self/exe.
	proc.Scan().Walk(os.Getpid(), func(child proc.Process) bool {
		if child.Name == processName || child.Name == "exe" {
			go reap(child.PID)
		}
		return false
	})
}
