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
	"cotenant/internal/base/text"
	"cotenant/internal/insight/status"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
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
	hostFlag(cmd)
	asking := []string{"gpus", "on", "from", "for"}
	for _, name := range asking {
		cmd.MarkFlagsMutuallyExclusive("cancel", name)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		host, err := flaggedHost(cmd)
		if err != nil {
			return err
		}
		paths, _, err := loadSettings()
		if err != nil {
			return err
		}
		if _, err := config.LoadBooking(paths); err != nil && !host.Remote() {
			remark("warning: %v\nWhat cannot be read there keeps its default.", err)
		}
		switch {
		case flags.Changed("cancel"):
			return cancelBooking(cmd.Context(), host, f)
		case flags.Changed("gpus") && f.gpus < 1:
			return usageErrorf("--gpus takes a count of 1 or more")
		case slices.ContainsFunc(asking, flags.Changed):
			return book(cmd.Context(), host, f)
		}
		return listBookings(cmd.Context(), host, *f.asJSON)
	}
	return cmd
}

func book(ctx context.Context, host *link.Host, f bookFlags) error {
	request, err := api.ParseBookingRequest(f.gpus, f.on, f.from, f.length, time.Now())
	if err != nil {
		return wrongUsage(err)
	}
	receipt, err := host.Queue(api.StartAlways).Book(ctx, request)
	if err != nil {
		return explainDoubt(err, host, "book")
	}
	now := time.Now()
	for _, occupant := range receipt.Outlasting {
		remark("warning: %s", occupant.Warning(now))
	}
	remarkOf(host, receipt.Remarks...)
	if *f.asJSON {
		return printJSON(receipt)
	}
	summary := text.Clean(host.Says(receipt.Summary(now)))
	_, err = fmt.Printf("%s. It lapses if it goes unused for %s.\n", summary, config.FormatDuration(receipt.LapseAfter))
	return err
}

func cancelBooking(ctx context.Context, host *link.Host, f bookFlags) error {
	if err := host.Queue(api.StartAlways).CancelBooking(ctx, f.cancel); err != nil {
		return explainDoubt(err, host, "book")
	}
	if *f.asJSON {
		return printJSON(map[string]int{"cancelled": f.cancel})
	}
	_, err := fmt.Println(host.Says(fmt.Sprintf("Booking %d is cancelled.", f.cancel)))
	return err
}

var bookingsQuestion = link.Question[struct{}, []status.Booking]{Name: "bookings", Answer: readBookings}

func readBookings(ctx context.Context, paths config.Paths, _ struct{}) ([]status.Booking, error) {
	settings, err := config.Load(paths)
	if err != nil {
		return nil, err
	}
	// First, because a daemon that this starts puts its bookings back in the ledger.
	own, err := api.NewClient(paths, api.StartIfUsed).Bookings(ctx)
	if err != nil && !errors.Is(err, api.ErrNoDaemon) {
		remark("%v", err)
	}
	observer := admit.NewObserver(paths, settings)
	view := observer.Observe(monitor.Read())
	if _, err := observer.OwnBookings(); err != nil {
		return nil, err
	}
	return status.Bookings(view, own, time.Now()), nil
}

func listBookings(ctx context.Context, host *link.Host, asJSON bool) error {
	rows, err := bookingsQuestion.Ask(ctx, host, struct{}{})
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(map[string]any{"bookings": rows})
	}
	if len(rows) == 0 {
		_, err := fmt.Println("Nobody has booked a GPU. To book:", host.Command(`cotenant book --gpus 2 --from "thu 14:00" --for 3h`))
		return err
	}
	table := [][]string{{"ID", "USER", "GPUS", "FROM", "UNTIL", "STATE"}}
	for _, row := range rows {
		table = append(table, row.Cells(time.Now()))
	}
	return printTable(table)
}
