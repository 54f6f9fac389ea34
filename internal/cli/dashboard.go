package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/hostname"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/monitor"
	"cotenant/ui"
)

// opensDashboard makes the dashboard what the root command does on its own.
func opensDashboard(root *cobra.Command) {
	hosts := root.Flags().StringArray("host", nil, watchHostHelp)
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, host := range *hosts {
			if err := hostname.Check(host); err != nil {
				return usageErrorf("--host: %w", err)
			}
		}
		if !canShowDashboard() {
			return printStatus(cmd.Context(), *hosts...)
		}
		paths, settings, err := loadSettings()
		if err != nil {
			return err
		}
		here, err := job.Here()
		if err != nil {
			return err
		}
		source := monitor.OpenPromptly(settings.Monitor.Interval)
		defer source.Close()
		return dashboard{paths: paths, source: source, context: here, lab: newLab(paths, *hosts, settings.Remote.Hosts)}.run(cmd.Context())
	}
}

func canShowDashboard() bool {
	return isTerminal(os.Stdin) && isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb"
}

// A dashboard is what package ui is connected to.
type dashboard struct {
	paths  config.Paths
	source monitor.Source
	// past, oldest first, is what the charts and findings start from.
	past    []monitor.Snapshot
	context job.Context // of the jobs that are added
	label   string
	lab     *lab // nil without other machines
}

func (d dashboard) run(ctx context.Context) error {
	// It stays open for weeks and does little. Waking threads for other cores would cost it more than they save.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(40) // it makes little garbage, so a smaller heap costs next to no CPU
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	settings := &followedSettings{paths: d.paths}
	if err := settings.load(); err != nil {
		return err
	}
	queue := &dashboardQueue{
		Client:   api.NewClient(d.paths, api.StartAlways),
		watcher:  api.NewClient(d.paths, api.StartIfUsed),
		settings: settings,
		observer: admit.NewObserver(d.paths, settings.Current()),
	}
	options := ui.Options{
		Label:    d.label,
		Machines: []ui.Machine{d.thisMachine(ctx, queue.observe)},
		Queue:    queue,
		Settings: settings,
		Paths:    d.paths,
		Context:  d.context,
		Reopen:   queue.reopen,
		Booker:   queue,
	}
	if d.lab != nil {
		options.Machines = append(options.Machines, d.lab.machines(ctx, settings.Current().Monitor.Interval)...)
		options.Route = d.lab.route
	}
	return ui.Run(ctx, options)
}

func (d dashboard) thisMachine(ctx context.Context, observe func(monitor.Snapshot) machine.View) ui.Machine {
	var past []machine.View
	for _, snapshot := range d.past {
		past = append(past, observe(snapshot))
	}
	views := make(chan machine.View, 1)
	go func() {
		for snapshot := range d.source.Snapshots() {
			view := observe(snapshot)
			admit.LetGoOfClosed(d.source, view)
			select {
			case views <- view:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ui.Machine{Views: views, Past: past}
}

var errStoppedDaemon = errors.New("`cotenant daemon start` starts its stopped daemon")

// dashboardQueue starts the daemon for a change, but for a look only if there is a queue.
type dashboardQueue struct {
	*api.Client
	watcher  *api.Client
	settings *followedSettings

	mu       sync.Mutex
	observer *admit.Observer
}

func (q *dashboardQueue) List(ctx context.Context, query api.Query) (api.Listing, error) {
	listing, err := q.watcher.List(ctx, query)
	if errors.Is(err, api.ErrNoDaemon) && instance.Used(q.settings.paths) {
		// To the dashboard, no daemon means no jobs.
		err = errStoppedDaemon
	}
	return listing, err
}

func (q *dashboardQueue) Show(ctx context.Context, id int) (api.Job, error) {
	return q.watcher.Show(ctx, id)
}

func (q *dashboardQueue) Preview(spec job.Spec, context job.Context) api.Preview {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.observer.Preview(spec, context)
}

func (q *dashboardQueue) Bookings(ctx context.Context) ([]api.Booking, error) {
	return q.watcher.Bookings(ctx)
}

func (q *dashboardQueue) reopen(index int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.observer.Reopen(strconv.Itoa(index)); err != nil {
		return fmt.Errorf("GPU %d: %w", index, err)
	}
	return nil
}

func (q *dashboardQueue) observe(snapshot monitor.Snapshot) machine.View {
	settings := q.settings.Current()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.observer.Configure(settings)
	return q.observer.Observe(snapshot)
}

// followedSettings are those of the files, as they were a few seconds ago at most.
type followedSettings struct {
	paths config.Paths

	mu       sync.Mutex
	settings config.Settings
	loadedAt time.Time
}

func (s *followedSettings) load() error {
	settings, err := config.Load(s.paths)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loadedAt = time.Now()
	if err == nil {
		s.settings = settings
	}
	return err
}

func (s *followedSettings) Current() config.Settings {
	s.mu.Lock()
	old := time.Since(s.loadedAt) > 5*time.Second
	s.mu.Unlock()
	if old {
		_ = s.load() // the last good ones stay, as in the daemon, whose listing says what is wrong with the file
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settings
}

func (s *followedSettings) Save(name, value string) error {
	if err := config.Save(s.paths, name, value); err != nil {
		return err
	}
	return s.load()
}
