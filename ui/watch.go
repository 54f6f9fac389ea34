package ui

import (
	"context"
	"slices"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
)

// Diagnosing costs more than drawing, and what it finds builds up over many views.
const viewsPerDiagnosis = 3

// watch diagnoses a machine's views off the loop, and passes them on to its host there.
func watch(ctx context.Context, source Machine, options Options, h *hosts.Host, window *pane.Window, send func(tea.Msg)) {
	interval := options.Settings.Current().Monitor.Interval
	recent := diagnose.NewWindow()
	if source.Name == "" && len(source.Past) == 0 {
		recent = history.Window(options.Paths, time.Now())
	}
	var latest diagnose.Diagnosis
	var reminded []machine.Reminder
	passes := 0
	pass := func(views ...machine.View) {
		for _, view := range views {
			recent.Add(view)
		}
		if passes%viewsPerDiagnosis == 0 {
			latest = recent.Findings(options.Settings.Current()).Reworded(h.Hint)
		}
		passes++
		diagnosis := latest
		reminders := views[len(views)-1].Reminders
		isNews := len(reminders) > 0 && !slices.Equal(reminders, reminded)
		reminded = reminders
		send(pane.Outcome(func() {
			if isNews {
				window.Warn(reminders[0].String())
			}
			h.Interval = interval
			h.Diagnosis = diagnosis
			for _, view := range views {
				h.Observe(view, time.Now())
			}
		}))
	}
	if len(source.Past) > 0 {
		pass(source.Past...)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case view, open := <-source.Views:
			if !open {
				return
			}
			pass(view)
		}
	}
}
