package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs [ID]",
		Aliases: []string{"log"},
		Short:   "Print a job's output",
		Long:    "Print the output of a job's last attempt, with its progress bars collapsed, and no escape sequences but colours.",
		Example: "  cotenant logs 41\n  cotenant logs -f --tail 20 41\n  cotenant logs --attempt 1 --raw 41 > first-try.log",
		Args:    oneJob,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job has ended, waiting for it to start if need be")
	tail := cmd.Flags().UintP("tail", "n", 0, "only the last `N` lines")
	attempt := cmd.Flags().Uint("attempt", 0, "attempt `N`, not the last")
	raw := cmd.Flags().Bool("raw", false, "the job's bytes unchanged, control characters included")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		j, err := showJob(cmd, args)
		if err != nil {
			return err
		}
		options := joblog.Options{Raw: *raw, Width: terminalWidth(), Tail: config.Maybe[int]{Value: int(*tail), Known: cmd.Flags().Changed("tail")}}
		switch {
		case *attempt > uint(j.Attempts):
			return fmt.Errorf("job %d has had no attempt %d", j.ID, *attempt)
		case *attempt > 0:
			return joblog.Copy(os.Stdout, string(j.History[*attempt-1].Log), options)
		case *follow && !j.State.Ended():
			return followJob(cmd.Context(), j, options)
		case j.Attempts == 0:
			remark("job %d has not run: it is %s (%s)", j.ID, j.State, j.Reason)
			return nil
		}
		return joblog.Copy(os.Stdout, string(j.History[j.Attempts-1].Log), options)
	}
	return cmd
}

// followJob goes from each attempt to the next, until the job has ended.
func followJob(ctx context.Context, j api.Job, options joblog.Options) (err error) {
	paths, err := config.Locate()
	if err != nil {
		return err
	}
	queue := api.NewClient(paths, api.StartIfUsed)
	refresh := func() {
		// While the user has the daemon stopped, the job and its log go on.
		if latest, showErr := queue.Show(ctx, j.ID); showErr == nil {
			j = latest
		} else if !errors.Is(showErr, api.ErrNoDaemon) {
			err = showErr
		}
	}
	shown := j.Attempts
	if j.State.Waiting() {
		remark("job %d is %s: %s", j.ID, j.State, j.Reason)
	} else {
		shown--
	}
	for err == nil && (shown < j.Attempts || !j.State.Ended()) {
		if shown >= j.Attempts {
			shown = j.Attempts // an attempt that never began is taken back
			time.Sleep(200 * time.Millisecond)
			refresh()
			continue
		}
		attempt := j.History[shown]
		shown++
		if attempt.Number > 1 {
			remark("attempt %d", attempt.Number)
		}
		over := func() bool {
			refresh()
			return err != nil || j.Attempts < shown || j.History[shown-1].Log != attempt.Log || j.History[shown-1].EndedAt.Known
		}
		if err := joblog.Follow(ctx, os.Stdout, string(attempt.Log), options, over); err != nil {
			return err
		}
		if j.Attempts >= shown && j.History[shown-1].Log != attempt.Log {
			shown--
		}
	}
	return err
}
