package cli

import (
	"github.com/spf13/cobra"

	"cotenant/internal/job/instance"
)

// newRoot leaves out the commands that the arguments cannot reach.
func newRoot(args ...string) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "cotenant",
		Short: "Watch a shared workstation's GPUs, and queue commands that start when there is room",
		Long: `cotenant shows who uses which GPU and why it is slow, and starts queued commands when
memory and occupancy allow. On its own it opens the dashboard; without a terminal it prints the status.`,
		Example: `  cotenant                                  # the dashboard; press a to queue a command
  cotenant add --mem 8G -- python train.py  # queue a job that can share a GPU
  cotenant why                              # what is slow, and whose fault it is
  cotenant demo                             # try it all on simulated GPUs`,
		Version:       instance.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	opensDashboard(root)
	name := ""
	if len(args) > 0 {
		name = args[0]
	}
	addCommands(root, name)
	return root
}
