package panel

import (
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/theme"
)

// A slot is a column of the panel. One that does not fit has no width.
type slot struct{ x, width int }

func (s slot) in(a canvas.Area) canvas.Area { return a.Columns(s.x, s.width) }

// A rowLayout places the parts of a GPU's row, alike for all GPUs.
type rowLayout struct {
	label, name, chart, util, bar, used, promised, room, temperature, power, note slot
}

const (
	longestName = 26
	wideRow     = 100
)

func newRowLayout(gpus []hosts.GPU, width, height int) rowLayout {
	var l rowLayout
	nameWidth := 8
	for _, gpu := range gpus {
		l.label.width = max(l.label.width, len(gpu.Label()))
		nameWidth = max(nameWidth, canvas.Width(shortName(gpu, longestName)))
	}
	for _, column := range []struct {
		slot         *slot
		width, needs int
	}{
		{&l.name, min(nameWidth, width/7), 70},
		{&l.util, 4, 0},
		{&l.used, 9, 30},
		{&l.promised, 8, 120},
		{&l.room, 5, 56},
		{&l.temperature, 4, 50},
		{&l.power, 4, 64},
	} {
		if width >= column.needs {
			column.slot.width = column.width
		}
	}
	switch {
	case height == 1 && width >= 110:
		l.note.width = width * 3 / 10
	case height == 1:
		l.note.width = 1
	}
	l.place(width)
	return l
}

// place gives the chart and the bar what the other slots leave, and puts all side by side.
func (l *rowLayout) place(width int) {
	slots := []*slot{&l.label, &l.name, &l.chart, &l.util, &l.bar, &l.used, &l.promised, &l.room, &l.temperature, &l.power, &l.note}
	gapAfter := func(s *slot) int {
		if s == &l.label || s == &l.chart || s == &l.bar || (width < wideRow && s != &l.util) {
			return 1
		}
		return 2
	}
	left := width + gapAfter(&l.note) // the last slot needs no gap
	for _, s := range slots {
		if s.width > 0 || s == &l.chart || s == &l.bar {
			left -= s.width + gapAfter(s)
		}
	}
	l.chart.width = max(left*9/20, 0)
	l.bar.width = max(left-l.chart.width, 0)
	x := 0
	for _, s := range slots {
		s.x = x
		if s.width > 0 {
			x += s.width + gapAfter(s)
		}
	}
}

// legends head the bars of memory: the first that fits.
var legends = []canvas.Line{
	theme.Faint.Text("MEMORY  ").Add(theme.Yours, "■").Add(theme.Faint, " yours  ").Add(theme.Others, "■").Add(theme.Faint, " others  ").
		Add(theme.Claimed, "□").Add(theme.Faint, " promised  ╌ kept back  · room"),
	theme.Yours.Text("■").Add(theme.Faint, " yours ").Add(theme.Others, "■").Add(theme.Faint, " others ").
		Add(theme.Claimed, "□").Add(theme.Faint, " promised · room"),
	theme.Yours.Text("■").Add(theme.Others, "■").Add(theme.Faint, " used ").Add(theme.Claimed, "□").Add(theme.Faint, " promised"),
	theme.Faint.Text("MEMORY"),
}

func (l rowLayout) drawHeading(a canvas.Area) {
	if l.chart.x > len("GPU") {
		a.Put(0, 0, theme.Faint, "GPU")
	}
	l.util.in(a).WriteRight(0, theme.Faint.Text("UTIL"))
	for _, legend := range legends {
		if legend.Width() <= l.bar.width+4 {
			a.Write(l.bar.x, 0, legend)
			break
		}
	}
	l.used.in(a).WriteRight(0, theme.Faint.Text("USED"))
	l.promised.in(a).WriteRight(0, theme.Faint.Text("PROMISED"))
	l.room.in(a).WriteRight(0, theme.Faint.Text("ROOM"))
	l.temperature.in(a).WriteRight(0, theme.Faint.Text("TEMP"))
	l.power.in(a).WriteRight(0, theme.Faint.Text("PWR"))
}
