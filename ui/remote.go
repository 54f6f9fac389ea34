package ui

import (
	"context"

	"cotenant/internal/insight/report"
	"cotenant/internal/job/joblog"
	"cotenant/ui/internal/form"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/views"
)

// A RemoteQueue is the user's own on another machine.
type RemoteQueue interface {
	Queue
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
