package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/insight/status"
	"cotenant/internal/job/api"
	"cotenant/monitor"
)

type bookFlags struct {
	gpus, cancel     int
	on, from, length string
	asJSON           *bool
}

func bookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "book",
		Short: "Book GPUs for a time, or list everyone's bookings",
		Long: `During a booking only your jobs, and preemptible ones, start on its GPUs. Before it, others' jobs start there only if they will be gone in time.
Only preemptible jobs are stopped for it. A booking that goes unused lapses.
Without flags, it lists everyone's bookings.`,
		Example: `  cotenant book --gpus 2 --from "thu 14:00" --for 3h
  cotenant book --on 0,1 --for 45m      # these two, from now
  cotenant book                         # who has booked what
  cotenant book --cancel 3`,
		Args: cobra.NoArgs,
	}
	f := bookFlags{asJSON: jsonFlag(cmd)}
	flags := cmd.Flags()
	flags.IntVar(&f.gpus, "gpus", 0, "book `N` GPUs (default 1, or all of --on)")
	flags.StringVar(&f.on, "on", "", "book these `GPUS`, such as 0,1")
	flags.StringVar(&f.from, "from", "", "begin at a `TIME`, such as 14:00, \"thu 14:00\", 2h or a date (default now)")
	flags.StringVar(&f.length, "for", "", "the booking's length: a `DURATION` such as 3h")
	flags.IntVar(&f.cancel, "cancel", 0, "end your booking with this `ID`")
	asking := []string{"gpus", "on", "from", "for"}
	for _, name := range asking {
		cmd.MarkFlagsMutuallyExclusive("cancel", name)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		paths, settings, err := loadSettings()
		if err != nil {
			return err
		}
		if _, err := config.LoadBooking(paths); err != nil {
			remark("warning: %v\nWhat cannot be read there keeps its default.", err)
		}
		switch {
		case flags.Changed("cancel"):
			return cancelBooking(cmd.Context(), paths, f)
		case flags.Changed("gpus") && f.gpus < 1:
			return usageErrorf("--gpus takes a count of 1 or more")
		case slices.ContainsFunc(asking, flags.Changed):
			return book(cmd.Context(), paths, f)
		}
		return listBookings(cmd.Context(), paths, settings, *f.asJSON)
	}
	return cmd
}

func book(ctx context.Context, paths config.Paths, f bookFlags) error {
	request, err := api.ParseBookingRequest(f.gpus, f.on, f.from, f.length, time.Now())
	if err != nil {
		return wrongUsage(err)
	}
	receipt, err := api.NewClient(paths, api.StartAlways).Book(ctx, request)
	if err != nil {
		return err
	}
	now := time.Now()
	for _, occupant := range receipt.Outlasting {
		remark("warning: %s", occupant.Warning(now))
	}
	for _, said := range receipt.Remarks {
		remark("%s", said)
	}
	if *f.asJSON {
		return printJSON(receipt)
	}
	_, err = fmt.Printf("%s. It lapses if it goes unused for %s.\n", receipt.Summary(now), config.FormatDuration(receipt.LapseAfter))
	return err
}

func cancelBooking(ctx context.Context, paths config.Paths, f bookFlags) error {
	if err := api.NewClient(paths, api.StartAlways).CancelBooking(ctx, f.cancel); err != nil {
		return err
	}
	if *f.asJSON {
		return printJSON(map[string]int{"cancelled": f.cancel})
	}
	_, err := fmt.Printf("Booking %d is cancelled.\n", f.cancel)
	return err
}

func listBookings(ctx context.Context, paths config.Paths, settings config.Settings, asJSON bool) error {
	// First, because a daemon that this starts puts its bookings back in the ledger.
	own, err := api.NewClient(paths, api.StartIfUsed).Bookings(ctx)
	if err != nil && !errors.Is(err, api.ErrNoDaemon) {
		remark("%v", err)
	}
	observer := admit.NewObserver(paths, settings)
	view := observer.Observe(monitor.Read())
	if _, err := observer.OwnBookings(); err != nil {
		return err
	}
	now := time.Now()
	rows := status.Bookings(view, own, now)
	if asJSON {
		return printJSON(map[string]any{"bookings": rows})
	}
	if len(rows) == 0 {
		_, err := fmt.Println(`Nobody has booked a GPU. To book: cotenant book --gpus 2 --from "thu 14:00" --for 3h`)
		return err
	}
	table := [][]string{{"ID", "USER", "GPUS", "FROM", "UNTIL", "STATE"}}
	for _, row := range rows {
		table = append(table, row.Cells(now))
	}
	return printTable(table)
}
