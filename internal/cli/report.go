package cli

import (
	"context"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/insight/report"
	"cotenant/internal/job/link"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say what happened overnight",
		Long: `Say what succeeded, what failed and with which last lines, what still waits, how long jobs waited and
ran, their peak against their claimed memory, their energy, and how busy each GPU was, with a timeline.`,
		Example: `  cotenant report
  cotenant report --since 18:00 --host all
  cotenant report --since 7d --json
  cotenant report --by user --since 7d --csv`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	typed := cmd.Flags().String("since", "24h", "how far to look back: a `TIME` such as 12h, 18:00 or a date")
	by := cmd.Flags().String("by", "", "with `user`, say who used how much of the GPUs instead")
	asCSV := cmd.Flags().Bool("csv", false, "print CSV; goes with --by")
	hostsFlag(cmd)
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
		hosts, err := hostsToRead(paths, typedHost(cmd))
		switch {
		case err != nil:
			return err
		case cmd.Flags().Changed("by") || *asCSV:
			return reportByUser(cmd.Context(), hosts, *by, since, *asJSON, *asCSV)
		case !*asJSON:
			return printReports(cmd.Context(), hosts, since)
		}
		reports := link.AskEach(cmd.Context(), hosts, func(ctx context.Context, host *link.Host) (report.Report, error) {
			r, err := reportQuestion.Ask(ctx, host, since)
			r.TakeFrom(host.Name)
			return r, err
		})
		return printByHost(reports, len(hosts) > 1)
	}
	return cmd
}
