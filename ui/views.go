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
	logs := jobs.Logs{Window: window, Show: options.Queue.Show}
	gpus := &panel.Panel{Hosts: m.hosts, Now: window.Now, Clusters: func() []api.Cluster { return m.queue.Listing.Clusters }}
	gpuView := views.NewGPU(window, m.hosts, gpus, options.Reopen)
	gpus.Clicked = gpuView.Show
	processView := processes.NewView(window, m.hosts, gpus, logs.Open)
	return []view{
		{"Jobs", jobs.NewView(window, m.queue, logs, m.forms, gpus, processView.Preview())},
		{"Processes", processView},
		{"GPU", gpuView},
		{"Users", views.NewUsers(m.hosts, gpus, window.Now)},
		{"Why", views.NewWhy(m.hosts, m.queue, gpus)},
		{"History", views.NewHistory(window, options.Paths)},
		{"Report", views.NewReport(window, options.Paths, options.Queue.List)},
		{"Book", views.NewBookings(window, m.hosts, options.Booker)},
	}
}
