package widget

import (
	"cmp"

	"cotenant/config"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
)

// A Plot is a chart with a title and a scale.
type Plot struct {
	Title string
	Style canvas.Style
	Spell func(float64) string
	Now   config.Maybe[float64]
	// Full is the top of the chart, which grows if a value is higher.
	Full float64
	// At gives the value so many columns before the last.
	At func(back int) float64
}

// DrawPlots tiles the area, and returns how many columns a chart has.
func DrawPlots(a canvas.Area, plots []Plot) int {
	if len(plots) == 0 {
		return 0
	}
	const gap = 2
	across := plotsAcross(a, len(plots))
	width := (a.Width+gap)/across - gap
	height := max(a.Height/CeilDiv(len(plots), across), 2)
	for i, p := range plots {
		p.draw(a.Sub(i%across*(width+gap), i/across*height, width, height))
	}
	return width
}

// plotsAcross is as few as leaves each a useful height, since wide charts show more time.
func plotsAcross(a canvas.Area, plots int) int {
	const narrowest = 25
	most := a.Width / narrowest
	across := 1
	for across < min(plots, most) && a.Height/CeilDiv(plots, across) < 5+a.Height/12 {
		across++
	}
	if plots%across != 0 && plots%(across+1) == 0 && across < most {
		across++
	}
	return across
}

func (p Plot) draw(a canvas.Area) {
	values := make([]float64, a.Width)
	top := cmp.Or(p.Full, 100)
	for x := range values {
		values[x] = p.At(a.Width - 1 - x)
		// A card may draw a little more than its limit, which is no reason for another scale.
		for top > 0 && values[x] > max(top, 1.1*p.Full) {
			top *= 2
		}
	}
	x := a.Write(0, 0, theme.Plain.Text(p.Title+" ").Add(theme.Strong, spell.Known(p.Now, p.Spell)+" "))
	a.Repeat(x, 0, a.Width-x, '─', theme.Faint)
	if scale := theme.Faint.Text(" " + p.Spell(top)); x+scale.Width() < a.Width {
		a.WriteRight(0, scale)
	}
	chart := a.Below(1)
	if a.Height >= 7 {
		chart = a.Rows(1, a.Height-2)
	}
	chart.Repeat(0, chart.Height-1, chart.Width, '·', theme.Faint)
	chart.Chart(func(x int) float64 { return values[x] / max(top, 1) }, p.Style)
}

// ZoomActions step a level between 0, which shows the least time, and the last.
func ZoomActions(level *int, last int, changed func()) []pane.Action {
	by := func(step int) func() {
		return func() {
			*level = min(max(*level+step, 0), last)
			changed()
		}
	}
	return []pane.Action{
		pane.Bind("show less or more time", by(-1), "+", "=").Named("+/-").Hinted("zoom"),
		pane.Bind("", by(+1), "-"),
	}
}
