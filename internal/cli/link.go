package cli

import (
	"os"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/job/link"
)

func linkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "link", Short: "Answer another machine's --host, on standard input and output", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			paths, err := config.Locate()
			if err != nil {
				return err
			}
			return link.Serve(os.Stdin, os.Stdout, paths, questions()...)
		},
	}
}

func keepLinkCommand() *cobra.Command {
	return &cobra.Command{
		Use: link.KeepCommand + " HOST", Short: "Hold a session with a host open for the next commands", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := config.Locate()
			if err != nil {
				return err
			}
			return link.To(paths, args[0]).Keep(cmd.Context())
		},
	}
}

// questions are what another machine may ask of this one, beside the routes of the daemon.
func questions() []link.Service {
	return []link.Service{listingQuestion, reportQuestion, pageQuestion, usageQuestion}
}
