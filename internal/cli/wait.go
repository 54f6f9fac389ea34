package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
)

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [ID...]",
		Short: "Wait until jobs have ended",
		Long: `Wait until these jobs, or all but the held ones, have ended. The exit status is 1 if one of them did not succeed.
Without ids, that covers every job that has ended since the last such wait.`,
		Example: "  cotenant wait 41 && echo trained\n  cotenant wait --timeout 2h s3\n  cotenant wait",
	}
	timeout := durationFlag(cmd, "timeout", 0, "give up after this long, with exit status 124")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		targets, err := api.ParseTargets(args)
		if err != nil {
			return wrongUsage(err)
		}
		ctx := cmd.Context()
		forAll := targets.Empty()
		if targets.Described() {
			ids, err := idsOf(ctx, targets)
			if err != nil {
				return err
			}
			targets = api.JobTargets(ids)
		}
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		progress := api.Progress{Done: true, Examples: []api.Job{}}
		if forAll || !targets.Empty() {
			progress, err = awaitJobs(ctx, targets)
		}
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return exitError{exitTimedOut, fmt.Errorf("the jobs have not ended after %s; they go on", config.FormatDuration(*timeout))}
		case err == nil && *asJSON:
			err = printJSON(progress)
		}
		if err != nil {
			return err
		}
		return reportWait(progress, forAll)
	}
	return cmd
}

// awaitJobs starts the daemon, but does not start again one that the user stops meanwhile.
func awaitJobs(ctx context.Context, targets api.Targets) (api.Progress, error) {
	paths, err := config.Locate()
	if err != nil {
		return api.Progress{}, err
	}
	status, err := api.NewClient(paths, api.StartAlways).Status(ctx)
	if err != nil {
		return api.Progress{}, err
	}
	if status.Paused {
		remark("the queue is paused: `cotenant resume` goes on")
	}
	stalled := func() {
		remark("nothing more will run until a held job is released: `cotenant ls` says which, and why")
	}
	for told := false; ; told = true {
		progress, err := api.NewClient(paths, api.StartIfUsed).WaitTelling(ctx, targets, stalled)
		if !errors.Is(err, api.ErrNoDaemon) {
			return progress, err
		}
		if !told {
			remark("the daemon was stopped; waiting for `cotenant daemon start`")
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func reportWait(progress api.Progress, forAll bool) error {
	for _, j := range progress.Examples {
		remark("job %d (%s) %s", j.ID, j.Name, stateAndReason(j))
	}
	if more := progress.Unsuccessful - len(progress.Examples); more > 0 {
		remark("%d more did not succeed: see `cotenant report`", more)
	}
	if forAll && progress.Held > 0 {
		remark("not waited for: %s held", text.Count(progress.Held, "job"))
	}
	if progress.Unsuccessful > 0 {
		return exitError{status: exitFailure}
	}
	return nil
}
