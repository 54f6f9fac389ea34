package cli

import (
	"os"

	"github.com/spf13/cobra"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
)

func reserveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reserve --mem SIZE [--pid PID] [--timeout D]",
		Short: "Claim GPU memory for a program that is running already",
		Long: `Wait for room, print the GPU's UUID, and hold the claim until standard input closes or PID ends.
The GPU processes at or below PID, or else below this command's parent, count as using the claim.
The Python and C clients are built on this.`,
		Example: `  export CUDA_VISIBLE_DEVICES=$(cotenant reserve --mem 8G --pid $$ </dev/null &)   # until this shell ends
  cotenant reserve --mem 20G --on 1                                                # until Ctrl-D`,
		Args: cobra.NoArgs,
	}
	jobFlags(cmd, admissionFlags...)
	pid := cmd.Flags().Int("pid", 0, "the claim is for the process `PID`, and ends with it")
	visible := cmd.Flags().Bool("visible", false, "also print a line for CUDA_VISIBLE_DEVICES, with indices in PCI order where they are safe")
	options := waitFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		spec, err := specFromFlags(cmd, []string{"reserve"})
		if err != nil {
			return err
		}
		if spec.Memory.Auto {
			return usageErrorf("--mem auto learns from a command, and reserve has none: give a size")
		}
		given := cmd.Flags().Changed("pid")
		if !given {
			*pid = os.Getppid()
		}
		owner, found := proc.Find(*pid)
		if given && (!found || owner.Dead) {
			return usageErrorf("--pid %d: there is no such process", *pid)
		}
		if like, _, err := job.Prepare(job.Spec{Command: owner.Args()}, job.Context{}); spec.Name == "" && err == nil {
			spec.Name = like.Name
		}
		admitter, err := openAdmitter(spec, func(sentence string) { remark("%s", sentence) })
		if err != nil {
			return err
		}
		defer admitter.Close()
		return withForegroundStatus(admitter.Reserve(cmd.Context(), options(), owner, given, *visible))
	}
	return cmd
}
