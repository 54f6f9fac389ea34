package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/internal/base/hostname"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

// idsOf asks a host's daemon which jobs some targets name now.
func idsOf(ctx context.Context, host *link.Host, targets api.Targets) ([]int, error) {
	listing, err := host.Queue(api.StartAlways).List(ctx, api.Query{Targets: targets})
	ids := make([]int, len(listing.Jobs))
	for i, j := range listing.Jobs {
		ids[i] = j.ID
	}
	return ids, err
}

// expandTargets puts plain ids in the place of the sweeps, states, names and hosts in a flag.
func expandTargets(cmd *cobra.Command, args []string, flag string) error {
	typed, given := givenJobFlags(cmd)[flag]
	if !given || strings.EqualFold(typed, "none") || strings.Trim(typed, ", \t\n") == "" {
		return nil
	}
	host, err := hostOfDependent(cmd, args, strings.Fields(typed))
	if err != nil {
		return err
	}
	var words []string
	for _, ref := range readRefs(cmd.Context(), strings.Fields(typed), host.Name) {
		if ref.Host != host.Name && (host.Remote() || !hostname.IsOwn(ref.Host)) {
			return usageErrorf("--%s %s:%s: a job can wait only for those of its own machine, so it needs --host %[2]s", flag, ref.Host, ref.Target)
		}
		targets, err := api.ParseTargets([]string{ref.Target})
		if err != nil || len(targets.Ranges) > 0 || ref.Target == "" {
			words = append(words, ref.Target)
			continue
		}
		ids, err := idsOf(cmd.Context(), host, targets)
		if err != nil {
			return usageErrorf("--%s: %w", flag, err)
		}
		words = append(words, spellIDs(ids))
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	return cmd.Flags().Set(flag, strings.Join(words, ","))
}

// hostOfDependent is the machine of the jobs that are to wait for others. Those leave --host auto no choice, so it becomes their host.
func hostOfDependent(cmd *cobra.Command, args, awaited []string) (*link.Host, error) {
	if cmd.Name() == "set" {
		if dash := cmd.ArgsLenAtDash(); dash > 0 {
			args = args[:dash]
		}
		named, err := jobsByHost(cmd, args)
		if err != nil {
			return nil, err
		}
		if len(named) > 1 {
			return nil, usageErrorf("a job can wait only for those of its own machine: set the jobs of one machine at a time")
		}
		return named[0].host, nil
	}
	if typedHost(cmd) == hostname.Auto {
		name := readRefs(cmd.Context(), awaited, hostname.Own())[0].Host
		if err := cmd.Flags().Set("host", name); err != nil {
			return nil, err
		}
	}
	return flaggedHost(cmd)
}

func oneJob(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return hintedFor(typedHost(cmd), fmt.Errorf("%s takes the id of one job, as `cotenant ls` lists them", cmd.Name()))
	}
	_, err := parseOneJob(withoutHosts(args))
	if errors.Is(err, errSeveralJobs) {
		err = fmt.Errorf("%q is not the id of one job; `cotenant ls %s` lists those of a range or a sweep", args[0], args[0])
	}
	return hintedFor(typedHost(cmd), err)
}

func withoutHosts(args []string) []string {
	if len(args) == 0 {
		return nil
	}
	var targets []string
	for _, ref := range link.ParseRefs(args, "", func(link.Named) bool { return false }) {
		targets = append(targets, ref.Target)
	}
	return []string{strings.Join(targets, ",")}
}

var errSeveralJobs = errors.New("that is not the id of one job")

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
		return targets, errSeveralJobs
	}
	return targets, nil
}

// showJob takes arguments that oneJob has passed.
func showJob(cmd *cobra.Command, args []string) (*link.Host, api.Job, error) {
	named, err := jobsByHost(cmd, args)
	if err != nil {
		return nil, api.Job{}, err
	}
	host := named[0].host
	targets, _ := parseOneJob(named[0].words)
	typed := strings.Join(args, " ")
	j, matches, err := findJob(cmd.Context(), host, api.StartAlways, targets, typed)
	if err == nil {
		remarkOnMatches(typed, matches, host.ID(j.ID))
	}
	return host, j, err
}

// findJob gives the job that parseOneJob has read, in detail. Of several, it takes the last.
func findJob(ctx context.Context, host *link.Host, starting api.Starting, targets api.Targets, typed string) (j api.Job, matches int, err error) {
	queue := host.Queue(starting)
	if !targets.Described() {
		j, err = queue.Show(ctx, targets.Ranges[0].First)
		return j, 1, err
	}
	listing, err := queue.List(ctx, api.Query{Targets: targets})
	if err != nil {
		return j, 0, err
	}
	matches = len(listing.Jobs)
	if matches == 0 {
		return j, 0, noMatchOn(host, typed)
	}
	j, err = queue.Show(ctx, listing.Jobs[matches-1].ID)
	return j, matches, err
}

func noMatchOn(host *link.Host, typed string) error {
	return hintedFor(host.Name, fmt.Errorf("there is no %s job: `cotenant ls --all` lists them", typed))
}

// remarkOnMatches says which job findJob took, if it had a choice.
func remarkOnMatches(typed string, matches int, taken string) {
	if matches > 1 {
		remark("%q names %d jobs, and this is the last of them, job %s", typed, matches, taken)
	}
}
