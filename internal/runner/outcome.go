package runner

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// A Kind is a way for an attempt to end.
type Kind string

// The kinds of outcome.
const (
	Finished     Kind = "finished" // by itself, with any status
	Stopped      Kind = "stopped"
	TimedOut     Kind = "timed_out"
	LaunchFailed Kind = "launch_failed"
	NeverStarted Kind = "never_started" // for certain
	Interrupted  Kind = "interrupted"
)

// An Outcome says how an attempt ended. Its JSON is in supervisors' exit files, so keys are added but never changed.
type Outcome struct {
	Kind Kind `json:"kind"`
	// Cause is why it was Stopped.
	Cause job.Stop `json:"cause,omitzero"`
	// Code is the main process's. As in a shell, it is 128+N after signal N, and 127 or 126 for a failed launch.
	Code config.Maybe[int] `json:"code"`
	// Signal names the one that ended the main process, such as SIGSEGV.
	Signal string `json:"signal,omitzero"`
	// Detail explains a failed or withdrawn launch, or an interruption. Like Notes, it is clean text.
	Detail string `json:"detail,omitzero"`
	// Ended less Started is the time that it ran, even if the clock was set in between.
	Started time.Time `json:"started_at"`
	Ended   time.Time `json:"ended_at"`
	Notes   []string  `json:"notes,omitzero"`
	// Doubt says why a status of 0 would not show that the job's work was done.
	Doubt string `json:"doubt,omitzero"`
	// ErrorFiles are where the processes of a job that failed were seen to send their standard error, besides its log.
	ErrorFiles job.Words `json:"error_files,omitzero"`
}

// Succeeded reports whether the job ran to its end, and gave status 0.
func (o Outcome) Succeeded() bool { return o.Kind == Finished && o.Code == config.Known(0) }

// SetStatus records how the main process ended.
func (o *Outcome) SetStatus(status syscall.WaitStatus) {
	o.Code = config.Known(proc.ShellStatus(status))
	if status.Signaled() {
		o.Signal = unix.SignalName(status.Signal())
	}
}

// Unstarted is the outcome of an attempt that an error kept from starting.
func Unstarted(err error, now time.Time) Outcome {
	outcome := Outcome{Kind: LaunchFailed, Detail: text.Clean(err.Error()), Started: now, Ended: now}
	if _, withdrawn := errors.AsType[Withdrawal](err); withdrawn {
		outcome.Kind = NeverStarted
	}
	if launch, ok := errors.AsType[LaunchError](err); ok {
		outcome.Code = config.Known(launch.Status)
	}
	return outcome
}
