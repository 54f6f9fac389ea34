package keeper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"time"

	"cotenant/internal/base/proc"
)

const (
	// runLabel has a random value, by which alone a keeper knows its container.
	runLabel = "cotenant.run"
	// jobLabel is the same for all of a job's attempts.
	jobLabel = "cotenant.job"

	callTimeout = 20 * time.Second
	// engineFailure is the status that Docker and Podman give for a fault of their own.
	engineFailure = 125
)

// An engine is the words that begin a command to Docker or Podman. They take the same commands here.
type engine []string

// A state is what an engine says of a container.
type state struct {
	ID    string `json:"Id"`
	Name  string
	State struct {
		Status   string
		Running  bool
		Paused   bool
		PID      int `json:"Pid"`
		ExitCode int
	}
	Config struct{ Labels map[string]string }
}

// lives is true of Podman's "paused" and "stopping" too, which it does not call running.
func (s state) lives() bool { return s.State.Running || s.State.Paused || s.State.Status == "stopping" }

func (s state) hasRun() bool {
	return s.ID != "" && !slices.Contains([]string{"created", "configured", "initialized"}, s.State.Status)
}

func (e engine) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, e[0], slices.Concat(e[1:], args)...)
	cmd.WaitDelay = time.Second
	return cmd
}

// call gives up after callTimeout, even on a sudo that cannot be killed.
func (e engine) call(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	type answer struct {
		out []byte
		err error
	}
	answers := make(chan answer, 1)
	go func() {
		out, err := e.command(ctx, args...).Output()
		answers <- answer{out, err}
	}()
	select {
	case a := <-answers:
		return strings.TrimSpace(string(a.out)), a.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// find gives the oldest container that passes a filter, or "". A later one may have a label from an image that was made of it.
func (e engine) find(filter string) (id string, err error) {
	out, err := e.call("ps", "--all", "--quiet", "--no-trunc", "--filter", filter)
	for _, word := range strings.Fields(out) {
		if proc.IsContainerID(word) {
			id = word
		}
	}
	return id, err
}

func (e engine) inspect(container string) (state, error) {
	out, err := e.call("container", "inspect", container)
	if err != nil {
		return state{}, err
	}
	var states []state
	err = json.Unmarshal([]byte(out), &states)
	if err != nil || len(states) != 1 {
		return state{}, cmp.Or(err, errors.New("the engine described no container"))
	}
	states[0].Name = strings.TrimPrefix(states[0].Name, "/")
	return states[0], nil
}

// look gives the zero state for a container that has been deleted, and an error only if the engine cannot tell.
func (e engine) look(id string) (state, error) {
	found, inspectErr := e.inspect(id)
	if inspectErr == nil {
		return found, nil
	}
	listed, err := e.find("id=" + id)
	if listed != "" {
		return state{}, inspectErr
	}
	return state{}, err
}
