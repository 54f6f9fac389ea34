package why

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/link"
)

// Prose is hard to read in longer lines, however wide the terminal.
const widestProse = 110

// Lines lays the answer out as plain text for a width, or with no line cut when that is 0.
func (a Answer) Lines(width int) []string {
	p := page{width: width}
	if a.Job != nil {
		p.prose("", "  ", a.Job.sentence(a.host))
		for _, line := range a.Job.LastLines {
			p.prose("  | ", "  |   ", line)
		}
		if a.Standing != "" {
			p.prose("", "  ", "It is "+a.Standing+".")
		}
		for _, setback := range a.Job.Setbacks {
			p.prose("", "  ", setback)
		}
	}
	if len(a.Findings) == 0 && a.AllClear != "" {
		p.prose("", "", a.AllClear)
	} else if a.Heading != "" {
		p.prose("", "", a.Heading)
	}
	for _, f := range a.Findings {
		p.paragraph()
		p.prose("", "  ", f.title())
		p.prose("  ", "  ", f.Summary)
		p.prose("  -> ", "     ", f.Advice)
	}
	if len(a.GPUs) > 0 && (a.ListsTenants || len(a.Findings) == 0) {
		p.paragraph()
		p.table(tenantRows(a.host, a.GPUs))
	}
	if len(a.Remarks) > 0 {
		p.paragraph()
	}
	for _, r := range a.Remarks {
		p.prose("Note: ", "      ", r.Text)
	}
	return p.lines
}

type page struct {
	width int
	lines []string
}

func (p *page) paragraph() {
	if len(p.lines) > 0 {
		p.lines = append(p.lines, "")
	}
}

func (p *page) prose(first, rest, s string) {
	p.lines = append(p.lines, text.Wrap(text.Clean(s), first, rest, min(p.width, widestProse))...)
}

func (p *page) table(rows [][]string) {
	var table strings.Builder
	_ = text.Table(&table, rows, p.width) // a Builder never fails
	for line := range strings.Lines(table.String()) {
		p.lines = append(p.lines, strings.TrimSuffix(line, "\n"))
	}
}

func (j Job) sentence(host string) string {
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
	return fmt.Sprintf("Job %s (%s) %s.", link.RefOf(host, j.ID), j.Name, state)
}

func (f Finding) title() string {
	detail := string(f.Severity)
	if f.Lasted.Known {
		detail += ", for " + text.Duration(time.Duration(f.Lasted.Value*float64(time.Second)))
	}
	return fmt.Sprintf("%s: %s (%s)", f.Where(), f.Kind, detail)
}

func tenantRows(host string, gpus []GPU) [][]string {
	ref := func(id int) string { return link.RefOf(host, id) }
	rows := [][]string{{"GPU", "UTIL", "PID", "JOB", "USER", "MEMORY", "NAME"}}
	for _, gpu := range gpus {
		label := gpu.Label
		util := orDash(gpu.Util, func(percent float64) string { return fmt.Sprintf("%.0f%%", percent) })
		if len(gpu.Processes) == 0 {
			rows = append(rows, []string{label, util, "", "", "", "", "(nobody)"})
		}
		for _, p := range gpu.Processes {
			rows = append(rows, []string{
				label, util, orDash(p.PID, strconv.Itoa), orDash(p.JobID, ref),
				string(p.User), orDash(p.Memory, config.Bytes.String), string(p.Name),
			})
			// Only a GPU's first row has these.
			label = ""
			util = ""
		}
	}
	return rows
}

func orDash[T any](value config.Maybe[T], spell func(T) string) string {
	return cmp.Or(text.IfKnown(value, spell), "-")
}
