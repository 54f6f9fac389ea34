package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
	"cotenant/internal/job/link"
	"cotenant/internal/job/sweep"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export SWEEP...",
		Short: "Print a sweep's parameters and outcomes as CSV or JSON",
		Long: `Print a row for each job of a sweep: its parameters, state, exit code, time, peak memory and energy,
the last line of its log, and the last, lowest and highest value of each --metric. Job ids work too.`,
		Example: `  cotenant export s3 > runs.csv
  cotenant export s3 --json | jq '.jobs[] | {params, metrics}'`,
		Args: cobra.MinimumNArgs(1),
	}
	hostFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		named, err := jobsByHost(cmd, args)
		if err != nil {
			return err
		}
		if len(named) > 1 {
			return usageErrorf("the rows have each job's number and no host: export the jobs of one machine at a time")
		}
		host := named[0].host
		queue := host.Queue(api.StartAlways)
		query := api.Query{Targets: named[0].targets, Detail: true}
		listing, err := queue.List(cmd.Context(), query)
		if err == nil && listing.UnreadMetrics > 0 {
			remark("waiting for the logs of %s to be read for their metrics", text.Count(listing.UnreadMetrics, "job"))
		}
		for err == nil && listing.UnreadMetrics > 0 && listing.Problem == "" {
			time.Sleep(time.Second)
			listing, err = queue.List(cmd.Context(), query)
		}
		if err != nil {
			return err
		}
		if len(listing.Jobs) == 0 {
			return hintedFor(host.Name, fmt.Errorf("there are no jobs in %s: `cotenant ls --all` lists the sweeps", text.List(args)))
		}
		outcomes, err := outcomesOf(cmd.Context(), host, listing.Jobs)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(map[string]any{"jobs": outcomes})
		}
		return sweep.WriteCSV(os.Stdout, outcomes, isTerminal(os.Stdout))
	}
	return cmd
}

// lastLinesQuestion takes logs by their jobs' ids.
var lastLinesQuestion = link.Question[map[int]job.Path, map[int]string]{
	Name: "last-lines",
	Answer: func(_ context.Context, _ config.Paths, logs map[int]job.Path) (map[int]string, error) {
		lines := make(map[int]string, len(logs))
		for id, log := range logs {
			lines[id] = text.Clean(joblog.LastLine(string(log)))
		}
		return lines, nil
	},
}

func outcomesOf(ctx context.Context, host *link.Host, jobs []api.Job) ([]sweep.Outcome, error) {
	logs := map[int]job.Path{}
	for _, j := range jobs {
		if len(j.History) > 0 {
			logs[j.ID] = j.History[len(j.History)-1].Log
		}
	}
	lines, err := lastLinesQuestion.Ask(ctx, host, logs)
	outcomes := make([]sweep.Outcome, len(jobs))
	for i, j := range jobs {
		j.LastLine = text.Clean(lines[j.ID])
		outcomes[i] = sweep.OutcomeOf(j)
	}
	return outcomes, err
}
