package canvas

import "math"

// Chart fills the area with a bar per column, of a share from 0 to 1. An unknown share is NaN, and draws nothing,
// while zero draws a faint floor.
func (a Area) Chart(share func(column int) float64, style Style) {
	for x := range a.Width {
		value := share(x)
		if math.IsNaN(value) {
			continue
		}
		eighths := int(math.Round(min(max(value, 0), 1) * float64(8*a.Height)))
		if eighths == 0 {
			a.set(x, a.Height-1, Cell{Rune: '▁', Style: faint})
		}
		for y := a.Height - 1; eighths > 0; y-- {
			a.set(x, y, Cell{Rune: '▁' + rune(min(eighths, 8)-1), Style: style})
			eighths -= 8
		}
	}
}

// A Part is a stretch of a bar.
type Part struct {
	Amount float64
	Glyph  rune
	Style  Style
}

// Bar draws parts of a total across the top of the area. What exceeds the total is cut off.
func (a Area) Bar(total float64, parts ...Part) {
	if total <= 0 {
		return
	}
	x := 0
	sum := 0.0
	for _, part := range parts {
		sum += max(part.Amount, 0)
		end := int(math.Round(min(sum/total, 1) * float64(a.Width)))
		x = a.Repeat(x, 0, end-x, part.Glyph, part.Style)
	}
}
