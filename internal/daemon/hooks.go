package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"cotenant/internal/job"
)

const (
	hooksAtOnce  = 4
	hooksWaiting = 1000
)

// hooks run beside the queue, which never waits for them.
type hooks struct{ waiting chan hook }

type hook struct {
	command, event string
	timeout        time.Duration
	input          any
	env            []string
}

func startHooks(ctx context.Context, busy *sync.WaitGroup) *hooks {
	h := &hooks{waiting: make(chan hook, hooksWaiting)}
	for range hooksAtOnce {
		busy.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case next := <-h.waiting:
					next.run(ctx)
				}
			}
		})
	}
	return h
}

func (h *hooks) fire(next hook) {
	select {
	case h.waiting <- next:
	default:
		log.Printf("the %s hook was dropped, because %d hooks are waiting", next.event, hooksWaiting)
	}
}

func (h hook) run(daemon context.Context) {
	// A daemon that is leaving gives a hook a moment to finish.
	const lastMoment = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), h.timeout)
	defer cancel()
	defer context.AfterFunc(daemon, func() { time.AfterFunc(lastMoment, cancel) })()
	input, err := json.Marshal(h.input)
	if err == nil {
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", h.command)
		cmd.Dir, _ = os.UserHomeDir()
		cmd.Env = append(append(os.Environ(), "COTENANT_EVENT="+h.event), h.env...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), os.Stderr, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		cmd.WaitDelay = time.Second
		err = cmd.Run()
	}
	if err != nil {
		log.Printf("the %s hook: %v", h.event, err)
	}
}

func (d *daemon) announce(event, command string, j *job.Job) {
	if command != "" {
		env := []string{"COTENANT_HOOK_JOB=" + strconv.Itoa(j.ID), "COTENANT_HOOK_STATE=" + string(j.State)}
		d.hooks.fire(hook{command, event, d.settings.Hooks.Timeout, d.describe(j, true, time.Now()), env})
	}
}

func (d *daemon) announceEnd(j *job.Job) {
	if j.State == job.Failed {
		d.announce("failure", d.settings.Hooks.OnFailure, j)
	}
	d.announce("end", d.settings.Hooks.OnEnd, j)
}
