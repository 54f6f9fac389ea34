package cli

import (
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/sweep"
)

func setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set ID... [job flags] [-- COMMAND...]",
		Short: "Change jobs' flags or command",
		Long: `Change jobs' flags or command. Of a running job, the name, priority, retries, metrics, --mem, --time-limit
and --idle-timeout can change. An ended job keeps the change for a retry. The value "none" takes a flag back. --metric adds to a job's metrics,
and reads them from its log. For a sweep's jobs, {NAME} in the command or in a flag stands for each job's own value.`,
		Example: `  cotenant set 41 --mem 12G --priority 5
  cotenant set 40 --time-limit 12h      # from its start, while it runs
  cotenant set s3 --limit 4 --metric val_acc
  cotenant set s3 -- python train.py --seed {seed}
  cotenant set 44 --param lr=0.01
  cotenant set 41 --time-limit none -- python train.py --lr 3e-4`,
		Args: someJobs,
	}
	var settable []string
	for _, option := range job.Options {
		if option.Name != "hold" && option.Name != "snapshot" {
			settable = append(settable, option.Name)
		}
	}
	jobFlags(cmd, settable...)
	cmd.Flags().SetInterspersed(true)
	limit := cmd.Flags().Int("limit", 0, "run at most `N` jobs of a sweep at once; 0 for any number")
	params := cmd.Flags().StringArray("param", nil, "a new value for one parameter of a sweep's job, as `NAME=VALUE`")
	hostFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change := api.Change{Verb: api.Set, Options: givenJobFlags(cmd)}
		// The daemon would read a time in its own zone, which need not be this shell's.
		spec, err := specWithoutPlaceholders(change.Options)
		if err != nil {
			return err
		}
		change.Params, err = parseParams(*params)
		if err != nil {
			return err
		}
		if !spec.NotBefore.IsZero() {
			change.Options["not-before"] = spec.NotBefore.Format(time.RFC3339Nano)
		}
		if dash := cmd.ArgsLenAtDash(); dash > 0 && dash < len(args) {
			change.Command = args[dash:]
			change.Shell = spec.Shell
			args = args[:dash]
		} else if spec.Shell {
			return usageErrorf("--shell says how a new command is run: give one after --")
		}
		if cmd.Flags().Changed("limit") {
			change.Limit = limit
		}
		if len(change.Options)+len(change.Params) == 0 && change.Command == nil && change.Limit == nil {
			return hintedFor(typedHost(cmd), usageErrorf("there is nothing to set: give a flag, as in `cotenant set %s --mem 8G`", args[0]))
		}
		return applyChange(cmd, change, args, "changed", *asJSON)
	}
	return cmd
}

// specWithoutPlaceholders checks the flags that are the same for every job.
func specWithoutPlaceholders(flags map[string]string) (job.Spec, error) {
	flags = maps.Clone(flags)
	maps.DeleteFunc(flags, func(_, value string) bool { return sweep.HasPlaceholder(value) })
	spec := job.NewSpec()
	err := spec.SetAll(flags, time.Now())
	return spec, wrongUsage(err)
}

func parseParams(typed []string) (params []job.Param, err error) {
	for _, pair := range typed {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, usageErrorf("--param %s has no value: write NAME=VALUE, as in lr=0.01", pair)
		}
		params = append(params, job.Param{Name: strings.TrimSpace(name), Value: value})
	}
	return params, nil
}
