package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/hostname"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/status"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/monitor"
)

const (
	sampleSpan    = 300 * time.Millisecond
	shortestWatch = 10 * time.Millisecond
	// Looking at the GPUs must not wait long for a daemon that is stuck.
	queueTimeout = 2 * time.Second
)

const watchHostHelp = "also show the machine `NAME`, through ssh; repeatable; all is those of remote.hosts"

type statusOptions struct {
	json, csv, sample bool
	hosts             []string
	watch             time.Duration
	count             uint
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Print the GPUs, their processes, and everyone's claims",
		Long: `Print the GPUs, their processes, everyone's claims and who is waiting. It starts no daemon.
PROMISED is memory that jobs have claimed and do not use yet. ROOM is the largest --mem that fits now.
SM activity, occupancy, PCIe traffic and CPU use need two samples, so they come only with --sample or --watch.`,
		Example: `  cotenant status
  cotenant status --json | jq '.gpus[] | {index, memory_room_bytes}'
  cotenant status --watch 1s --csv > gpus.csv
  cotenant status --host lab-02 --host lab-03
  cotenant status --host all`,
		Args: cobra.NoArgs,
	}
	var o statusOptions
	asJSON := jsonFlag(cmd)
	cmd.Flags().BoolVar(&o.csv, "csv", false, "print CSV, a row for each GPU")
	cmd.Flags().BoolVar(&o.sample, "sample", false, "take a moment longer, for the readings that need two samples")
	watch := durationFlag(cmd, "watch", 0, "print again at this interval, as JSON lines or CSV")
	cmd.Flags().UintVar(&o.count, "count", 0, "with --watch, stop after `N` readings of each machine")
	cmd.Flags().StringArrayVar(&o.hosts, "host", nil, watchHostHelp)
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o.json = *asJSON
		o.watch = *watch
		for _, host := range o.hosts {
			if err := hostname.Check(host); err != nil {
				return usageErrorf("--host: %w", err)
			}
		}
		watching := cmd.Flags().Changed("watch")
		switch {
		case watching && o.watch < shortestWatch:
			return usageErrorf("--watch must be at least %s", shortestWatch)
		case watching:
			return watchStatus(cmd.Context(), o)
		case cmd.Flags().Changed("count"):
			return usageErrorf("--count needs --watch")
		}
		return statusOnce(cmd.Context(), o)
	}
	return cmd
}

// printStatus is what `cotenant` does without a terminal.
func printStatus(ctx context.Context, hosts ...string) error {
	return statusOnce(ctx, statusOptions{hosts: hosts})
}

func statusOnce(ctx context.Context, o statusOptions) error {
	paths, settings, err := loadSettings()
	if err != nil {
		return err
	}
	var others []hostStatus
	var reading sync.WaitGroup
	reading.Go(func() { others = readHosts(ctx, paths, o, settings.Remote.Hosts) })
	here := admit.NewObserver(paths, settings).Observe(takeSnapshot(o.sample))
	reading.Wait()

	// Someone who looks at other machines from a laptop need not hear that it has no GPU.
	views := make([]machine.View, len(others))
	for i, other := range others {
		views[i] = other.view
	}
	shown := views
	if here.Error == "" {
		shown = slices.Insert(slices.Clone(views), 0, here)
	}
	switch {
	case o.json:
		err = printJSON(struct {
			machine.View
			Hosts []machine.View `json:"hosts"`
		}{here, views})
	case o.csv:
		out := status.NewCSV(os.Stdout)
		for _, view := range shown {
			err = errors.Join(err, out.Write(view))
		}
	default:
		err = printTables(hostStatus{here, queueLine(queueCounts(ctx, paths))}, others)
	}
	switch {
	case err != nil || slices.ContainsFunc(shown, func(v machine.View) bool { return v.Error == "" }):
		return err
	case len(others) > 0:
		return errors.New("no machine could be read")
	}
	return errors.New(string(here.Error))
}

// printTables puts the line about each queue under its machine.
func printTables(here hostStatus, others []hostStatus) error {
	var blocks []string
	for i, one := range append([]hostStatus{here}, others...) {
		if i > 0 || here.view.Error == "" {
			shown := status.Machine{View: &one.view}
			if i > 0 {
				shown.Host = one.view.Hostname
			}
			var block strings.Builder
			if err := status.Write(&block, shown, terminalWidth()); err != nil {
				return err
			}
			blocks = append(blocks, block.String())
		}
		if one.queue != "" {
			blocks = append(blocks, one.queue+"\n")
		}
	}
	_, err := fmt.Print(strings.Join(blocks, "\n"))
	return err
}

// takeSnapshot reads this machine once. With sample, it waits for the readings that need two samples.
func takeSnapshot(sample bool) monitor.Snapshot {
	if !sample {
		return monitor.Read()
	}
	source := monitor.Open(sampleSpan)
	defer source.Close()
	return sampleFrom(source)
}

func sampleFrom(source monitor.Source) monitor.Snapshot {
	first := <-source.Snapshots()
	snapshot := first
	for snapshot.Error == "" && snapshot.Time.Sub(first.Time) < sampleSpan {
		snapshot = <-source.Snapshots()
	}
	return snapshot
}

// queueCounts asks the daemon, if there is one.
func queueCounts(ctx context.Context, paths config.Paths) (api.Listing, error) {
	if !instance.Running(paths) {
		return api.Listing{}, api.ErrNoDaemon
	}
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	return api.NewClient(paths, api.StartNever).List(ctx, api.Query{CountsOnly: true})
}

func queueLine(queue api.Listing, err error) string {
	switch {
	case errors.Is(err, api.ErrNoDaemon):
		return ""
	case err != nil:
		return "Your queue's daemon does not answer: see `cotenant doctor`."
	}
	line := fmt.Sprintf("Your queue: %d running, %d queued", queue.Counts[job.Running], queue.Counts[job.Queued])
	if queue.Counts[job.Held] > 0 {
		line += fmt.Sprintf(", %d held", queue.Counts[job.Held])
	}
	if queue.Paused {
		line += "; paused until `cotenant resume`"
	}
	if queue.Problem != "" {
		line += "; " + text.Clean(queue.Problem)
	}
	return line
}
