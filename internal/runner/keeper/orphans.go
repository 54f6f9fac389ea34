package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"cotenant/internal/job"
	"cotenant/internal/job/instance"
)

const willSuffix = ".will"

// A will is what a successor needs, should its keeper be killed. It goes when the container has.
type will struct {
	Assignment assignment
	// Env leads to the engine.
	Env job.Words
}

// leaveWill gives what revokes it. Without one, as on a full disk, a killed keeper's container is left running.
func (a assignment) leaveWill() (revoke func()) {
	path := a.Plan.Set.path(a.Run, willSuffix)
	encoded, _ := json.Marshal(will{a, os.Environ()}) // nothing in it can fail to encode
	_ = os.WriteFile(path, encoded, 0o600)
	return func() { os.Remove(path) }
}

// killOrphans is called when no keeper is alive. A successor has no shim, and so kills its container.
func (s Set) killOrphans(ctx context.Context) error {
	var successors sync.WaitGroup
	files, _ := os.ReadDir(string(s))
	for _, file := range files {
		run, isWill := strings.CutSuffix(file.Name(), willSuffix)
		if !isWill {
			continue
		}
		var w will
		encoded, _ := os.ReadFile(s.path(run, willSuffix))
		if json.Unmarshal(encoded, &w) != nil {
			continue
		}
		order, _ := json.Marshal(w.Assignment)
		successor := s.keeperCommand(w.Env)
		successor.Stdin = bytes.NewReader(order)
		successors.Go(func() { _ = successor.Run() }) // there is nobody else to ask
	}
	gone := make(chan struct{})
	go func() {
		successors.Wait()
		close(gone)
	}()
	select {
	case <-gone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s Set) keeperCommand(env job.Words) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{"cotenant", keeperVerb, string(s)},
		// What carries the job's token is killed with a dead supervisor's job, and so is what has its group with a dead `map`.
		Env:         env.With(instance.TokenVariable, "").With("GOMAXPROCS", "1"),
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
}
