package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const hooksAtOnce = 4

// RunHooks is the side of the hooks' own process. It returns when the daemon has gone, and the last hook has ended.
func RunHooks(fromDaemon io.Reader) error {
	waiting := make(chan hook, hooksWaiting)
	var running sync.WaitGroup
	for range hooksAtOnce {
		running.Go(func() { runEach(waiting) })
	}
	defer running.Wait()
	defer close(waiting)
	decoder := json.NewDecoder(fromDaemon)
	for {
		var next hook
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		next.joinOrDrop(waiting)
	}
}

func runEach(waiting <-chan hook) {
	for next := range waiting {
		if err := next.run(); err != nil {
			log.Printf("the %s hook: %v", next.Event, err)
		}
	}
}

// The shell enters the home folder itself: a child that hangs there before its exec could not be timed out.
const inHome = `cd "${HOME:-/}" && exec /bin/sh -c "$1"`

// subject is what the hook is about, for its input and its environment.
func (h hook) subject() (subject any, variables []string) {
	if h.Finding != nil {
		return h.Finding, []string{"COTENANT_HOOK_FINDING=" + string(h.Finding.Kind), "COTENANT_HOOK_SUMMARY=" + h.Finding.Summary}
	}
	return h.Job, []string{"COTENANT_HOOK_JOB=" + strconv.Itoa(h.Job.ID), "COTENANT_HOOK_STATE=" + string(h.Job.State)}
}

func (h hook) run() error {
	subject, variables := h.subject()
	input, err := json.Marshal(subject)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), h.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", inHome, "sh", h.Command)
	cmd.Env = slices.Concat(os.Environ(), []string{"COTENANT_EVENT=" + h.Event}, variables)
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	cmd.Stdout = os.Stderr
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd.Run()
}
