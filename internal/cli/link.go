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

// questions are what another machine may ask of this one, beside the routes of the daemon.
func questions() []link.Service {
	return []link.Service{}
}
