// Package ui is the dashboard.
//
// One goroutine, Bubble Tea's, owns the model, and never waits for anything:
//
//	a Machine's views ──▶ watch ─────┐
//	keys, mouse, resizing ───────────┼──▶ Update ──▶ panes draw a canvas ──▶ screen sends what changed
//	queue, logs, files ──▶ outcome ──┘       │
//	        ▲                                │
//	        └─────── Poll, Commit ───────────┘
//
// Of its packages, each row builds on those below:
//
//	jobs, processes, views   the views and their pages
//	form, panel              what several views open or show
//	hosts, queue             what has been heard
//	widget                   lists, sheets, fields, dialogs and plots
//	pane                     what a pane is, and what it may ask for
//	theme, spell             how things look and read
//	canvas, screen           cells, and the terminal
package ui

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/form"
	"cotenant/ui/internal/screen"
	"cotenant/ui/internal/views"
)

// Options connect the dashboard to the world. Their methods may be slow, and are called from several goroutines.
type Options struct {
	// Label stays in the header, to mark a dashboard that shows something unusual.
	Label string
	// Machines begin with this one.
	Machines []Machine
	Queue    Queue
	Settings Settings
	// Paths lead to the history.
	Paths config.Paths
	// Context is where added jobs run.
	Context job.Context
	// Reopen opens a closed GPU of this machine to jobs again.
	Reopen func(index int) error
	// Booker may be nil, and bookings are then only shown.
	Booker views.Booker
	// Route takes a job to one of the Machines, or to "auto", and queues nothing. Without it, jobs are added only here.
	Route form.Router
}

// A Machine is a workstation to show.
type Machine struct {
	// Name is empty for this machine.
	Name  string
	Views <-chan machine.View
	// Past, oldest first, is what the charts and findings start from.
	Past []machine.View
	// Queue is nil for this machine, and for one that is only watched.
	Queue RemoteQueue
	// Duplicate, which may be nil, is closed if the machine turns out to be one of the others. It is then left out.
	Duplicate <-chan struct{}
}

// A Queue is the user's own. List answers api.ErrNoDaemon when there is none.
type Queue interface {
	List(context.Context, api.Query) (api.Listing, error)
	Show(ctx context.Context, id int) (api.Job, error)
	Source(ctx context.Context, id int) (api.Source, error)
	Preview(job.Spec, job.Context) api.Preview

	Submit(context.Context, job.Submission) (api.Receipt, error)
	Change(context.Context, api.Change) (api.Changed, error)
	SetPaused(ctx context.Context, paused bool) error
}

// Settings are those in force, which the dashboard can change.
type Settings interface {
	Current() config.Settings
	Save(name, value string) error
}

// Run shows the dashboard on the terminal until the user leaves or the terminal closes.
// Changes that were asked for are completed first.
func Run(ctx context.Context, options Options) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	terminal, err := screen.Open(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	defer terminal.Close()

	m := newModel(ctx, options, terminal)
	program := tea.NewProgram(m, tea.WithContext(ctx), tea.WithoutRenderer(), tea.WithoutSignalHandler(), tea.WithoutCatchPanics())
	for i, source := range options.Machines {
		go watch(ctx, source, options, m.hosts[i], m.window, program.Send)
		go m.leaveOutIfDuplicate(ctx, source, program.Send)
	}
	go reportResizing(ctx, terminal, program.Send)
	_, err = program.Run()
	if ctx.Err() != nil || errors.Is(err, syscall.EIO) {
		err = nil
	}
	terminal.Close()
	stop() // so that Ctrl-C can end the wait
	return errors.Join(err, m.window.FinishCommits())
}

func reportResizing(ctx context.Context, terminal *screen.Screen, send func(tea.Msg)) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		width, height := terminal.Size()
		send(tea.WindowSizeMsg{Width: width, Height: height})
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}
