package report

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/insight/history"
)

const (
	widthWithoutTerminal = 100
	fewestColumns        = 10
	// The margin has the indent, a GPU's label, and "jobs" or "util".
	marginBesideLabel = len(indent) + len(" util ")
)

// An axis divides a span of time into columns.
type axis struct {
	from, to time.Time
	columns  int
}

func (a axis) column(t time.Time) int {
	return min(max(int(float64(a.columns)*float64(t.Sub(a.from))/float64(a.to.Sub(a.from))), 0), a.columns-1)
}

func (r Report) timeline(p *page, ascii bool) {
	a, labelWidth := r.axis(), 0
	for _, gpu := range r.GPUs {
		labelWidth = max(labelWidth, len(gpu.Label))
	}
	a.columns = cmp.Or(p.width, widthWithoutTerminal) - labelWidth - marginBesideLabel
	if len(r.GPUs) == 0 || !a.from.Before(a.to) || a.columns < fewestColumns {
		return
	}
	levels := []rune("▁▂▃▄▅▆▇█")
	if ascii {
		levels = []rune("_.:-=+*#")
	}
	p.heading(fmt.Sprintf("Timeline (util from %c to %c; a job's id where it starts, x where one failed)", levels[0], levels[len(levels)-1]))
	for _, gpu := range r.GPUs {
		label := gpu.Label
		draw := func(what, cells string) {
			if strings.TrimSpace(cells) != "" {
				p.line(fmt.Sprintf("%s%-*s %s %s", indent, labelWidth, label, what, cells))
				label = ""
			}
		}
		draw("util", a.chart(r.records, gpu.Label, levels))
		draw("jobs", a.runs(gpu.Timeline))
	}
	p.line(strings.Repeat(" ", labelWidth+marginBesideLabel) + a.ticks(r.Until))
}

// axis leaves out the time before and after all that is known, which would squeeze the rest.
func (r Report) axis() axis {
	a := axis{from: r.Until, to: r.Since}
	cover := func(from, to time.Time) {
		a.from = slices.MinFunc([]time.Time{a.from, from}, time.Time.Compare)
		a.to = slices.MaxFunc([]time.Time{a.to, to}, time.Time.Compare)
	}
	if n := len(r.records); n > 0 {
		cover(r.records[0].From, r.records[n-1].To)
	}
	for _, gpu := range r.GPUs {
		for _, run := range gpu.Timeline {
			cover(run.StartedAt, run.EndedAt.Or(r.Until))
		}
	}
	if a.from.Before(r.Since) {
		a.from = r.Since
	}
	return a
}

func (a axis) chart(records []history.Record, label string, levels []rune) string {
	var cells strings.Builder
	for _, util := range history.Series(records, label, history.Util, a.from, a.to, a.columns) {
		cell := ' '
		if util.Known {
			cell = levels[int(math.Round(min(max(util.Value, 0), 100)/100*float64(len(levels)-1)))]
		}
		cells.WriteRune(cell)
	}
	return cells.String()
}

// runs draws a line while any job ran. An id is written only where it is plain which job it belongs to.
func (a axis) runs(runs []Run) string {
	cells := bytes.Repeat([]byte{' '}, a.columns)
	for _, run := range runs {
		first, last := a.column(run.StartedAt), a.column(run.EndedAt.Or(a.to))
		copy(cells[first:], bytes.Repeat([]byte{'-'}, last-first+1))
	}
	for _, run := range runs {
		if run.Failed {
			cells[a.column(run.EndedAt.Or(a.to))] = 'x'
		}
	}
	free := 0
	for _, run := range runs {
		id, first := strconv.Itoa(run.JobID), a.column(run.StartedAt)
		// The job before may have failed in the column in which this one starts.
		if cells[first] == 'x' {
			first++
		}
		end := first + len(id)
		if first >= free && end <= a.column(run.EndedAt.Or(a.to)) && !bytes.ContainsRune(cells[first:end], 'x') {
			copy(cells[first:], id)
			free = end + 1
		}
	}
	return string(cells)
}

// ticks marks round local times, as many as fit.
func (a axis) ticks(now time.Time) string {
	const apart = 12 // columns
	span := a.to.Sub(a.from)
	step, layout := 7*24*time.Hour, "Jan 2"
	for _, seconds := range []time.Duration{1, 5, 15, 30, 60, 300, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600} {
		if seconds*time.Second >= span/time.Duration(a.columns)*apart {
			step = seconds * time.Second
			break
		}
	}
	switch {
	case step < time.Minute:
		layout = "15:04:05"
	case span <= 24*time.Hour:
		layout = "15:04"
	case step < 24*time.Hour:
		layout = "Mon 15:04"
	}
	_, east := a.from.Local().Zone()
	offset := time.Duration(east) * time.Second
	var line string
	for t := a.from.Add(offset).Truncate(step).Add(step - offset); t.Before(a.to); t = t.Add(step) {
		if column, mark := a.column(t), "|"+t.Local().Format(layout); column >= len(line) && column+len(mark) <= a.columns {
			line += strings.Repeat(" ", column-len(line)) + mark
		}
	}
	return cmp.Or(line, "|"+text.Moment(a.from, now))
}
