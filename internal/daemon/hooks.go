package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

const (
	hooksAtOnce  = 4
	hooksWaiting = 1000
)

// hooks run the user's commands beside the queue, which never waits for them.
type hooks struct{ waiting chan hook }

type hook struct {
	event   string
	command string
	timeout time.Duration
	job     api.Job
}

func startHooks(l *loop) *hooks {
	h := &hooks{waiting: make(chan hook, hooksWaiting)}
	for range hooksAtOnce {
		l.background.Go(func() { h.serve(l.ctx) })
	}
	return h
}

// ended announces the end of a job that ran. It is described only if a hook is set.
func (h *hooks) ended(settings config.Hooks, j *job.Job, describe func(*job.Job) api.Job) {
	if j.State == job.Failed && settings.OnFailure != "" {
		h.add(hook{event: "failure", command: settings.OnFailure, timeout: settings.Timeout, job: describe(j)})
	}
	if settings.OnEnd != "" {
		h.add(hook{event: "end", command: settings.OnEnd, timeout: settings.Timeout, job: describe(j)})
	}
}

// drained announces that nothing more will start after the last job.
func (h *hooks) drained(settings config.Hooks, last *job.Job, describe func(*job.Job) api.Job) {
	if settings.OnDrain != "" {
		h.add(hook{event: "drain", command: settings.OnDrain, timeout: settings.Timeout, job: describe(last)})
	}
}

func (h *hooks) add(next hook) {
	select {
	case h.waiting <- next:
	default:
		log.Printf("the %s hook was dropped, because %d hooks are waiting", next.event, hooksWaiting)
	}
}

func (h *hooks) serve(daemon context.Context) {
	for {
		select {
		case <-daemon.Done():
			return
		case next := <-h.waiting:
			if err := next.run(daemon); err != nil {
				log.Printf("the %s hook: %v", next.event, err)
			}
		}
	}
}

// The shell enters the home folder itself: a child that hangs there before its exec would hold up the whole daemon.
const inHome = `cd "${HOME:-/}" && exec /bin/sh -c "$1"`

func (h hook) run(daemon context.Context) error {
	input, err := json.Marshal(h.job)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), h.timeout)
	defer cancel()
	stopWatching := context.AfterFunc(daemon, func() { time.AfterFunc(hookGrace, cancel) })
	defer stopWatching()

	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", inHome, "sh", h.command)
	cmd.Env = append(os.Environ(), "COTENANT_EVENT="+h.event, "COTENANT_HOOK_JOB="+strconv.Itoa(h.job.ID), "COTENANT_HOOK_STATE="+string(h.job.State))
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	cmd.Stdout = os.Stderr
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd.Run()
}
