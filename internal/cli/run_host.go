package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/link"
	"cotenant/internal/runner"
	"cotenant/internal/runner/foreground"
)

// exitCutOff is ssh's own status for a command whose outcome it does not know.
const exitCutOff = 255

// A runOrder is a `run` that has been prepared, for this machine or another.
type runOrder struct {
	Spec    job.Spec                    `json:"spec"`
	Context job.Context                 `json:"context"`
	Now     bool                        `json:"now"`
	Timeout config.Maybe[time.Duration] `json:"timeout"`
	// Host is what the user calls the machine, which is empty for their own.
	Host string `json:"host"`
}

// runOnHost is `run` with --host.
func runOnHost(cmd *cobra.Command, spec job.Spec, options foreground.WaitOptions) error {
	here, err := job.Here()
	if err != nil {
		return err
	}
	spec, remarks, err := job.Prepare(spec, here)
	if err != nil {
		return wrongUsage(err)
	}
	host, arrival, err := place(cmd, job.Submission{Context: here, Specs: []job.Spec{spec}})
	refusal, refused := errors.AsType[*link.Refusal](err)
	if refused && refusal.Kind == link.LacksProgram {
		return exitError{runner.NotFound, err}
	}
	if err != nil {
		return err
	}
	for _, said := range remarks {
		remark("%s", said)
	}
	remarkOf(host, arrival.Remarks...)
	order := runOrder{Spec: spec, Context: arrival.Context, Now: options.Urgent, Timeout: options.Timeout, Host: host.Name}
	if !host.Remote() {
		return order.run(cmd.Context())
	}
	status, err := host.Attach(cmd.Context(), order)
	return attachedOutcome(host, status, err)
}

func attachedOutcome(host *link.Host, status syscall.WaitStatus, err error) error {
	failure, failed := errors.AsType[*link.Failure](err)
	switch {
	case failed && failure.Unanswered:
		return exitError{exitCutOff, fmt.Errorf("%w\nThe command is stopped there, unless it had ended: %s has its outcome", err, host.Hint("`cotenant ls`"))}
	case err != nil:
		return err
	case status.Signaled():
		if status.Signal() == syscall.SIGINT {
			dieOfInterrupt()
		}
		return exitError{status: proc.ShellStatus(status)}
	case !status.Exited():
		return exitError{status: exitFailure}
	case status.ExitStatus() != 0:
		return exitError{status: status.ExitStatus()}
	}
	return nil
}

func (o runOrder) run(ctx context.Context) error {
	paths, settings, err := loadSettings()
	if err != nil {
		return err
	}
	if err := os.Chdir(string(o.Context.Dir)); err != nil {
		return err
	}
	syscall.Umask(o.Context.Umask)
	admitter := foreground.NewAdmitter(paths, settings, o.Spec, o.Context, func(sentence string) { remark("%s", o.says(sentence)) })
	return runAdmitted(ctx, admitter, foreground.WaitOptions{Urgent: o.Now, Timeout: o.Timeout})
}

// says words a sentence of the far end for its reader, to whom "this machine" is another.
func (o runOrder) says(sentence string) string {
	if o.Host == "" {
		return sentence
	}
	return o.Host + ": " + link.Hint(o.Host, sentence)
}

func linkRunCommand() *cobra.Command {
	return &cobra.Command{
		Use: "run", Short: "Be the far end of another machine's `run --host`", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var order runOrder
			ctx, err := link.TakeOrder(cmd.Context(), &order)
			if err != nil {
				return err
			}
			return reworded(order.run(ctx), order.says)
		},
	}
}
