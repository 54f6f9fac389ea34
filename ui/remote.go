package ui

import (
	"context"
	"slices"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/insight/report"
	"cotenant/internal/job/joblog"
	"cotenant/ui/internal/form"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/views"
)

// A RemoteQueue is the user's own on another machine.
type RemoteQueue interface {
	Queue
	views.Booker
	// Tail gives the last lines of a log there.
	Tail(ctx context.Context, path string, lines int) ([]string, error)
	Report(context.Context, report.Request) (report.Page, error)
}

// A Route says where a job that was typed into the form is to go.
type Route = form.Route

// A localQueue has its logs on this machine's disk.
type localQueue struct{ Queue }

func (localQueue) Tail(_ context.Context, path string, lines int) ([]string, error) {
	return joblog.Tail(path, lines)
}

func queuesOf(window *pane.Window, options Options) queue.All {
	all := queue.All{queue.New(window, "", localQueue{options.Queue})}
	for _, machine := range options.Machines {
		if machine.Queue != nil {
			all = append(all, queue.New(window, machine.Name, machine.Queue))
		}
	}
	return all
}

func reportersOf(options Options) []views.Reporter {
	reporters := []views.Reporter{views.ReporterHere(options.Paths, options.Queue.List)}
	for _, machine := range options.Machines {
		if machine.Queue != nil {
			reporters = append(reporters, views.Reporter{Host: machine.Name, Gather: machine.Queue.Report})
		}
	}
	return reporters
}

func bookersOf(options Options) map[string]views.Booker {
	bookers := map[string]views.Booker{"": options.Booker}
	for _, machine := range options.Machines {
		if machine.Queue != nil {
			bookers[machine.Name] = machine.Queue
		}
	}
	return bookers
}

func (m *model) leaveOutIfDuplicate(ctx context.Context, source Machine, send func(tea.Msg)) {
	select {
	case <-source.Duplicate:
		send(pane.Outcome(func() { m.leaveOut(source.Name) }))
	case <-ctx.Done():
	}
}

// leaveOut makes the views anew, without a machine. What is open over them stays, and keeps the lists that it was given.
func (m *model) leaveOut(name string) {
	m.options.Machines = slices.DeleteFunc(slices.Clone(m.options.Machines), func(machine Machine) bool { return machine.Name == name })
	m.hosts = slices.DeleteFunc(slices.Clone(m.hosts), func(h *hosts.Host) bool { return h.Name == name })
	m.queues = slices.DeleteFunc(slices.Clone(m.queues), func(q *queue.Queue) bool { return q.Host == name })
	m.forms.Queues = m.queues
	shown := slices.IndexFunc(m.views, func(v view) bool { return v.Pane == m.window.View() })
	m.views = m.makeViews(m.options)
	m.window.Replace(m.views[max(shown, 0)].Pane)
}
