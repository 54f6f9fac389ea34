package ui

import (
	"cmp"
	"context"
	"os"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
)

// A host is what has been heard from one machine.
type host struct {
	name      string // empty for this machine
	view      machine.View
	diagnosis diagnose.Diagnosis
	heardAt   time.Time
	// interval is the time between the samples of its traces.
	interval  time.Duration
	gpus      map[string]*trace // by label
	processes map[processKey]*trace
}

type processKey struct {
	gpu string
	pid int
}

const viewsPerDiagnosis = 3

// watch diagnoses a machine's views, and passes them on to the update loop.
func watch(ctx context.Context, h *host, source Machine, options Options, send func(tea.Msg)) {
	window, interval := diagnose.NewWindow(), options.Settings.Current().Monitor.Interval
	if source.Name == "" && len(source.Past) == 0 {
		window = history.Window(options.Paths, time.Now())
	}
	var latest diagnose.Diagnosis
	passes := 0
	pass := func(views ...machine.View) {
		for _, view := range views {
			window.Add(view)
		}
		// Judging costs more than drawing, and what it finds builds up over many views.
		if passes++; passes%viewsPerDiagnosis == 1 {
			latest = window.Findings(options.Settings.Current())
		}
		diagnosis := latest
		send(outcome(func(m *model) tea.Cmd {
			h.interval, h.diagnosis = interval, diagnosis
			for _, view := range views {
				m.observe(h, view)
			}
			return nil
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

func (m *model) observe(h *host, view machine.View) {
	h.view, h.heardAt = view, m.now
	gpus, processes := make(map[string]*trace, len(h.gpus)), make(map[processKey]*trace, len(h.processes))
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		label := gpu.Label()
		gpus[label] = record(h.gpus[label], gpuMetrics, gpu, gpuSamples)
		for j := range gpu.Processes {
			key := processKey{label, gpu.Processes[j].PID}
			processes[key] = record(h.processes[key], processMetrics, &gpu.Processes[j], processSamples)
		}
	}
	h.gpus, h.processes = gpus, processes
	m.processes.stale = true
}

func (h *host) local() bool { return h.name == "" }

func (h *host) title() string { return cmp.Or(h.name, h.view.Hostname) }

var ownUID = os.Getuid()

// owns reports whether the process is the viewer's. Another machine's user ids say nothing about that.
func (h *host) owns(p *machine.Process) bool {
	return p.JobID.Known || (h.local() && p.UID.Known && p.UID.Value == ownUID)
}

// A device is a GPU of one of the hosts.
type device struct {
	host *host
	*machine.GPU
}

func (m *model) devices() (all []device) {
	for _, h := range m.hosts {
		for i := range h.view.GPUs {
			all = append(all, device{h, &h.view.GPUs[i]})
		}
	}
	return all
}

// place names the GPU among those of all hosts.
func (d device) place() string {
	if d.host.local() {
		return d.Label()
	}
	return d.host.name + "/" + d.Label()
}

func (d device) trace() *trace { return d.host.gpus[d.Label()] }
