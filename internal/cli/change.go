package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

func cancelCommand() *cobra.Command {
	cmd := changeCommand(&api.Change{Verb: api.Cancel}, "cancelled", "Take jobs out of the queue, or stop them if they run", "41", "4-9 s3", "lab-02:7", "'resnet*'", "--all")
	cmd.Long = cmd.Short + ". A running job gets its stop signal, and is killed after its grace period."
	cmd.Aliases = []string{"kill"}
	return cmd
}

func holdCommand() *cobra.Command {
	return changeCommand(&api.Change{Verb: api.Hold}, "held", "Keep waiting jobs from starting", "41", "s3")
}

func releaseCommand() *cobra.Command {
	return changeCommand(&api.Change{Verb: api.Release}, "released", "Let held jobs start", "41", "10-200")
}

func retryCommand() *cobra.Command {
	change := &api.Change{Verb: api.Retry}
	cmd := changeCommand(change, "queued again", "Queue ended jobs again", "41", "s3", "failed")
	cmd.Long = cmd.Short + ", and those that were skipped for them. Of a range, a sweep or a name, it takes those that did not succeed."
	cmd.Flags().BoolVar(&change.ThenHold, "hold", false, "queue them held")
	cmd.Flags().BoolVar(&change.FreshSnapshot, "fresh-snapshot", false, "give those added with --snapshot a new one, of the work tree as it is now")
	return cmd
}

func requeueCommand() *cobra.Command {
	change := &api.Change{Verb: api.Requeue}
	cmd := changeCommand(change, "requeued", "Stop running jobs, and put them at the back of the queue", "41", "--hold 41")
	cmd.Flags().BoolVar(&change.ThenHold, "hold", false, "hold them once they have stopped")
	return cmd
}

func startCommand() *cobra.Command {
	return changeCommand(&api.Change{Verb: api.Start}, "started", "Start a job now if its memory fits, however busy the GPU", "41")
}

func rmCommand() *cobra.Command {
	return changeCommand(&api.Change{Verb: api.Remove}, "removed", "Delete jobs that are not running, with their logs", "41", "1-40 s3")
}

func changeCommand(change *api.Change, done, short string, examples ...string) *cobra.Command {
	verb := string(change.Verb)
	cmd := &cobra.Command{
		Use: verb + " ID...", Short: short, Args: someJobs,
		Example: "  cotenant " + verb + " " + strings.Join(examples, "\n  cotenant "+verb+" "),
	}
	if slices.Contains([]api.Verb{api.Cancel, api.Hold, api.Release}, change.Verb) {
		all := cmd.Flags().Bool("all", false, "every job that it suits")
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			switch {
			case !*all:
				return someJobs(cmd, args)
			case len(args) > 0:
				return errors.New("give either --all or ids, not both")
			}
			change.Targets = api.EveryJob()
			return nil
		}
	}
	hostFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return applyChange(cmd, *change, args, done, *asJSON) }
	return cmd
}

func someJobs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("%s takes job ids (7), ranges (4-9), sweeps (s3), last, a state (failed) or a name ('resnet*')", cmd.Name())
	}
	return nil
}

// A changeOutcome is what --json prints of a change.
type changeOutcome struct {
	api.Changed
	// Refs are the ids as other commands take them. They are left out if only this machine was asked.
	Refs []string `json:"refs,omitzero"`
}

// applyChange goes on to the other machines when one fails.
func applyChange(cmd *cobra.Command, change api.Change, ids []string, done string, asJSON bool) error {
	named, err := jobsByHost(cmd, ids)
	if err != nil {
		return err
	}
	all := changeOutcome{Changed: api.Changed{IDs: []int{}, Refusals: []string{}}, Refs: []string{}}
	var errs []error
	for _, jobs := range named {
		if len(ids) > 0 {
			change.Targets = jobs.targets
		}
		changed, err := jobs.host.Queue(api.StartAlways).Change(cmd.Context(), change)
		if err != nil {
			errs = append(errs, explainDoubt(err, jobs.host, "ls"))
			continue
		}
		remarkOnChange(jobs.host, change, changed, done)
		all.add(jobs.host, changed)
	}
	if len(named) == 1 && !named[0].host.Remote() {
		all.Refs = nil
	}
	if asJSON && len(errs) < len(named) {
		errs = append(errs, printJSON(all))
	}
	for _, refusal := range all.Refusals {
		errs = append(errs, errors.New(refusal))
	}
	return errors.Join(errs...)
}

func (o *changeOutcome) add(host *link.Host, changed api.Changed) {
	o.IDs = append(o.IDs, changed.IDs...)
	o.Refs = append(o.Refs, host.IDs(changed.IDs)...)
	for _, refusal := range changed.Refusals {
		o.Refusals = append(o.Refusals, host.Says(refusal))
	}
	for _, said := range changed.Remarks {
		o.Remarks = append(o.Remarks, host.Says(said))
	}
}

func remarkOnChange(host *link.Host, change api.Change, changed api.Changed, done string) {
	switch n := len(changed.IDs); {
	case n == 1:
		remark("job %s %s", host.ID(changed.IDs[0]), done)
	case n > 1:
		remark("%d jobs %s: %s", n, done, host.Spell(text.Shorten(spellIDs(changed.IDs), 60)))
	case len(changed.Refusals) == 0 && change.Limit == nil:
		remarkOf(host, "none of those jobs was in a state to be "+done)
	}
	remarkOf(host, changed.Remarks...)
}
