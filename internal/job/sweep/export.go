package sweep

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/metric"
)

// An Outcome is one job's parameters, and how its last attempt went.
type Outcome struct {
	ID         int                        `json:"id"`
	Name       string                     `json:"name"`
	Params     map[string]string          `json:"params"`
	Metrics    metric.Summaries           `json:"metrics"`
	State      job.State                  `json:"state"`
	ExitCode   config.Maybe[int]          `json:"exit_code"`
	Attempts   int                        `json:"attempts"`
	GPUs       []int                      `json:"gpus"`
	StartedAt  config.Maybe[time.Time]    `json:"started_at"`
	EndedAt    config.Maybe[time.Time]    `json:"ended_at"`
	Duration   config.Maybe[float64]      `json:"duration_s"`
	PeakMemory config.Maybe[config.Bytes] `json:"peak_memory_bytes"`
	Energy     config.Maybe[float64]      `json:"energy_joules"`
	Reason     string                     `json:"reason"`
	LastLine   string                     `json:"last_line"`

	paramOrder []string
}

// OutcomeOf takes a job in detail.
func OutcomeOf(j api.Job) Outcome {
	o := Outcome{
		ID: j.ID, Name: j.Name, Params: map[string]string{}, State: j.State, ExitCode: j.ExitCode, Attempts: j.Attempts,
		GPUs: append([]int{}, j.GPUs...), StartedAt: j.StartedAt, EndedAt: j.EndedAt,
		Metrics: j.Metrics, PeakMemory: j.PeakMemory, Energy: j.Energy, Reason: j.Reason, LastLine: j.LastLine,
	}
	for _, param := range j.Params {
		o.Params[param.Name] = param.Value
		o.paramOrder = append(o.paramOrder, param.Name)
	}
	if j.StartedAt.Known && j.EndedAt.Known {
		o.Duration = config.Known(j.EndedAt.Value.Sub(j.StartedAt.Value).Round(time.Millisecond).Seconds())
	}
	return o
}

// WriteCSV gives each parameter a column after the id, and each metric three at the end. An unknown value is an empty cell.
func WriteCSV(w io.Writer, outcomes []Outcome, toTerminal bool) error {
	columns := []string{
		"name", "state", "exit_code", "attempts", "gpus", "started_at", "ended_at", "duration_s",
		"peak_memory_bytes", "energy_joules", "reason", "last_line",
	}
	var params, metrics []string
	for _, o := range outcomes {
		for _, name := range o.paramOrder {
			params = appendNew(params, name)
		}
		for _, m := range o.Metrics {
			metrics = appendNew(metrics, m.Name)
		}
	}
	header := []string{"id"}
	addTitle := func(prefix, name string) {
		key := tabular.Key(name)
		if key == "id" || slices.Contains(columns, key) {
			name = prefix + name
		}
		for slices.Contains(header, name) {
			name = prefix + name
		}
		header = append(header, tabular.AsText(name))
	}
	for _, name := range params {
		addTitle("param_", name)
	}
	header = append(header, columns...)
	for _, name := range metrics {
		for _, suffix := range []string{"", "_min", "_max"} {
			addTitle("metric_", name+suffix)
		}
	}
	out := csv.NewWriter(w)
	_ = out.Write(header) // Error reports it
	for _, o := range outcomes {
		row := []string{strconv.Itoa(o.ID)}
		for _, name := range params {
			row = append(row, o.Params[name])
		}
		row = append(row, o.Name, string(o.State), wholeCell(o.ExitCode), strconv.Itoa(o.Attempts), strings.Trim(fmt.Sprint(o.GPUs), "[]"),
			timeCell(o.StartedAt), timeCell(o.EndedAt), decimalCell(o.Duration), wholeCell(o.PeakMemory), decimalCell(o.Energy), o.Reason, o.LastLine)
		for _, name := range metrics {
			m := o.Metrics.Get(name)
			row = append(row, cmp.Or(exactCell(m.Last), m.NotFinite), exactCell(m.Min), exactCell(m.Max))
		}
		for i, cell := range row {
			if toTerminal {
				cell = text.Clean(cell)
			}
			row[i] = tabular.AsText(cell)
		}
		_ = out.Write(row)
	}
	out.Flush()
	return out.Error()
}

func wholeCell[T ~int | ~int64](value config.Maybe[T]) string {
	if !value.Known {
		return ""
	}
	return strconv.FormatInt(int64(value.Value), 10)
}

func decimalCell(value config.Maybe[float64]) string {
	if !value.Known {
		return ""
	}
	return strconv.FormatFloat(value.Value, 'f', 3, 64)
}

func exactCell(value config.Maybe[float64]) string {
	return text.IfKnown(value, func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) })
}

func timeCell(value config.Maybe[time.Time]) string {
	if !value.Known {
		return ""
	}
	return value.Value.Format(time.RFC3339)
}
