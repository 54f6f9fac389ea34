package ui

import (
	"cmp"
	"math"
	"time"

	"cotenant/ui/internal/canvas"
)

// A plot is one metric's chart.
type plot struct {
	title string
	style canvas.Style
	spell func(float64) string
	now   reading
	full  float64
	// at gives the value so many columns before the last.
	at func(back int) float64
}

// plotsOf also names the metrics that the subject does not report.
func plotsOf[T any](metrics []metric[T], subject *T, t *trace, step int) (plots []plot, missing []string) {
	for i, metric := range metrics {
		now := metric.read(subject)
		if !now.Known && math.IsNaN(t.mean(i, 0, t.count)) {
			missing = append(missing, metric.title)
			continue
		}
		plots = append(plots, plot{
			metric.title, metric.style, metric.spell, now, metric.full(subject),
			func(back int) float64 { return t.mean(i, back, step) },
		})
	}
	return plots, missing
}

// drawPlots tiles the area, and returns the time that a chart spans if a column stands for `column`.
func drawPlots(a canvas.Area, plots []plot, column time.Duration) time.Duration {
	if len(plots) == 0 {
		return 0
	}
	// Wide charts show more time, so there are as few across as leaves each a useful height.
	across := 1
	for across < min(len(plots), max(a.Width/25, 1)) && a.Height/ceilDiv(len(plots), across) < 5+a.Height/12 {
		across++
	}
	if len(plots)%across != 0 && len(plots)%(across+1) == 0 && across < a.Width/25 {
		across++
	}
	const gap = 2
	width, height := (a.Width+gap)/across-gap, max(a.Height/ceilDiv(len(plots), across), 2)
	for i, p := range plots {
		p.draw(a.Sub(i%across*(width+gap), i/across*height, width, height))
	}
	return time.Duration(width) * column
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (p plot) draw(a canvas.Area) {
	values, top := make([]float64, a.Width), cmp.Or(p.full, 100)
	for x := range values {
		// A card may draw a little more than its limit, which is no reason for another scale.
		for values[x] = p.at(a.Width - 1 - x); values[x] > max(top, 1.1*p.full) && top > 0; {
			top *= 2
		}
	}
	now := choose(p.now.Known, p.spell(p.now.Value), unknown)
	x := a.Write(0, 0, plain.Text(p.title+" ").Add(strong, now+" "))
	a.Repeat(x, 0, a.Width-x, '─', faint)
	if scale := faint.Text(" " + p.spell(top)); x+scale.Width() < a.Width {
		a.WriteRight(0, scale)
	}
	chart := a.Below(1)
	if a.Height >= 7 {
		chart = a.Rows(1, a.Height-2)
	}
	chart.Repeat(0, chart.Height-1, chart.Width, '·', faint)
	chart.Chart(func(x int) float64 { return values[x] / max(top, 1) }, p.style)
}

// A zoom is how many samples a column of a chart stands for.
type zoom int

func (z zoom) step() int { return 1 << z }

func (z *zoom) actions() []action {
	return []action{
		bind("chart less or more time", just(func() { *z = max(*z-1, 0) }), "+", "=").named("+/-").hinted("zoom", true),
		bind("", just(func() { *z = min(*z+1, 4) }), "-"),
	}
}
