package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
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
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		targets, err := api.ParseTargets(args)
		if err != nil {
			return wrongUsage(err)
		}
		queue, err := openQueue()
		if err != nil {
			return err
		}
		query := api.Query{Targets: targets, Detail: true}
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
			return fmt.Errorf("there are no jobs in %s: `cotenant ls --all` lists the sweeps", text.List(args))
		}
		outcomes := make([]sweep.Outcome, len(listing.Jobs))
		for i, j := range listing.Jobs {
			if len(j.History) > 0 {
				j.LastLine = text.Clean(joblog.LastLine(string(j.History[len(j.History)-1].Log)))
			}
			outcomes[i] = sweep.OutcomeOf(j)
		}
		if *asJSON {
			return printJSON(map[string]any{"jobs": outcomes})
		}
		return sweep.WriteCSV(os.Stdout, outcomes, isTerminal(os.Stdout))
	}
	return cmd
}
