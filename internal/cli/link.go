package cli

import (
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/job/link"
)

func linkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "link", Short: "Answer another machine's --host, on standard input and output", Hidden: true, Args: cobra.NoArgs}
	offset := cmd.Flags().Int("utc-offset", 0, "spell times for a reader who is `SECONDS` east of UTC")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		paths, err := config.Locate()
		if err != nil {
			return err
		}
		if _, own := time.Now().Zone(); cmd.Flags().Changed("utc-offset") && *offset != own {
			time.Local = time.FixedZone("", *offset)
		}
		passOnWithOneThread()
		return link.Serve(paths, questions(paths)...)
	}
	cmd.AddCommand(linkRunCommand())
	return cmd
}

func keepLinkCommand() *cobra.Command {
	return &cobra.Command{
		Use: link.KeepCommand + " HOST", Short: "Hold a session with a host open for the next commands", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := config.Locate()
			if err != nil {
				return err
			}
			passOnWithOneThread()
			return link.To(paths, args[0]).Keep(cmd.Context())
		},
	}
}

// passOnWithOneThread is for a process that hands each request from goroutine to goroutine. Waking threads for other cores costs it more than the work.
func passOnWithOneThread() { runtime.GOMAXPROCS(1) }

// questions are what another machine may ask of this one, beside the routes of the daemon.
func questions(paths config.Paths) []link.Service {
	return []link.Service{
		listingService(paths), reportQuestion, pageQuestion, usageQuestion,
		whyQuestion, bookingsQuestion, outputsQuestion, lastLinesQuestion,
		tailQuestion, usedQuestion,
	}
}
