package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/internal/job/api"
)

// idsOf asks the daemon which jobs some targets name now.
func idsOf(ctx context.Context, targets api.Targets) ([]int, error) {
	queue, err := openQueue()
	if err != nil {
		return nil, err
	}
	listing, err := queue.List(ctx, api.Query{Targets: targets})
	ids := make([]int, len(listing.Jobs))
	for i, j := range listing.Jobs {
		ids[i] = j.ID
	}
	return ids, err
}

// expandTargets puts ids in the place of the sweeps, states and names in a flag.
func expandTargets(cmd *cobra.Command, flag string) error {
	typed, given := givenJobFlags(cmd)[flag]
	if !given || strings.EqualFold(typed, "none") {
		return nil
	}
	words := strings.Fields(strings.ReplaceAll(typed, ",", " "))
	for i, word := range words {
		targets, err := api.ParseTargets([]string{word})
		if err != nil || len(targets.Ranges) > 0 {
			continue
		}
		ids, err := idsOf(cmd.Context(), targets)
		if err != nil {
			return usageErrorf("--%s: %w", flag, err)
		}
		words[i] = spellIDs(ids)
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	return cmd.Flags().Set(flag, strings.Join(words, ","))
}

func oneJob(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("%s takes the id of one job, as `cotenant ls` lists them", cmd.Name())
	}
	_, err := parseOneJob(args)
	return err
}

// parseOneJob takes no argument for the last job.
func parseOneJob(args []string) (api.Targets, error) {
	if len(args) == 0 {
		return api.LastJob(), nil
	}
	targets, err := api.ParseTargets(args)
	if err != nil {
		return targets, err
	}
	isRange := len(targets.Ranges) > 0 && targets.Ranges[0].First != targets.Ranges[0].Last
	if isRange || len(targets.Sweeps) > 0 || strings.Contains(args[0], ",") {
		return targets, fmt.Errorf("%q is not the id of one job; `cotenant ls %s` lists those of a range or a sweep", args[0], args[0])
	}
	return targets, nil
}

// showJob takes arguments that oneJob has passed.
func showJob(cmd *cobra.Command, args []string) (api.Job, error) {
	targets, _ := parseOneJob(args)
	queue, err := openQueue()
	if err != nil {
		return api.Job{}, err
	}
	return findJob(cmd.Context(), queue, targets, strings.Join(args, " "))
}

// findJob gives the job that parseOneJob has read, in detail. Of several, it takes the last and says so.
func findJob(ctx context.Context, queue *api.Client, targets api.Targets, typed string) (api.Job, error) {
	if !targets.Described() {
		return queue.Show(ctx, targets.Ranges[0].First)
	}
	listing, err := queue.List(ctx, api.Query{Targets: targets})
	if err != nil {
		return api.Job{}, err
	}
	if len(listing.Jobs) == 0 {
		return api.Job{}, fmt.Errorf("there is no %s job: `cotenant ls --all` lists them", typed)
	}
	last := listing.Jobs[len(listing.Jobs)-1]
	if len(listing.Jobs) > 1 {
		remark("%q names %d jobs, and this is the last of them, job %d", typed, len(listing.Jobs), last.ID)
	}
	return queue.Show(ctx, last.ID)
}
