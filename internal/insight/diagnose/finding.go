// Package diagnose says in plain words what slows the GPUs down. It does no I/O and reads no clock.
package diagnose

import (
	"cmp"
	"slices"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

// Kind is what is wrong.
type Kind string

// The kinds of finding.
const (
	DeviceFault       Kind = "device-fault"
	WrongGPU          Kind = "wrong-gpu"
	MemoryPressure    Kind = "memory-pressure"
	Throttled         Kind = "throttled"
	IdleHolder        Kind = "idle-holder"
	TimeSliced        Kind = "time-sliced"
	InputStarved      Kind = "input-starved"
	HostPressure      Kind = "host-pressure"
	Imbalanced        Kind = "imbalanced"
	UnexplainedMemory Kind = "unexplained-memory"
	BandwidthBound    Kind = "bandwidth-bound"
	LowOccupancy      Kind = "low-occupancy"
)

// worstFirst orders findings of the same severity.
var worstFirst = []Kind{
	DeviceFault, WrongGPU, MemoryPressure, Throttled, IdleHolder, TimeSliced,
	InputStarved, HostPressure, Imbalanced, UnexplainedMemory, BandwidthBound, LowOccupancy,
}

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // work is failing, or is about to
	Warning  Severity = "warning"  // work is slowed or kept waiting
	Hint     Severity = "hint"     // worth a look
)

// rank is higher for what is worse, and 0 for no severity.
func (s Severity) rank() int { return slices.Index([]Severity{Hint, Warning, Critical}, s) + 1 }

// longestShort is what fits beside a GPU.
const longestShort = 29

// A Place is the GPU that something concerns. It is all unknown for the machine as a whole.
type Place struct {
	GPU   config.Maybe[int] `json:"gpu"`
	Label monitor.Text      `json:"gpu_label"` // "2", or "2:0" for a MIG slice
	UUID  monitor.Text      `json:"gpu_uuid"`
}

func placeOf(gpu *machine.GPU) Place {
	return Place{config.Known(gpu.Index), monitor.Text(gpu.Label()), monitor.Text(gpu.UUID)}
}

// Where is "GPU 2", or "Machine".
func (p Place) Where() string {
	if p.Label == "" {
		return "Machine"
	}
	return "GPU " + string(p.Label)
}

// A Finding is one thing that is wrong. Its text is safe to print.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Place
	// PIDs are the culprits. JobIDs are their jobs, and Blocks the jobs that they keep waiting, in the viewer's own queue.
	PIDs   []int `json:"pids"`
	JobIDs []int `json:"job_ids"`
	Blocks []int `json:"blocked_job_ids"`
	// Short fits beside a GPU, in under 30 characters. Summary gives the evidence and the culprit, and Advice the remedy.
	Short   string `json:"short"`
	Summary string `json:"summary"`
	Advice  string `json:"advice"`
	// Reminders are for the owners of processes that have surely been idle, and keep jobs waiting.
	Reminders []machine.Reminder `json:"-"`
}

// Reworded passes its sentences through a function.
func (f Finding) Reworded(reword func(string) string) Finding {
	f.Summary = reword(f.Summary)
	f.Advice = reword(f.Advice)
	return f
}

// A Subject is what stays the same while a finding's figures, culprits and severity change.
type Subject struct {
	Kind  Kind   `json:"kind"`
	Label string `json:"gpu_label"`
	// Short tells the machine's own findings apart, whose short forms have no figures.
	Short string `json:"short"`
}

// Subject is equal for two findings when one is the other at another time.
func (f Finding) Subject() Subject {
	if f.Label == "" {
		return Subject{Kind: f.Kind, Short: f.Short}
	}
	return Subject{Kind: f.Kind, Label: string(f.Label)}
}

// A Remark is no fault: a reading that a finding would need is missing, or a busy card runs at its power cap.
type Remark struct {
	Kind Kind `json:"kind,omitzero"`
	Place
	Text string `json:"text"`
}

// A Diagnosis has the findings, worst first, and the remarks.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
	Remarks  []Remark  `json:"remarks"`
}

// Reworded gives a copy whose sentences have passed through a function.
func (d Diagnosis) Reworded(reword func(string) string) Diagnosis {
	d.Findings = slices.Clone(d.Findings)
	for i, f := range d.Findings {
		d.Findings[i] = f.Reworded(reword)
	}
	d.Remarks = slices.Clone(d.Remarks)
	for i, r := range d.Remarks {
		d.Remarks[i].Text = reword(r.Text)
	}
	return d
}

// Compare orders findings worst first.
func Compare(a, b Finding) int {
	return cmp.Or(
		cmp.Compare(b.Severity.rank(), a.Severity.rank()),
		cmp.Compare(slices.Index(worstFirst, a.Kind), slices.Index(worstFirst, b.Kind)),
		cmp.Compare(a.GPU.Or(-1), b.GPU.Or(-1)),
	)
}

// Worst returns the worst finding on the GPU with this label.
func (d Diagnosis) Worst(label string) (Finding, bool) {
	for _, f := range d.Findings {
		if string(f.Label) == label {
			return f, true
		}
	}
	return Finding{}, false
}

// add fills in the finding's lists from its culprits.
func (d *Diagnosis) add(f Finding, culprits ...*tenant) {
	f.PIDs = []int{}
	f.JobIDs = []int{}
	f.Blocks = append([]int{}, f.Blocks...)
	for _, t := range culprits {
		if t.PID != 0 && !slices.Contains(f.PIDs, t.PID) {
			f.PIDs = append(f.PIDs, t.PID)
		}
		if id, ok := t.JobID.Get(); ok && !slices.Contains(f.JobIDs, id) {
			f.JobIDs = append(f.JobIDs, id)
		}
	}
	d.Findings = append(d.Findings, f)
}

func (d *Diagnosis) remark(kind Kind, g *device, text string) {
	d.Remarks = append(d.Remarks, Remark{kind, g.place, text})
}
