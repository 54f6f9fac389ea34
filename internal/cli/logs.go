package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
	"cotenant/internal/job/link"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs [ID...]",
		Aliases: []string{"log"},
		Short:   "Print jobs' output",
		Long: `Print the output of a job's last attempt, with its progress bars collapsed, and no escape sequences but colours.
Of several jobs or a sweep, each line is marked by its job. Without an id, it takes the last job.`,
		Example: `  cotenant logs 41
  cotenant logs -f --tail 20 lab-02:41
  cotenant logs s3 --grep val_acc --tail 1
  cotenant logs --attempt 1 --raw 41 > first-try.log`,
	}
	var request logRequest
	cmd.Flags().BoolVarP(&request.follow, "follow", "f", false, "go on until the jobs have ended, waiting for them to start if need be")
	tail := cmd.Flags().UintP("tail", "n", 0, "only the last `N` lines of each job")
	grep := cmd.Flags().String("grep", "", "only the lines that match `REGEX`; the exit status is 1 if none does")
	cmd.Flags().UintVar(&request.attempt, "attempt", 0, "attempt `N`, not the last")
	cmd.Flags().BoolVar(&request.options.Raw, "raw", false, "the job's bytes unchanged, control characters included")
	hostFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request.options.Width = terminalWidth()
		request.options.Tail = config.Maybe[int]{Value: int(min(*tail, math.MaxInt32)), Known: cmd.Flags().Changed("tail")}
		if cmd.Flags().Changed("grep") {
			request.options.Grep, err = regexp.Compile(*grep)
			if err != nil {
				return usageErrorf("--grep: %w", err)
			}
		}
		out := &watchedWriter{Writer: os.Stdout}
		request.out = out
		named, err := jobsByHost(cmd, args)
		if err != nil {
			return err
		}
		err = request.printEach(cmd.Context(), named)
		if err == nil && request.options.Grep != nil && !out.written.Load() {
			return fmt.Errorf("no line matches %s", *grep)
		}
		return err
	}
	return cmd
}

type logRequest struct {
	out     io.Writer
	options joblog.Options
	follow  bool
	attempt uint // 0 for the last
	host    *link.Host
	// amongHosts marks the lines even of one job.
	amongHosts bool
}

// printEach prints one machine's logs after another's, but follows them all at once.
func (r logRequest) printEach(ctx context.Context, named []hostJobs) error {
	r.amongHosts = len(named) > 1
	var group errgroup.Group
	if !r.follow {
		group.SetLimit(1)
	}
	for _, jobs := range named {
		group.Go(func() error { return r.print(ctx, jobs) })
	}
	return group.Wait()
}

func (r logRequest) print(ctx context.Context, jobs hostJobs) error {
	r.host = jobs.host
	r.options.Fetch = r.host.Logs()
	if r.follow {
		keepTrying(r.host)
	}
	targets := jobs.targets
	if len(jobs.words) == 0 {
		targets = api.LastJob()
	}
	listing, err := r.host.Queue(api.StartAlways).List(ctx, api.Query{Targets: targets, Detail: true})
	several := len(listing.Jobs) > 1 || len(targets.Sweeps) > 0 || r.amongHosts
	switch {
	case err != nil:
		return err
	case len(listing.Jobs) == 0:
		return noMatchOn(r.host, text.List(jobs.words))
	case r.options.Raw && (several || r.options.Grep != nil):
		return usageErrorf("--raw gives one job's bytes and has no lines to mark or match: name one job, without --grep")
	case !several:
		return r.printOne(ctx, listing.Jobs[0])
	case r.follow && r.attempt == 0:
		return severalLogs{r, listing.Jobs}.followAll(ctx)
	}
	return severalLogs{r, listing.Jobs}.copy()
}

func (r logRequest) printOne(ctx context.Context, j api.Job) error {
	switch {
	case r.attempt > uint(j.Attempts):
		return fmt.Errorf("job %s has had no attempt %d", r.host.ID(j.ID), r.attempt)
	case r.attempt > 0:
		return joblog.Copy(r.out, string(j.History[r.attempt-1].Log), r.options)
	case r.follow && !j.State.Ended():
		return r.followJob(ctx, j)
	case j.Attempts == 0:
		remark("job %s has not run: it is %s", r.host.ID(j.ID), stateAndReason(j))
		return nil
	}
	return joblog.Copy(r.out, string(j.History[j.Attempts-1].Log), r.options)
}

// followJob goes from each attempt to the next, until the job has ended.
func (r logRequest) followJob(ctx context.Context, j api.Job) (err error) {
	queue := r.host.Queue(api.StartIfUsed)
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
		remark("job %s is %s", r.host.ID(j.ID), stateAndReason(j))
	} else {
		shown = max(shown-1, 0)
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
		if err := joblog.Follow(ctx, r.out, string(attempt.Log), r.options, over); err != nil {
			return err
		}
		if j.Attempts >= shown && j.History[shown-1].Log != attempt.Log {
			shown--
		}
	}
	return err
}
