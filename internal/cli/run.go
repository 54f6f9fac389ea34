package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/runner/foreground"
)

// admissionFlags are the job flags that mean something without a queue.
var admissionFlags = []string{"mem", "gpus", "on", "util", "max-util", "max-occupancy", "ram", "cpus", "name"}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [job flags] -- COMMAND...",
		Short: "Wait for room, then run a command on this terminal",
		Long: `Wait for room, saying why, then run a command in the foreground and exit with its status. No daemon is needed.
The command has the terminal and gets the signals, as it would on its own. The status is 124 if --timeout or --time-limit runs out.`,
		Example: `  cotenant run --mem 8G -- python train.py
  cotenant run --now --mem 2G -- python -m pdb debug.py   # on a busy GPU, if its memory fits
  cotenant run --timeout 10m --time-limit 2h -- ./benchmark.sh`,
	}
	jobFlags(cmd, append(admissionFlags, "cap", "time-limit", "stop-signal", "grace", "output", "shell")...)
	options := waitFlags(cmd)
	placingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := specFromFlags(cmd, args)
		if err != nil {
			return err
		}
		if typedHost(cmd) != "" {
			return runOnHost(cmd, spec, options())
		}
		if _, err := placingOf(cmd); err != nil {
			return err
		}
		admitter, err := openAdmitter(spec, func(sentence string) { remark("%s", sentence) })
		if err != nil {
			return err
		}
		return runAdmitted(cmd.Context(), admitter, options())
	}
	return cmd
}

// runAdmitted runs the command, and gives its outcome as this process's.
func runAdmitted(ctx context.Context, admitter *foreground.Admitter, options foreground.WaitOptions) error {
	result, err := admitter.Run(ctx, options)
	admitter.Close()
	switch {
	case err != nil:
		return withForegroundStatus(err)
	case result.Succeeded():
		return nil
	case result.Kind == runner.TimedOut:
		return exitError{status: exitTimedOut}
	case result.ByCtrlC:
		dieOfInterrupt()
	}
	// A command that was stopped has not done its work, even if it left in good order.
	return exitError{status: cmp.Or(result.Code.Value, exitFailure)}
}

func waitFlags(cmd *cobra.Command) func() foreground.WaitOptions {
	now := cmd.Flags().Bool("now", false, "start as soon as its memory fits, however busy the GPU is")
	timeout := durationFlag(cmd, "timeout", 0, "give up after waiting `DURATION` for room; 0 tries once")
	return func() foreground.WaitOptions {
		return foreground.WaitOptions{Urgent: *now, Timeout: config.Maybe[time.Duration]{Value: *timeout, Known: cmd.Flags().Changed("timeout")}}
	}
}

// openAdmitter prepares a job that runs without the daemon.
func openAdmitter(spec job.Spec, say func(sentence string)) (*foreground.Admitter, error) {
	here, err := job.Here()
	if err != nil {
		return nil, err
	}
	spec, remarks, err := job.Prepare(spec, here)
	if err != nil {
		return nil, wrongUsage(err)
	}
	paths, settings, err := loadSettings()
	if err != nil {
		return nil, err
	}
	for _, said := range remarks {
		say(said)
	}
	return foreground.NewAdmitter(paths, settings, spec, here, say), nil
}

func withForegroundStatus(err error) error {
	if launch, ok := errors.AsType[runner.LaunchError](err); ok {
		return exitError{launch.Status, err}
	}
	if errors.Is(err, foreground.ErrTimedOut) {
		return exitError{exitTimedOut, err}
	}
	return err
}

// dieOfInterrupt tells the calling shell that Ctrl-C was not handled, so that it stops its script too.
func dieOfInterrupt() {
	signal.Reset(os.Interrupt)
	_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
	time.Sleep(time.Second) // another thread may be the one that takes it
}
