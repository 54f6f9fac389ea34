package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [ID...]",
		Short: "Wait until jobs have ended",
		Long: `Wait until these jobs, or all but the held ones, have ended. The exit status is 1 if one of them did not succeed.
Without ids, that covers every job that has ended since the last such wait.`,
		Example: "  cotenant wait 41 && echo trained\n  cotenant wait --timeout 2h s3\n  cotenant wait 41 lab-02:7\n  cotenant wait",
	}
	timeout := durationFlag(cmd, "timeout", 0, "give up after this long, with exit status 124")
	hostFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		named, err := jobsByHost(cmd, args)
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		ended, err := awaitAll(ctx, named)
		failure, failed := errors.AsType[*link.Failure](err)
		switch {
		case failed && errors.Is(err, context.DeadlineExceeded):
			return exitError{exitTimedOut, fmt.Errorf("%s has not said that the jobs have ended after %s; they go on", failure.Host, config.FormatDuration(*timeout))}
		case errors.Is(err, context.DeadlineExceeded):
			return exitError{exitTimedOut, fmt.Errorf("the jobs have not ended after %s; they go on", config.FormatDuration(*timeout))}
		case err == nil && *asJSON:
			err = printJSON(sumOf(ended))
		}
		if err != nil {
			return err
		}
		return reportWait(named, ended, len(args) == 0)
	}
	return cmd
}

// awaitAll waits on each machine at once, and gives how the jobs of each have ended.
func awaitAll(ctx context.Context, named []hostJobs) ([]api.Progress, error) {
	ended := make([]api.Progress, len(named))
	group, ctx := errgroup.WithContext(ctx)
	for i, jobs := range named {
		group.Go(func() (err error) {
			ended[i], err = awaitJobs(ctx, jobs.host, jobs.targets)
			for j := range ended[i].Examples {
				ended[i].Examples[j].Host = jobs.host.Name
			}
			return err
		})
	}
	return ended, group.Wait()
}

func sumOf(ended []api.Progress) api.Progress {
	all := api.Progress{Done: true, Examples: []api.Job{}}
	for _, progress := range ended {
		all.Ended += progress.Ended
		all.Unsuccessful += progress.Unsuccessful
		all.Held += progress.Held
		all.Examples = append(all.Examples, progress.Examples...)
	}
	return all
}

// awaitJobs starts the daemon, but does not start again one that the user stops meanwhile.
func awaitJobs(ctx context.Context, host *link.Host, targets api.Targets) (api.Progress, error) {
	keepTrying(host)
	if targets.Described() {
		ids, err := idsOf(ctx, host, targets)
		if err != nil || len(ids) == 0 {
			return api.Progress{}, err
		}
		targets = api.JobTargets(ids)
	}
	status, err := host.Queue(api.StartAlways).Status(ctx)
	if err != nil {
		return api.Progress{}, err
	}
	if status.Paused {
		remarkOf(host, "the queue is paused: `cotenant resume` goes on")
	}
	stalled := func() {
		remarkOf(host, "nothing more will run until a held job is released: `cotenant ls` says which, and why")
	}
	for told := false; ; told = true {
		progress, err := host.Queue(api.StartIfUsed).WaitTelling(ctx, targets, stalled)
		if !errors.Is(err, api.ErrNoDaemon) {
			return progress, err
		}
		if !told {
			remarkOf(host, "the daemon was stopped; waiting for `cotenant daemon start`")
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func reportWait(named []hostJobs, ended []api.Progress, forAll bool) error {
	progress := sumOf(ended)
	for _, j := range progress.Examples {
		remark("job %s (%s) %s", link.RefOf(j.Host, j.ID), j.Name, stateAndReason(j))
	}
	for i, there := range ended {
		if more := there.Unsuccessful - len(there.Examples); more > 0 {
			remarkOf(named[i].host, fmt.Sprintf("%d more did not succeed: see `cotenant report`", more))
		}
	}
	if forAll && progress.Held > 0 {
		remark("not waited for: %s held", text.Count(progress.Held, "job"))
	}
	if progress.Unsuccessful > 0 {
		return exitError{status: exitFailure}
	}
	return nil
}
