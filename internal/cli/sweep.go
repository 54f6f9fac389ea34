package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/link"
	"cotenant/internal/job/sweep"
)

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep [job flags] --param NAME=VALUES... [--table FILE] -- COMMAND...",
		Short: "Queue a job for each combination of values, or each row of a table",
		Long: `Queue a job for each combination of the parameters' values and the table's rows, and print their ids.
{NAME} in the command or in a job flag stands for a value, and {id} for the job's id; {{NAME}} passes the braces on.
VALUES are a list (a,b,c), a range (1..5, 0..1..0.25), or both. A sweep is queued whole or not at all,
and other commands take it as one: cancel s3, retry s3, export s3.`,
		Example: `  cotenant sweep --mem auto --param lr=1e-3,1e-4 --param seed=1..5 -- python train.py --lr {lr} --seed {seed}
  cotenant sweep --table runs.csv --mem {mem} --output logs/{id}.log -- python train.py --model {model}
  cotenant sweep --dry-run --shell --param n=1..3 -- 'python eval.py {n} > score-{n}.txt'`,
	}
	var request sweep.Request
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&request.Params, "param", nil, "a parameter, as `NAME=VALUES`; give one for each")
	table := flags.String("table", "", "a CSV or TSV `FILE` whose columns are parameters and whose rows are jobs; - is standard input")
	flags.IntVar(&request.Limit, "limit", 0, "run at most `N` of its jobs at once")
	stagger := durationFlag(cmd, "stagger", 0, "leave at least `DURATION` between two starts")
	dryRun := flags.Bool("dry-run", false, "print the commands, and queue nothing")
	jobFlags(cmd)
	placingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if request.Limit < 0 {
			return usageErrorf("--limit %d: give a number above zero, or leave it out for no limit", request.Limit)
		}
		request.Command = args
		request.Flags = givenJobFlags(cmd)
		request.Stagger = *stagger
		if flags.Changed("table") {
			request.Table = func(columns ...string) (*tabular.Table, error) { return tabular.Read(*table, columns...) }
		}
		here, err := job.Here()
		if err != nil {
			return err
		}
		submission, remarks, err := sweep.Expand(request, here, time.Now())
		if err != nil {
			return wrongUsage(err)
		}
		for _, said := range remarks {
			remark("%s", said)
		}
		if *dryRun {
			return printSweepCommands(submission.Specs)
		}
		receipt, err := submit(cmd, submission)
		if err != nil {
			return err
		}
		err = receipt.printIDs()
		remark("queued %s as sweep %s", text.Count(len(receipt.IDs), "job"), link.SweepRef(receipt.host.Name, receipt.Sweep))
		return err
	}
	return cmd
}

func printSweepCommands(specs []job.Spec) error {
	out := bufio.NewWriter(os.Stdout)
	terminal := isTerminal(os.Stdout)
	for _, spec := range specs {
		for i, word := range spec.Command {
			spec.Command[i] = strings.ReplaceAll(word, job.IDMark, "{id}")
		}
		line := spec.Line()
		if terminal {
			line = text.Clean(line)
		}
		fmt.Fprintln(out, line)
	}
	return out.Flush()
}
