// Package hosts keeps what has been heard from each machine.
package hosts

import (
	"cmp"
	"os"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/status"
	"cotenant/internal/job/link"
)

// A Host is one machine.
type Host struct {
	Name      string // empty for this machine
	View      machine.View
	Diagnosis diagnose.Diagnosis
	HeardAt   time.Time
	// Interval is the time between the samples of its traces.
	Interval time.Duration

	views     int               // ever observed
	gpus      map[string]*Trace // by label
	processes map[processKey]*Trace
}

type processKey struct {
	gpu string
	pid int
}

// Observe takes the next view. The traces of what has gone from it are dropped.
func (h *Host) Observe(view machine.View, now time.Time) {
	gpus := make(map[string]*Trace, len(h.gpus))
	processes := make(map[processKey]*Trace, len(h.processes))
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		label := gpu.Label()
		gpus[label] = record(h.gpus[label], GPUMetrics, gpu, GPUSamples)
		for j := range gpu.Processes {
			key := processKey{label, gpu.Processes[j].PID}
			processes[key] = record(h.processes[key], ProcessMetrics, &gpu.Processes[j], processSamples)
		}
	}
	h.View = view
	h.HeardAt = now
	h.views++
	h.gpus = gpus
	h.processes = processes
}

// Local is whether it is this machine.
func (h *Host) Local() bool { return h.Name == "" }

// Title is its name for the user.
func (h *Host) Title() string { return cmp.Or(h.Name, h.View.Hostname) }

// Hint makes the commands and the ids in a sentence mean those of this host. It is safe off the loop.
func (h *Host) Hint(sentence string) string { return link.Hint(h.Name, sentence) }

// Job spells the id of a job of the viewer's as commands take it. It is empty for any other.
func (h *Host) Job(id config.Maybe[int]) string { return status.Machine{Host: h.Name}.Job(id) }

var ownUID = os.Getuid()

// Owns reports whether the process is the viewer's. Another machine's user ids say nothing about that.
func (h *Host) Owns(p *machine.Process) bool {
	return p.JobID.Known || (h.Local() && p.UID.Known && p.UID.Value == ownUID)
}

// All are the hosts, this machine first.
type All []*Host

// Version changes whenever a view comes.
func (all All) Version() (version int) {
	for _, h := range all {
		version += h.views
	}
	return version
}

// GPUs are those of all hosts.
func (all All) GPUs() (gpus []GPU) {
	for _, h := range all {
		for i := range h.View.GPUs {
			gpus = append(gpus, GPU{h, &h.View.GPUs[i]})
		}
	}
	return gpus
}

// A GPU is one of a host's.
type GPU struct {
	Host *Host
	*machine.GPU
}

// Place names the GPU among those of all hosts.
func (g GPU) Place() string {
	if g.Host.Local() {
		return g.Label()
	}
	return g.Host.Name + "/" + g.Label()
}

// Trace has its latest samples.
func (g GPU) Trace() *Trace { return g.Host.gpus[g.Label()] }

// ProcessTrace has the latest samples of a process on it.
func (g GPU) ProcessTrace(pid int) *Trace { return g.Host.processes[processKey{g.Label(), pid}] }
