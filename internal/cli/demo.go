package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/cli/demo"
	"cotenant/internal/cli/simulated"
	"cotenant/internal/insight/status"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/sweep"
	"cotenant/monitor"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Try the dashboard on simulated GPUs",
		Long: `Open the dashboard on four simulated GPUs, with a queue of sample jobs that are real processes. It needs no GPU,
touches neither your queue nor the machine's ledger, and leaves nothing behind. Without a terminal it prints a short run.`,
		Example: "  cotenant demo",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDemo(cmd.Context()) },
	}
}

func runDemo(ctx context.Context) (err error) {
	stage, err := demo.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stage.Close()) }()
	source := simulated.Open(stage.GPUs, config.Default().Monitor.Interval)
	defer source.Close()
	queue := api.NewClient(stage.Paths, api.StartNever)
	brief := !canShowDashboard()
	if err := demo.Queue(ctx, queue, stage.Context, brief); err != nil {
		return err
	}
	if brief {
		return narrateDemo(ctx, stage.Paths, source, queue)
	}
	return dashboard{
		paths: stage.Paths, source: source, context: stage.Context, label: "demo: simulated GPUs",
		past: simulated.Past(time.Now(), 15*time.Minute, time.Second),
	}.run(ctx)
}

func narrateDemo(ctx context.Context, paths config.Paths, source monitor.Source, queue *api.Client) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list := func(heading string) error {
		listing, err := queue.List(ctx, api.Query{Ended: 100, Fold: true})
		if err != nil {
			return err
		}
		fmt.Printf("\n%s\n\n", heading)
		return printListings([]hostListing{{Host: link.To(paths, ""), Value: listing}}, sweep.Order{}, true)
	}
	fmt.Println("cotenant demo, on simulated GPUs. In a terminal, this opens the dashboard.")
	if err := list("Sample jobs have been queued. Those that fit have started:"); err != nil {
		return err
	}
	fmt.Print("\nTheir memory is claimed before they take it:\n\n")
	view := admit.NewObserver(paths, config.Default()).Observe(<-source.Snapshots())
	if err := status.Write(os.Stdout, status.Machine{View: &view}, 0); err != nil {
		return err
	}
	if _, err := queue.Wait(ctx, api.Targets{}); err != nil {
		return err
	}
	return list("The rest started as room came free:")
}

func demoDaemonCommand() *cobra.Command {
	return &cobra.Command{
		Use: demo.DaemonCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return demo.Serve(cmd.Context(), os.Stdin) },
	}
}
