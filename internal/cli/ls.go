package cli

import (
	"cmp"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [ID...]",
		Aliases: []string{"list"},
		Short:   "List the jobs, with why each waits",
		Long:    "List the jobs that have not ended, and the last ten that ended in the past day. A sweep is one row, until you name it.",
		Example: "  cotenant ls\n  cotenant ls --all --json\n  cotenant ls s3 40-45",
	}
	all := cmd.Flags().BoolP("all", "a", false, "include every ended job that is still kept")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		targets, err := api.ParseTargets(args)
		if err != nil {
			return wrongUsage(err)
		}
		query := api.Query{Targets: targets, Ended: 10, EndedSince: time.Now().Add(-24 * time.Hour), Fold: !*asJSON, Detail: *asJSON}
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
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(listing)
		}
		return printListing(listing, targets.Empty())
	}
	return cmd
}

func printListing(listing api.Listing, folded bool) error {
	if listing.Problem != "" {
		remark("%s", listing.Problem)
	}
	if listing.Paused {
		remark("the queue is paused: `cotenant resume` goes on")
	}
	for _, cluster := range listing.Clusters {
		remark("%s", describeCluster(cluster, time.Now()))
	}
	if len(listing.Jobs)+len(listing.Sweeps) == 0 {
		remark("no jobs: `cotenant add -- COMMAND` queues one")
		return nil
	}
	now := time.Now()
	rows := [][]string{{"ID", "STATE", "NAME", "GPU", "MEMORY", "TIME", ""}}
	sweeps := slices.Clone(listing.Sweeps)
	addSweepsUpTo := func(id int) {
		for ; len(sweeps) > 0 && sweeps[0].FirstID <= id; sweeps = sweeps[1:] {
			rows = append(rows, sweepRow(sweeps[0], now))
		}
	}
	for _, j := range listing.Jobs {
		addSweepsUpTo(j.ID)
		if !folded || j.Sweep == 0 {
			rows = append(rows, jobRow(j, now))
		}
	}
	addSweepsUpTo(math.MaxInt)
	return printTable(rows)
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

const longestListedName = 28

func jobRow(j api.Job, now time.Time) []string {
	note := cmp.Or(j.Reason, j.LastLine)
	if j.State == job.Succeeded {
		note = ""
	}
	return []string{
		strconv.Itoa(j.ID), string(j.State), text.Shorten(j.Name, longestListedName), placeOf(j), memoryOf(j), text.Duration(timeOf(j, now)), note,
	}
}

func placeOf(j api.Job) string {
	switch {
	case j.Cluster != "":
		return j.Cluster
	case j.GPUCount == 0:
		return "none"
	}
	return cmp.Or(text.Numbers(j.GPUs), "-")
}

// memoryOf gives what a job uses, or used at its peak, and what it claims.
func memoryOf(j api.Job) string {
	claim := j.Asked
	switch {
	case j.GPUCount == 0:
		return "-"
	case j.Memory.Known:
		claim = j.Memory.Value.String()
	case j.StartedAt.Known && (j.Cluster == "" || !strings.HasSuffix(claim, "%")):
		claim = config.Memory{}.String()
	}
	if j.GPUCount > 1 {
		claim += fmt.Sprintf(" x%d", j.GPUCount)
	}
	use := j.UsedMemory
	if j.State.Ended() {
		use = j.PeakMemory
	}
	if use.Known {
		return use.Value.String() + " / " + claim
	}
	return claim
}

// timeOf is how long a job has run, or else how long it has waited.
func timeOf(j api.Job, now time.Time) time.Duration {
	return j.EndedAt.Or(now).Sub(j.StartedAt.Or(j.SubmittedAt))
}

func sweepRow(sweep api.Sweep, now time.Time) []string {
	note := fmt.Sprintf("%d/%d done", sweep.Ended(), sweep.Total)
	for _, state := range []job.State{job.Running, job.Held, job.Failed, job.Cancelled, job.Skipped} {
		if count := sweep.Counts[state]; count > 0 {
			note += fmt.Sprintf(", %d %s", count, state)
		}
	}
	if end, known := sweep.EstimatedEnd.Get(); known {
		note += fmt.Sprintf("; ends in about %s (%s)", text.Duration(end.Sub(now)), text.Moment(end, now))
	} else if sweep.Reason != "" {
		note += "; " + sweep.Reason
	}
	return []string{"s" + strconv.Itoa(sweep.ID), string(sweep.State()), text.Shorten(sweep.Name, longestListedName), "-", "-", "-", note}
}
