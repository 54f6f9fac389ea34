package cli

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/sweep"
)

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [ID...]",
		Aliases: []string{"list"},
		Short:   "List the jobs, with why each waits",
		Long:    "List the jobs that have not ended, and the last ten that ended in the past day. A sweep is one row, until you name it\nor sort. Its jobs have a column for each parameter in which they differ, and for each metric.",
		Example: "  cotenant ls\n  cotenant ls --all --json\n  cotenant ls s3 40-45\n  cotenant ls s3 --sort=-val_acc",
	}
	all := cmd.Flags().BoolP("all", "a", false, "include every ended job that is still kept")
	sortBy := cmd.Flags().String("sort", "", "sort by `NAME`, lowest first: a metric, METRIC.min, METRIC.max, a parameter or a column; -NAME reverses")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		targets, err := api.ParseTargets(args)
		if err != nil {
			return wrongUsage(err)
		}
		query := api.Query{Targets: targets, Ended: 10, EndedSince: time.Now().Add(-24 * time.Hour), Fold: !*asJSON, Detail: *asJSON}
		order := sweep.ParseOrder(*sortBy)
		// A ranking that left out some of the day's jobs would name the wrong winner.
		if order.By != "" {
			query.Fold = false
			query.Ended = math.MaxInt
		}
		if *all {
			query.Ended = math.MaxInt
			query.EndedSince = time.Time{}
		}
		debug.SetGCPercent(1000) // all that a listing allocates is needed until the command ends
		queue, err := openQueue()
		if err != nil {
			return err
		}
		listing, err := queue.List(cmd.Context(), query)
		listing.Runs = runsFor(query)
		switch {
		case err != nil:
			return err
		case order.By == "" && *asJSON:
			return printJSON(listing)
		case order.By == "":
			return printListing(listing, order, nil, targets.Empty())
		}
		sorted, err := order.Sort(listing.Jobs, time.Now())
		switch {
		case err != nil:
			return usageErrorf("--sort: %w", err)
		case *asJSON:
			return printSortedJSON(listing, sorted)
		}
		return printListing(listing, order, sorted, false)
	}
	return cmd
}

func printSortedJSON(listing api.Listing, sorted []*api.Job) error {
	jobs := make([]api.Job, len(sorted))
	for i, j := range sorted {
		jobs[i] = *j
	}
	listing.Jobs = jobs
	return printJSON(listing)
}

// printListing takes the jobs as sorted, if there is an order.
func printListing(listing api.Listing, order sweep.Order, sorted []*api.Job, folded bool) error {
	if listing.Problem != "" {
		remark("%s", listing.Problem)
	}
	if listing.Paused {
		remark("the queue is paused: `cotenant resume` goes on")
	}
	for _, cluster := range listing.Clusters {
		remark("%s", describeCluster(cluster, time.Now()))
	}
	if len(listing.Jobs)+len(listing.Sweeps)+len(listing.Runs) == 0 {
		remark("no jobs: `cotenant add -- COMMAND` queues one")
		return nil
	}
	if listing.UnreadMetrics > 0 {
		remark("the logs of %s are still being read for their metrics", text.Count(listing.UnreadMetrics, "job"))
	}
	if folded {
		listing.Jobs = slices.DeleteFunc(listing.Jobs, func(j api.Job) bool { return j.Sweep != 0 })
	}
	table := newJobTable(sweep.ColumnsOf(listing.Jobs).Showing(order), terminalWidth(), time.Now())
	if order.By == "" {
		table.addInTurn(listing.Jobs, listing.Sweeps)
	} else {
		table.addInTurn(nil, listing.Sweeps)
		for _, j := range sorted {
			table.addJob(j)
		}
	}
	table.addRuns(listing.Runs)
	table.fit(order.By)
	if err := printTable(table.rows); err != nil {
		return err
	}
	if end, known := listing.ExpectedEnd.Get(); known && listing.Counts[job.Queued] > 0 {
		remark("the queue ends about %s", text.Moment(end, table.now))
	}
	return nil
}

func describeCluster(c api.Cluster, now time.Time) string {
	if c.Error != "" {
		return fmt.Sprintf("cluster %s: %s", c.Name, c.Error)
	}
	load := fmt.Sprintf("cluster %s: %.4g of %s allocated, %s pending", c.Name, c.Allocated, text.Count(c.GPUs, "GPU"), text.Count(c.Pending, "job"))
	if age := now.Sub(c.ReadAt.Value); age > time.Minute {
		load += ", " + text.Duration(age) + " ago"
	}
	return load
}
