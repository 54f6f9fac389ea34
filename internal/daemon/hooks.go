package daemon

import (
	"encoding/json"
	"io"
	"log"
	"os"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

const hooksWaiting = 1000

// hooks passes the user's commands to a process of their own (hookrunner.go), which the queue never waits for.
// That process finishes them however the daemon ends.
type hooks struct {
	paths   config.Paths
	waiting chan hook
	runner  io.WriteCloser // nil until there is a hook to run
}

type hook struct {
	Event   string
	Command string
	Timeout time.Duration
	Job     api.Job
	// Finding takes the place of the job.
	Finding *diagnose.Finding
}

func startHooks(l *loop, paths config.Paths) *hooks {
	h := &hooks{paths: paths, waiting: make(chan hook, hooksWaiting)}
	l.background.Go(h.passOn)
	return h
}

// close is called once the loop has ended.
func (h *hooks) close() { close(h.waiting) }

// ended announces the end of a job that ran. It is described only if a hook is set.
func (h *hooks) ended(settings config.Hooks, j *job.Job, describe func(*job.Job) api.Job) {
	if j.State == job.Failed && settings.OnFailure != "" {
		h.add(hook{Event: "failure", Command: settings.OnFailure, Timeout: settings.Timeout, Job: describe(j)})
	}
	if settings.OnEnd != "" {
		h.add(hook{Event: "end", Command: settings.OnEnd, Timeout: settings.Timeout, Job: describe(j)})
	}
}

// drained announces that nothing more will start after the last job.
func (h *hooks) drained(settings config.Hooks, last *job.Job, describe func(*job.Job) api.Job) {
	if settings.OnDrain != "" {
		h.add(hook{Event: "drain", Command: settings.OnDrain, Timeout: settings.Timeout, Job: describe(last)})
	}
}

func (h *hooks) add(next hook) { next.joinOrDrop(h.waiting) }

func (h hook) joinOrDrop(waiting chan<- hook) {
	select {
	case waiting <- h:
	default:
		log.Printf("the %s hook was dropped, because %d hooks are waiting", h.Event, hooksWaiting)
	}
}

func (h *hooks) passOn() {
	for next := range h.waiting {
		if err := h.send(next); err != nil {
			log.Printf("the %s hook was dropped: %v", next.Event, err)
		}
	}
	if h.runner != nil {
		h.runner.Close()
	}
}

// send starts the process if there is none, or if it has been killed.
func (h *hooks) send(next hook) error {
	if h.runner != nil && json.NewEncoder(h.runner).Encode(next) == nil {
		return nil
	}
	runner, err := startHookRunner(h.paths)
	if err != nil {
		return err
	}
	h.runner = runner
	return json.NewEncoder(runner).Encode(next)
}

func startHookRunner(paths config.Paths) (io.WriteCloser, error) {
	cmd, err := instance.Detached(paths, "daemon", "hooks")
	if err != nil {
		return nil, err
	}
	cmd.Path = "/proc/self/exe" // the installed file may be another release by now
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait() }() // which closes its input
	return input, nil
}
