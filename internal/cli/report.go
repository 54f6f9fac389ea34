package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/report"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/internal/study/replay"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say what happened overnight",
		Long: `Say what succeeded, what failed and with which last lines, what still waits, how long jobs waited and
ran, their peak against their claimed memory, their energy, and how busy each GPU was, with a timeline.`,
		Example: `  cotenant report
  cotenant report --since 18:00
  cotenant report --since 7d --json
  cotenant report --by user --since 7d --csv`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	typed := cmd.Flags().String("since", "24h", "how far to look back: a `TIME` such as 12h, 18:00 or a date")
	by := cmd.Flags().String("by", "", "with `user`, say who used how much of the GPUs instead")
	asCSV := cmd.Flags().Bool("csv", false, "print CSV; goes with --by")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		since, err := pastFlag("since", *typed)
		if err != nil {
			return err
		}
		paths, err := config.Locate()
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("by") || *asCSV {
			return reportByUser(paths, *by, since, *asJSON, *asCSV)
		}
		var listing api.Listing
		if instance.Used(paths) || instance.Running(paths) {
			listing, err = api.NewClient(paths, api.StartAlways).List(cmd.Context(), report.Query(since))
			if err != nil {
				return err
			}
		}
		r := replay.Report(paths, listing, since, time.Now())
		if *asJSON {
			return printJSON(r)
		}
		return printLines(r.Lines(terminalWidth(), !text.InUTF8(os.Getenv)))
	}
	return cmd
}
