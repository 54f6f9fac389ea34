package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job"
	"cotenant/monitor"
)

// Prose is hard to read in longer lines, however wide the terminal.
const widestProse = 110

// An answer is what `why --json` prints.
type answer struct {
	At       time.Time         `json:"at"`
	Job      *askedJob         `json:"job"`
	Findings []timedFinding    `json:"findings"`
	Remarks  []diagnose.Remark `json:"remarks"`
	GPUs     []answerGPU       `json:"gpus"`

	// heading comes before the findings, and allClear stands in for both when there are none.
	heading, allClear string
	// showWho lists the GPUs' tenants even beside findings.
	showWho bool
}

type askedJob struct {
	ID     int       `json:"id"`
	Name   string    `json:"name"`
	State  job.State `json:"state"`
	Reason string    `json:"reason"`
	// LastLines are those of a failed job's log that tell most.
	LastLines []string `json:"last_lines"`
}

type timedFinding struct {
	diagnose.Finding
	Lasted config.Maybe[float64] `json:"lasted_seconds"` // known for the past
}

type answerGPU struct {
	Label     string                `json:"label"`
	Util      config.Maybe[float64] `json:"util_percent"`
	Processes []answerProcess       `json:"processes"`
}

type answerProcess struct {
	PID    config.Maybe[int]          `json:"pid"` // unknown for a claim without a process
	User   monitor.Text               `json:"user"`
	Name   monitor.Text               `json:"name"`
	JobID  config.Maybe[int]          `json:"job_id"`
	Memory config.Maybe[config.Bytes] `json:"memory_bytes"`
}

func newAnswer(at time.Time) answer {
	return answer{At: at, Findings: []timedFinding{}, Remarks: []diagnose.Remark{}, GPUs: []answerGPU{}}
}

func (a *answer) remark(said string) { a.Remarks = append(a.Remarks, diagnose.Remark{Text: said}) }

func gpuThen(gpu history.GPU) answerGPU {
	then := answerGPU{Label: gpu.Label, Processes: []answerProcess{}}
	then.Util.Value, then.Util.Known = gpu.Means[history.Util]
	for _, t := range gpu.Tenants {
		then.Processes = append(then.Processes, answerProcess{
			unlessZero(t.PID), monitor.Text(t.User), monitor.Text(t.Name), unlessZero(t.JobID), unlessZero(t.Memory),
		})
	}
	return then
}

func unlessZero[T int | config.Bytes](value T) config.Maybe[T] {
	return config.Maybe[T]{Value: value, Known: value != 0}
}

// lines has an empty line between paragraphs.
func (a answer) lines(width int) (lines []string) {
	prose := func(first, rest, s string) {
		lines = append(lines, text.Wrap(text.Clean(s), first, rest, min(width, widestProse))...)
	}
	paragraph := func() {
		if len(lines) > 0 {
			lines = append(lines, "")
		}
	}
	if a.Job != nil {
		prose("", "  ", a.Job.String())
		for _, line := range a.Job.LastLines {
			prose("  | ", "  |   ", line)
		}
	}
	if len(a.Findings) == 0 && a.allClear != "" {
		prose("", "", a.allClear)
	} else if a.heading != "" {
		prose("", "", a.heading)
	}
	for _, f := range a.Findings {
		paragraph()
		prose("", "  ", f.title())
		prose("  ", "  ", f.Summary)
		prose("  -> ", "     ", f.Advice)
	}
	if len(a.GPUs) > 0 && (a.showWho || len(a.Findings) == 0) {
		paragraph()
		var table strings.Builder
		_ = text.Table(&table, a.who(), width) // a Builder never fails
		lines = append(lines, strings.Split(strings.TrimSuffix(table.String(), "\n"), "\n")...)
	}
	if len(a.Remarks) > 0 {
		paragraph()
	}
	for _, r := range a.Remarks {
		prose("Note: ", "      ", r.Text)
	}
	return lines
}

func (j askedJob) String() string {
	state := string(j.State)
	switch {
	case !j.State.Ended():
		state = "is " + state
	case j.State == job.Cancelled || j.State == job.Skipped:
		state = "was " + state
	}
	if j.Reason != "" && j.Reason != state {
		state += ": " + strings.TrimSuffix(j.Reason, ".")
	}
	return fmt.Sprintf("Job %d (%s) %s.", j.ID, j.Name, state)
}

func (f timedFinding) title() string {
	place := "Machine"
	if f.Label != "" {
		place = "GPU " + string(f.Label)
	}
	detail := string(f.Severity)
	if lasted, ok := f.Lasted.Get(); ok {
		detail += ", for " + text.Duration(time.Duration(lasted*float64(time.Second)))
	}
	return fmt.Sprintf("%s: %s (%s)", place, f.Kind, detail)
}

func (a answer) who() [][]string {
	number := func(n config.Maybe[int]) string {
		if !n.Known {
			return "-"
		}
		return strconv.Itoa(n.Value)
	}
	rows := [][]string{{"GPU", "UTIL", "PID", "JOB", "USER", "MEMORY", "NAME"}}
	for _, gpu := range a.GPUs {
		lead := []string{gpu.Label, "-"}
		if gpu.Util.Known {
			lead[1] = fmt.Sprintf("%.0f%%", gpu.Util.Value)
		}
		if len(gpu.Processes) == 0 {
			rows = append(rows, append(lead, "", "", "", "", "(nobody)"))
		}
		for _, p := range gpu.Processes {
			memory := "-"
			if p.Memory.Known {
				memory = p.Memory.Value.String()
			}
			rows = append(rows, append(lead, number(p.PID), number(p.JobID), string(p.User), memory, string(p.Name)))
			lead = []string{"", ""}
		}
	}
	return rows
}

func printLines(lines []string) error {
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}
