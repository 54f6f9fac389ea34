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
	"cotenant/internal/runner"
)

// A pendingLaunch is a supervisor that waits for the launch to be committed. Exactly one of its methods must be called.
type pendingLaunch struct {
	paths config.Paths
	id    runner.ID
	start *os.File
}

// spawn gives an attempt a supervisor, which shares the claim, if there is one. awaitOutcome and askToStop work from the moment that it returns.
func (p *Pool) spawn(id runner.ID, claim *ledger.Entry) (*pendingLaunch, error) {
	start, err := p.handOver(id, claim)
	if err != nil {
		removeFiles(p.paths, id)
		return nil, fmt.Errorf("cannot start the job's supervisor: %w", err)
	}
	return &pendingLaunch{p.paths, id, start}, nil
}

func (p *Pool) handOver(id runner.ID, claim *ledger.Entry) (start *os.File, err error) {
	a := assignment{id: id}
	if claim != nil {
		a.claim = claim.File()
	}
	a.exit, err = createExitFile(p.paths, id)
	if err != nil {
		return nil, err
	}
	defer a.exit.Close()
	a.control, err = createControl(controlPath(p.paths, id))
	if err != nil {
		return nil, err
	}
	defer a.control.Close()
	a.orders, start, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	defer a.orders.Close()
	if err := p.assign(a); err != nil {
		start.Close()
		return nil, err
	}
	return start, nil
}

func createExitFile(paths config.Paths, id runner.ID) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(exitPath(paths, id), flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Mkdir(runsFolder(paths), 0o700)
		file, err = os.OpenFile(exitPath(paths, id), flags, 0o600)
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

// release lets the job start. It does not wait, and what goes wrong shows in the outcome.
func (p *pendingLaunch) release(order runner.Order) {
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

// abort withdraws a launch that was not committed.
func (p *pendingLaunch) abort() {
	removeFiles(p.paths, p.id)
	p.start.Close()
}

// withdraw gives up a launch that was committed. It ends as never started, for this daemon or the next.
func (p *pendingLaunch) withdraw() { p.start.Close() }

// removeFiles removes an attempt's files, other than its log, once its result is committed.
func removeFiles(paths config.Paths, id runner.ID) {
	// What cannot be removed now is left to the next daemon.
	_ = os.Remove(controlPath(paths, id))
	_ = os.Remove(exitPath(paths, id))
}

// clearUp clears up after the last daemon, given the attempts that it left committed. A daemon calls it once, before it spawns.
func clearUp(paths config.Paths, running []runner.ID) {
	files, _ := os.ReadDir(runsFolder(paths))
	for _, file := range files {
		name, _, _ := strings.Cut(file.Name(), ".")
		if !slices.ContainsFunc(running, func(r runner.ID) bool { return stem(r) == name }) {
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
