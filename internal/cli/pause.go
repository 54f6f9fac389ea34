package cli

import "github.com/spf13/cobra"

func pauseCommand() *cobra.Command {
	return pausingCommand("pause", "Start no more jobs; those that run go on", true)
}

func resumeCommand() *cobra.Command {
	return pausingCommand("resume", "Start jobs again after a pause", false)
}

func pausingCommand(name, short string, paused bool) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Example: "  cotenant " + name, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			queue, err := openQueue()
			if err != nil {
				return err
			}
			return queue.SetPaused(cmd.Context(), paused)
		},
	}
}
