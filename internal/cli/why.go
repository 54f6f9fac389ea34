package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/insight/why"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/when"
)

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [ID]",
		Short: "Say why a job waits or is slow, and what is wrong with the GPUs",
		Long: `Watch the GPUs for two seconds, and say what is wrong, worst first, with the evidence, the culprit and the remedy.
For a job that waits it gives the queue's reason, and for one that has ended, what was wrong while it ran.
It needs no daemon, but only the daemon keeps the history that --at reads.`,
		Example: `  cotenant why
  cotenant why 41
  cotenant why lab-02:7
  cotenant why --gpu 1
  cotenant why --pid 31337
  cotenant why --at 03:00`,
		Args: cobra.MaximumNArgs(1),
	}
	hostFlag(cmd)
	asJSON := jsonFlag(cmd)
	gpus := cmd.Flags().String("gpu", "", "only this `GPU`, by index or UUID; or several, as in 0,2")
	pid := cmd.Flags().Int("pid", 0, "only the process with this `PID`, and its descendants")
	at := cmd.Flags().String("at", "", "look at a past `TIME`: 03:00, 2h or a date")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		q := whyAsked{PID: *pid}
		q.GPUs, err = config.ParseGPUs(*gpus)
		if err != nil {
			return usageErrorf("--gpu: %w", err)
		}
		if cmd.Flags().Changed("pid") && (*pid <= 0 || len(args) > 0) {
			return usageErrorf("--pid takes the id of a process, and does not go with a job's id")
		}
		if cmd.Flags().Changed("at") {
			q.At, err = pastFlag("at", *at)
			if err != nil {
				return err
			}
		}
		named, err := jobsByHost(cmd, args)
		if err != nil {
			return err
		}
		host := named[0].host
		q.Job = withoutHosts(args)
		answer, err := whyQuestion.Ask(cmd.Context(), host, q)
		if err != nil {
			return err
		}
		if answer.Job != nil {
			remarkOnMatches(strings.Join(args, " "), answer.Matches, host.ID(answer.Job.ID))
		}
		answer.TakeFrom(host)
		if *asJSON {
			return printJSON(answer.Facts)
		}
		return printLines(answer.Lines(terminalWidth()))
	}
	return cmd
}

// whyAsked is what was typed, for the machine that has the GPUs.
type whyAsked struct {
	Job  []string  `json:"job"` // one word, or none
	GPUs []string  `json:"gpus"`
	PID  int       `json:"pid"`
	At   time.Time `json:"at"`
}

type whyTold struct {
	why.Answer
	// Matches is how many jobs the typed word names.
	Matches int `json:"matches"`
}

var whyQuestion = link.Question[whyAsked, whyTold]{Name: "why", Answer: answerWhy}

func answerWhy(ctx context.Context, paths config.Paths, asked whyAsked) (told whyTold, err error) {
	q := why.Question{Paths: paths, Asked: time.Now(), At: asked.At, GPUs: asked.GPUs, PID: asked.PID}
	q.Settings, err = config.Load(paths)
	if err != nil {
		return told, err
	}
	if len(asked.Job) > 0 {
		j, matches, err := jobToExplain(ctx, paths, asked.Job[0])
		if err != nil {
			return told, err
		}
		told.Matches = matches
		q.Job = config.Known(j)
	}
	told.Answer, err = q.Answer()
	if errors.As(err, new(why.UnknownGPUError)) {
		return told, api.UsageErrorf("%v", err)
	}
	return told, err
}

// pastFlag reads a flag's value as a time that has been.
func pastFlag(name, typed string) (time.Time, error) {
	now := time.Now()
	moment, err := when.Past(typed, now)
	if err == nil && moment.After(now) {
		err = fmt.Errorf("%q is in the future", typed)
	}
	if err != nil {
		return moment, usageErrorf("--%s: %w", name, err)
	}
	return moment, nil
}

func jobToExplain(ctx context.Context, paths config.Paths, typed string) (j api.Job, matches int, err error) {
	targets, err := parseOneJob([]string{typed})
	if err != nil {
		return j, 0, api.UsageErrorf("%q is not a job's id: give one, such as 41, or use --gpu or --pid", typed)
	}
	j, matches, err = findJob(ctx, link.To(paths, ""), api.StartIfUsed, targets, typed)
	switch {
	case !errors.Is(err, api.ErrNoDaemon):
		return j, matches, err
	case targets.Described():
		return j, 0, api.UsageErrorf("%q is not a job's id, and only the daemon knows jobs by other words: give an id, or use --gpu or --pid", typed)
	}
	return api.Job{ID: targets.Ranges[0].First}, 1, nil // jobs outlive the daemon
}

func printLines(lines []string) error {
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}
