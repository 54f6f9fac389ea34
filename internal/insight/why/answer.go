package why

import (
	"time"

	"cotenant/config"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/monitor"
)

// An Answer has all that Lines needs, so it can be laid out on another machine.
type Answer struct {
	Facts

	// Heading comes before the findings, and AllClear stands in for both when there are none.
	Heading  string `json:"heading"`
	AllClear string `json:"all_clear"`
	// Standing is a queued job's place and outlook.
	Standing string `json:"standing"`
	// ListsTenants lists who was on the GPUs even beside findings.
	ListsTenants bool `json:"lists_tenants"`

	host string // empty for this machine
}

// Facts are what `why --json` prints.
type Facts struct {
	At       time.Time         `json:"at"`
	Job      *Job              `json:"job"`
	Findings []Finding         `json:"findings"`
	Remarks  []diagnose.Remark `json:"remarks"`
	GPUs     []GPU             `json:"gpus"`
}

// A Job is the one that was asked about.
type Job struct {
	ID     int       `json:"id"`
	Name   string    `json:"name"`
	State  job.State `json:"state"`
	Reason string    `json:"reason"`
	// LastLines are those of a failed job's log that tell most.
	LastLines []string `json:"last_lines"`
	// Setbacks has a sentence for each attempt that was followed by another, and for each of the job's notes.
	Setbacks      []string                `json:"setbacks"`
	ExpectedStart config.Maybe[time.Time] `json:"expected_start_at"`
}

// A Finding of the past also says how long it was shown.
type Finding struct {
	diagnose.Finding
	Lasted config.Maybe[float64] `json:"lasted_seconds"`
}

// A GPU says who was on it.
type GPU struct {
	Label     string                `json:"label"`
	Util      config.Maybe[float64] `json:"util_percent"`
	Processes []Process             `json:"processes"`
}

// A Process is on a GPU. It has no PID when it stands for a claim without one.
type Process struct {
	PID    config.Maybe[int]          `json:"pid"`
	User   monitor.Text               `json:"user"`
	Name   monitor.Text               `json:"name"`
	JobID  config.Maybe[int]          `json:"job_id"`
	Memory config.Maybe[config.Bytes] `json:"memory_bytes"`
}

func newAnswer(at time.Time) Answer {
	return Answer{Facts: Facts{At: at, Findings: []Finding{}, Remarks: []diagnose.Remark{}, GPUs: []GPU{}}}
}

// TakeFrom makes a host's answer fit to show here.
func (a *Answer) TakeFrom(host *link.Host) {
	a.host = host.Name
	if a.Job != nil {
		a.Job.Reason = host.Hint(a.Job.Reason)
		for i, setback := range a.Job.Setbacks {
			a.Job.Setbacks[i] = host.Hint(setback)
		}
	}
	for i, f := range a.Findings {
		a.Findings[i].Finding = f.Reworded(host.Hint)
	}
	for i, r := range a.Remarks {
		a.Remarks[i].Text = host.Hint(r.Text)
	}
}

func (a *Answer) remark(said string) { a.Remarks = append(a.Remarks, diagnose.Remark{Text: said}) }

func (a *Answer) addPast(f history.Finding) {
	a.Findings = append(a.Findings, Finding{f.Finding, config.Known(f.Lasted.Seconds())})
}

func (a *Answer) addGPU(recorded history.GPU) {
	util, measured := recorded.Means[history.Util]
	gpu := GPU{Label: recorded.Label, Util: config.Maybe[float64]{Value: util, Known: measured}, Processes: []Process{}}
	for _, t := range recorded.Tenants {
		gpu.Processes = append(gpu.Processes, Process{
			PID:    api.UnlessZero(t.PID),
			User:   monitor.Text(t.User),
			Name:   monitor.Text(t.Name),
			JobID:  api.UnlessZero(t.JobID),
			Memory: api.UnlessZero(t.Memory),
		})
	}
	a.GPUs = append(a.GPUs, gpu)
}
