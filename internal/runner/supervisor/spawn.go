package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
)

// Pending is a supervisor that waits for the launch to be committed. Exactly one of its methods must be called.
type Pending struct {
	paths config.Paths
	run   Run
	start *os.File
}

// Spawn gives a run a supervisor, which shares the claim, if there is one. Wait and Stop work from the moment that it returns.
func (p *Pool) Spawn(run Run, claim *ledger.Entry) (*Pending, error) {
	start, err := p.spawn(run, claim)
	if err != nil {
		Forget(p.paths, run)
		return nil, fmt.Errorf("cannot start the job's supervisor: %w", err)
	}
	return &Pending{p.paths, run, start}, nil
}

func (p *Pool) spawn(run Run, claim *ledger.Entry) (start *os.File, err error) {
	a := assignment{run: run}
	if claim != nil {
		a.claim = claim.File()
	}
	if a.exit, err = createExitFile(p.paths, run); err != nil {
		return nil, err
	}
	defer a.exit.Close()
	if a.control, err = createControl(controlPath(p.paths, run)); err != nil {
		return nil, err
	}
	defer a.control.Close()
	if a.orders, start, err = os.Pipe(); err != nil {
		return nil, err
	}
	defer a.orders.Close()
	if err := p.assign(a); err != nil {
		start.Close()
		return nil, err
	}
	return start, nil
}

func createExitFile(paths config.Paths, run Run) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(exitPath(paths, run), flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Mkdir(runsFolder(paths), 0o700)
		file, err = os.OpenFile(exitPath(paths, run), flags, 0o600)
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

func createControl(path string) (*os.File, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "make", Path: path, Err: err}
	}
	// Open for writing too, so that it never reads as ended.
	return os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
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

// Withdraw gives up a launch that was committed. It ends as never started, for this daemon or the next.
func (p *Pending) Withdraw() { p.start.Close() }

// Forget removes a run's files, other than its log, once its result is committed.
func Forget(paths config.Paths, run Run) {
	// What cannot be removed now is left to the next daemon's Adopt.
	_ = os.Remove(controlPath(paths, run))
	_ = os.Remove(exitPath(paths, run))
}

// Adopt clears up after the last daemon, given the runs that it left committed. A daemon calls it once, before it spawns.
func Adopt(paths config.Paths, running []Run) {
	files, _ := os.ReadDir(runsFolder(paths))
	for _, file := range files {
		name, _, _ := strings.Cut(file.Name(), ".")
		if !slices.ContainsFunc(running, func(r Run) bool { return stem(r) == name }) {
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
