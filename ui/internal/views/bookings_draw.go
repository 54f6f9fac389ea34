package views

import (
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/status"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

const (
	bookedGlyph  = theme.UsedGlyph
	runningGlyph = '─'
	freeGlyph    = theme.RoomGlyph
)

// A timeline turns times into columns.
type timeline struct {
	start time.Time
	cell  time.Duration
	width int
}

func (x timeline) timeAt(column int) time.Time { return x.start.Add(time.Duration(column) * x.cell) }

// column is -1 for any time before the first.
func (x timeline) column(t time.Time) int {
	if t.Before(x.start) {
		return -1
	}
	return int(t.Sub(x.start) / x.cell)
}

// columns gives the first and the number of those that a span touches.
func (x timeline) columns(from, until time.Time) (first, count int) {
	first = max(x.column(from), 0)
	last := min(x.column(until.Add(-time.Nanosecond)), x.width-1)
	return first, max(last-first+1, 0)
}

func (v *bookings) Draw(a canvas.Area) {
	a.Rule(theme.Strong.Text("Bookings"), theme.Faint.Text("a column is "+config.FormatDuration(v.cell())))
	s := &widget.Sheet{Area: a.Below(1)}
	gpus := v.gpus()
	if len(gpus) == 0 {
		s.Line(theme.Faint.Text("There is no GPU to book."))
		return
	}
	margin := 0
	for _, gpu := range gpus {
		margin = max(margin, canvas.Width("GPU "+gpu.Place()+" "))
	}
	x := v.timeline(max(a.Width-2-margin, 1))
	drawScale(s.Take(2).Columns(margin, x.width), x)

	const linesBelow = 6
	lanes := min(len(gpus), max(s.Rest().Height-linesBelow, 1))
	v.choose(v.row)
	top := max(v.row-lanes+1, 0)
	for row := top; row < top+lanes; row++ {
		lane := s.Take(1)
		lane.Put(0, 0, theme.Strong, "GPU "+gpus[row].Place())
		v.drawLane(lane.Columns(margin, x.width), x, gpus[row], row)
	}
	s.Gap()
	s.Flow(v.aboutCursor(gpus[v.row]), legend())
	s.Gap()
	v.writeList(s)
}

// timeline scrolls so that the cursor is in sight.
func (v *bookings) timeline(width int) timeline {
	x := timeline{start: v.cellStart(v.window.Now()), cell: v.cell(), width: width}
	if v.left.After(x.start) {
		x.start = v.cellStart(v.left)
	}
	cursor := v.cellStart(v.cursor())
	switch column := x.column(cursor); {
	case column < 0:
		x.start = cursor
	case column >= width:
		x.start = cursor.Add(-time.Duration(width-1) * x.cell)
	}
	v.left = x.start
	return x
}

// drawScale has the days on one line, and hours on the next.
func drawScale(a canvas.Area, x timeline) {
	const columnsPerTick = 6
	tick := columnsPerTick * x.cell
	const dayLabel = "│Mon 2"
	for column := range x.width {
		t := x.timeAt(column)
		newDay := t.Day() != x.timeAt(column-1).Day()
		roomBeforeNext := t.Day() == x.timeAt(column+len("│Mon 31")).Day()
		switch {
		case newDay && (x.cell < 6*time.Hour || t.YearDay()%2 == 0):
			a.Put(column, 0, theme.Plain, t.Format(dayLabel))
		case column == 0 && roomBeforeNext:
			a.Put(column, 0, theme.Plain, t.Format("Mon 2"))
		}
		sinceMidnight := time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
		if tick < 24*time.Hour && sinceMidnight%tick < x.cell && column+len("15:04") <= x.width {
			a.Put(column, 1, theme.Faint, t.Format("15:04"))
		}
	}
}

func (v *bookings) drawLane(a canvas.Area, x timeline, gpu hosts.GPU, row int) {
	a.Repeat(0, 0, x.width, freeGlyph, theme.Faint)
	for _, claim := range gpu.Claims {
		// A job without a time limit is shown only now.
		first, count := x.columns(v.window.Now(), claim.Deadline.Or(v.window.Now().Add(time.Nanosecond)))
		a.Repeat(first, 0, count, runningGlyph, theme.Claimed)
	}
	for _, b := range gpu.Host.View.BookingsOn(gpu.UUID) {
		first, count := x.columns(b.From, b.Until)
		style := theme.Owner(b.ID.Known)
		a.Repeat(first, 0, count, bookedGlyph, style)
		if canvas.Width(b.User)+2 <= count {
			a.Put(first+1, 0, style.Bold(), b.User)
		}
	}
	for column := range x.width {
		a.Columns(column, 1).OnClick(func() {
			v.row = row
			v.at = x.timeAt(column)
		})
	}
	if row == v.row {
		a.Columns(x.column(v.cursor()), 1).Restyle(theme.Chosen)
	}
}

func (v *bookings) aboutCursor(gpu hosts.GPU) canvas.Line {
	now := v.window.Now()
	line := theme.Key.Text("GPU " + gpu.Place() + ", " + text.DayAndTime(v.cursor(), now) + ": ")
	b, booked := v.underCursor()
	if !booked {
		return line.Add(theme.Plain, "not booked")
	}
	return line.Add(theme.Owner(b.ID.Known), b.User).Add(theme.Plain, " has it from "+text.Moment(b.From, v.cursor())+" until "+text.Moment(b.Until, v.cursor()))
}

func legend() canvas.Line {
	key := func(style canvas.Style, glyph rune, meaning string) canvas.Line {
		return style.Text(string(glyph)).Add(theme.Faint, " "+meaning)
	}
	return key(theme.Yours, bookedGlyph, "yours").
		Then("  ", key(theme.Others, bookedGlyph, "others'")).
		Then("  ", key(theme.Claimed, runningGlyph, "a job, to its time limit"))
}

var bookingColumns = []canvas.Column{
	{Title: "ID", Right: true},
	{Title: "USER", Least: 8, Most: 16},
	{Title: "GPUS", Most: 16},
	{Title: "FROM"},
	{Title: "UNTIL"},
	{Title: "STATE"},
}

// writeList has the bookings of the cursor's machine. Where they do not fit, it begins with those at the cursor's time.
func (v *bookings) writeList(s *widget.Sheet) {
	gpu, _ := v.chosen()
	now := v.window.Now()
	list := status.Bookings(gpu.Host.View, v.own[gpu.Host.Name].list, now)
	if len(list) == 0 {
		s.Line(theme.Faint.Text("Nobody has booked a GPU. Move the cursor and press b."))
		return
	}
	for len(list) > max(s.Rest().Height-1, 1) && !list[0].Until.After(v.cursor()) {
		list = list[1:]
	}
	rows := make([][]canvas.Line, len(list))
	for i, b := range list {
		for _, cell := range b.Cells(now) {
			rows[i] = append(rows[i], theme.Plain.Text(cell))
		}
		rows[i][1] = theme.Owner(b.ID.Known).Text(b.User)
		if !b.Counts() {
			rows[i][len(bookingColumns)-1][0].Style = theme.Warning
		}
	}
	s.Table(bookingColumns, rows)
}
