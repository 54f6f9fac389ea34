package report

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/insight/history"
)

const (
	fewestColumns = 10
	// Marks on the scale are at least this many columns apart.
	marksApart = 12
	day        = 24 * time.Hour
)

// A Timeline charts the span, with time running across.
type Timeline struct {
	Title string
	Lanes []Lane
}

// A Lane is one line of a timeline. All lanes' margins are equally wide.
type Lane struct {
	Kind   LaneKind
	Margin string // such as "0 util "
	Cells  string
}

// A LaneKind is what a lane shows.
type LaneKind string

// The kinds of lane. The scale comes last.
const (
	UtilLane  LaneKind = "util"
	JobsLane  LaneKind = "jobs"
	ScaleLane LaneKind = ""
)

// Timeline draws the span in lanes of a width, margins included. With ascii, it uses no block characters.
// It reports false when there is nothing to draw, or no room.
func (r Report) Timeline(width int, ascii bool) (Timeline, bool) {
	labelWidth := 0
	for _, gpu := range r.GPUs {
		labelWidth = max(labelWidth, len(gpu.Label))
	}
	margin := func(label string, kind LaneKind) string { return fmt.Sprintf("%-*s %-4s ", labelWidth, label, kind) }
	a := r.axis(width - len(margin("", ScaleLane)))
	if len(r.GPUs) == 0 || !a.from.Before(a.to) || a.columns < fewestColumns {
		return Timeline{}, false
	}
	levels := []rune("▁▂▃▄▅▆▇█")
	if ascii {
		levels = []rune("_.:-=+*#")
	}
	t := Timeline{Title: fmt.Sprintf("Timeline (util from %c to %c; a job's id where it starts, x where one failed)", levels[0], levels[len(levels)-1])}
	for _, gpu := range r.GPUs {
		label := gpu.Label
		for _, lane := range []Lane{
			{Kind: UtilLane, Cells: a.chart(r.records, gpu.Label, levels)},
			{Kind: JobsLane, Cells: a.runs(gpu.Timeline)},
		} {
			if strings.TrimSpace(lane.Cells) == "" {
				continue
			}
			lane.Margin = margin(label, lane.Kind)
			t.Lanes = append(t.Lanes, lane)
			label = "" // only a GPU's first lane has it
		}
	}
	t.Lanes = append(t.Lanes, Lane{ScaleLane, margin("", ScaleLane), a.scale(r.Until)})
	return t, true
}

// An axis divides a span of time into columns.
type axis struct {
	from, to time.Time
	columns  int
}

// axis leaves out the time before and after all that is known, which would squeeze the rest.
func (r Report) axis(columns int) axis {
	a := axis{from: r.Until, to: r.Since, columns: columns}
	for _, record := range r.records {
		a.cover(record.From, record.To)
	}
	for _, gpu := range r.GPUs {
		for _, run := range gpu.Timeline {
			a.cover(run.StartedAt, run.EndedAt.Or(r.Until))
		}
	}
	if a.from.Before(r.Since) {
		a.from = r.Since
	}
	return a
}

func (a *axis) cover(from, to time.Time) {
	if from.Before(a.from) {
		a.from = from
	}
	if to.After(a.to) {
		a.to = to
	}
}

func (a *axis) column(t time.Time) int {
	column := int(float64(a.columns) * float64(t.Sub(a.from)) / float64(a.to.Sub(a.from)))
	return min(max(column, 0), a.columns-1)
}

func (a *axis) lastColumn(run Run) int { return a.column(run.EndedAt.Or(a.to)) }

func (a *axis) chart(records []history.Record, label string, levels []rune) string {
	var cells strings.Builder
	for _, util := range history.Series(records, label, history.Util, a.from, a.to, a.columns) {
		if !util.Known {
			cells.WriteByte(' ')
			continue
		}
		share := min(max(util.Value, 0), 100) / 100
		cells.WriteRune(levels[int(math.Round(share*float64(len(levels)-1)))])
	}
	return cells.String()
}

// runs draws a line while any job ran. An id is written only where it is plain which job it belongs to.
func (a *axis) runs(runs []Run) string {
	cells := bytes.Repeat([]byte{' '}, a.columns)
	for _, run := range runs {
		for column := a.column(run.StartedAt); column <= a.lastColumn(run); column++ {
			cells[column] = '-'
		}
	}
	for _, run := range runs {
		if run.Failed {
			cells[a.lastColumn(run)] = 'x'
		}
	}
	free := 0
	for _, run := range runs {
		first := a.column(run.StartedAt)
		// The job before may have failed in the column in which this one starts.
		if cells[first] == 'x' {
			first++
		}
		id := strconv.Itoa(run.JobID)
		end := first + len(id)
		if first >= free && end <= a.lastColumn(run) && !bytes.ContainsRune(cells[first:end], 'x') {
			copy(cells[first:], id)
			free = end + 1
		}
	}
	return string(cells)
}

// scale marks round local times, as many as fit.
func (a *axis) scale(now time.Time) string {
	span := a.to.Sub(a.from)
	step := roundStep(span / time.Duration(a.columns) * marksApart)
	layout := markLayout(step, span)
	_, secondsEast := a.from.Local().Zone()
	offset := time.Duration(secondsEast) * time.Second
	first := a.from.Add(offset).Truncate(step).Add(step - offset)

	var line string
	for t := first; t.Before(a.to); t = t.Add(step) {
		column := a.column(t)
		mark := "|" + t.Local().Format(layout)
		if column >= len(line) && column+len(mark) <= a.columns {
			line += strings.Repeat(" ", column-len(line)) + mark
		}
	}
	return cmp.Or(line, "|"+text.Moment(a.from, now))
}

func roundStep(least time.Duration) time.Duration {
	for _, step := range []time.Duration{
		time.Second, 5 * time.Second, 15 * time.Second, 30 * time.Second,
		time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
		time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
	} {
		if step >= least {
			return step
		}
	}
	return 7 * day
}

func markLayout(step, span time.Duration) string {
	switch {
	case step < time.Minute:
		return "15:04:05"
	case span <= day:
		return "15:04"
	case step < day:
		return "Mon 15:04"
	}
	return "Jan 2"
}
