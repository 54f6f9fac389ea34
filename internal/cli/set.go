package cli

import (
	"time"

	"github.com/spf13/cobra"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

func setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set ID... [job flags] [-- COMMAND...]",
		Short: "Change jobs' flags or command",
		Long: `Change jobs' flags or command. Of a running job, only the name, priority and retries can change.
An ended job keeps the change for a retry. The value "none" takes a flag back.`,
		Example: `  cotenant set 41 --mem 12G --priority 5
  cotenant set s3 --limit 4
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
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change := api.Change{Verb: api.Set, Options: givenJobFlags(cmd)}
		// The daemon would read a time in its own zone, which need not be this shell's.
		spec, err := specFromFlags(cmd, nil)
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
		if len(change.Options) == 0 && change.Command == nil && change.Limit == nil {
			return usageErrorf("there is nothing to set: give a flag, as in `cotenant set %s --mem 8G`", args[0])
		}
		return applyChange(cmd, change, args, "changed", *asJSON)
	}
	return cmd
}
