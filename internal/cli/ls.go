package cli

import (
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/hostname"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/sweep"
)

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [ID...]",
		Aliases: []string{"list"},
		Short:   "List the jobs, with why each waits",
		Long:    "List the jobs that have not ended, and the last ten that ended in the past day. A sweep is one row, until you name it\nor sort. Its jobs have a column for each parameter in which they differ, and for each metric.",
		Example: "  cotenant ls\n  cotenant ls --all --json\n  cotenant ls s3 40-45\n  cotenant ls s3 --sort=-val_acc\n  cotenant ls --host all\n  cotenant ls s3 lab-02:s1 --sort=-val_acc",
	}
	all := cmd.Flags().BoolP("all", "a", false, "include every ended job that is still kept")
	sortBy := cmd.Flags().String("sort", "", "sort by `NAME`, lowest first: a metric, METRIC.min, METRIC.max, a parameter or a column; -NAME reverses")
	asJSON := jsonFlag(cmd)
	hostsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths, err := config.Locate()
		if err != nil {
			return err
		}
		refs := readRefs(cmd.Context(), args, typedHost(cmd))
		named, err := sortByHost(refs, typedHost(cmd), func(name string) ([]*link.Host, error) { return hostsToRead(paths, name) })
		if err != nil {
			return err
		}
		query := api.Query{Ended: 10, EndedSince: time.Now().Add(-24 * time.Hour), Fold: !*asJSON, Detail: *asJSON}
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
		listings := askForListings(cmd.Context(), paths, named, query)
		// Two names of one queue may have been asked for different jobs.
		if !slices.ContainsFunc(refs, func(ref link.Named) bool { return ref.Host != hostname.All }) {
			listings = link.Distinct(listings)
		}
		if err := noneAnswered(listings); err != nil {
			return err
		}
		if *asJSON {
			err = printListingJSON(merge(listings), order)
		} else {
			err = printListings(listings, order, len(args) == 0 && order.By == "")
		}
		// A job that was asked for by its id, and is not there, is a failure on any number of hosts.
		failed := slices.ContainsFunc(listings, func(listed hostListing) bool { return listed.Err != nil })
		if err == nil && failed && typedHost(cmd) != hostname.All {
			return exitError{status: exitFailure}
		}
		return err
	}
	return cmd
}

// sortedJobs gives nil without an order.
func sortedJobs(jobs []api.Job, order sweep.Order) ([]*api.Job, error) {
	if order.By == "" {
		return nil, nil
	}
	sorted, err := order.Sort(jobs, time.Now())
	if err != nil {
		return nil, usageErrorf("--sort: %w", err)
	}
	return sorted, nil
}

func printListingJSON(listing api.Listing, order sweep.Order) error {
	sorted, err := sortedJobs(listing.Jobs, order)
	if err != nil {
		return err
	}
	if order.By != "" {
		listing.Jobs = make([]api.Job, len(sorted))
		for i, j := range sorted {
			listing.Jobs[i] = *j
		}
	}
	return printJSON(listing)
}

// printListings leaves out the jobs of sweeps, if those are folded.
func printListings(listings []hostListing, order sweep.Order, folded bool) error {
	for i := range listings {
		remarkOnQueue(listings[i])
		listing := &listings[i].Value
		if folded {
			listing.Jobs = slices.DeleteFunc(listing.Jobs, func(j api.Job) bool { return j.Sweep != 0 })
		}
	}
	merged := merge(listings)
	sorted, err := sortedJobs(merged.Jobs, order)
	if err != nil {
		return err
	}
	table := newJobTable(sweep.ColumnsOf(merged.Jobs).Showing(order), terminalWidth(), time.Now())
	for _, listed := range listings {
		if order.By != "" {
			listed.Value.Jobs = nil
		}
		table.addInTurn(listed.Value.Jobs, listed.Value.Sweeps)
	}
	for _, j := range sorted {
		table.addJob(j)
	}
	table.addRuns(merged.Runs)
	for _, listed := range listings {
		if why := listed.Unknown(); why != nil {
			table.addUnknown(listed.Host.Name, why)
		}
	}
	if len(table.rows) == 1 {
		remarkOf(listings[0].Host, "no jobs: `cotenant add -- COMMAND` queues one")
		return nil
	}
	if merged.UnreadMetrics > 0 {
		remark("the logs of %s are still being read for their metrics", text.Count(merged.UnreadMetrics, "job"))
	}
	table.fit(order.By)
	if err := printTable(table.rows); err != nil {
		return err
	}
	if end, known := merged.ExpectedEnd.Get(); known && merged.Counts[job.Queued] > 0 {
		remark("the queue ends about %s", text.Moment(end, table.now))
	}
	return nil
}

func remarkOnQueue(listed hostListing) {
	if listed.Err != nil && listed.Unknown() == nil {
		remark("%v", listed.Err)
	}
	if listed.Value.Problem != "" {
		remarkOf(listed.Host, listed.Value.Problem)
	}
	if listed.Value.Paused {
		remarkOf(listed.Host, "the queue is paused: `cotenant resume` goes on")
	}
	for _, cluster := range listed.Value.Clusters {
		remarkOf(listed.Host, describeCluster(cluster, time.Now()))
	}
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
