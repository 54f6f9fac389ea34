package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
)

func pauseCommand() *cobra.Command {
	cmd := pausingCommand("pause", "Start no more jobs; those that run go on", true)
	cmd.Args = wholeQueueOnly("`cotenant hold %[1]s` keeps a waiting job from starting, and `cotenant requeue --hold %[1]s` stops a running one and holds it")
	return cmd
}

func resumeCommand() *cobra.Command {
	cmd := pausingCommand("resume", "Start jobs again after a pause", false)
	cmd.Args = wholeQueueOnly("`cotenant release %s` lets a held job start")
	return cmd
}

// wholeQueueOnly refuses jobs, with advice that has a place for them.
func wholeQueueOnly(advice string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return hintedFor(typedHost(cmd), fmt.Errorf("%s is for the whole queue: %s", cmd.Name(), fmt.Sprintf(advice, text.Command(args))))
	}
}

func pausingCommand(name, short string, paused bool) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: "  cotenant " + name,
		RunE: func(cmd *cobra.Command, _ []string) error {
			host, err := flaggedHost(cmd)
			if err != nil {
				return err
			}
			return explainDoubt(host.Queue(api.StartAlways).SetPaused(cmd.Context(), paused), host, "ls")
		},
	}
	hostFlag(cmd)
	return cmd
}
