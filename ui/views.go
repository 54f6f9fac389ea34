package ui

import (
	"cotenant/internal/job/api"
	"cotenant/ui/internal/jobs"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/processes"
	"cotenant/ui/internal/views"
)

// A view is a pane with a title in the header, and a digit.
type view struct {
	title string
	pane.Pane
}

// makeViews hands each view what it needs. A new one is a file in package views, and a line here.
func (m *model) makeViews(options Options) []view {
	window := m.window
	logs := jobs.Logs{Window: window}
	gpus := &panel.Panel{Hosts: m.hosts, Now: window.Now, Clusters: func() []api.Cluster { return m.queues.Here().Listing.Clusters }}
	gpuView := views.NewGPU(window, m.hosts, gpus, options.Reopen)
	gpus.Clicked = gpuView.Show
	openLog := func(host string, j api.Job) {
		if q := m.queues.On(host); q != nil {
			logs.Open(q, j)
		}
	}
	processView := processes.NewView(window, m.hosts, gpus, openLog)
	return []view{
		{"Jobs", jobs.NewView(window, m.queues, logs, m.forms, gpus, processView.Preview())},
		{"Processes", processView},
		{"GPU", gpuView},
		{"Users", views.NewUsers(m.hosts, gpus, window.Now)},
		{"Why", views.NewWhy(m.hosts, m.queues, gpus)},
		{"History", views.NewHistory(window, options.Paths)},
		{"Report", views.NewReport(window, reportersOf(options))},
		{"Book", views.NewBookings(window, m.hosts, bookersOf(options))},
	}
}
