package canvas

// The Braille patterns give a cell two dots across and four down.
const (
	DotsAcross = 2
	DotsDown   = 4
	NoDots     = '⠀'
	AllDots    = '⣿'
)

var dotBits = [DotsDown][DotsAcross]rune{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}

// A Dot is a place in an area, counted in dots.
type Dot struct{ X, Y int }

// Stroke draws a straight line of dots. A cell has one style, so the line takes over those that it crosses.
func (a Area) Stroke(from, to Dot, style Style) {
	steps := max(from.X-to.X, to.X-from.X, from.Y-to.Y, to.Y-from.Y, 1)
	for i := range steps + 1 {
		x := (from.X*(steps-i) + to.X*i + steps/2) / steps
		y := (from.Y*(steps-i) + to.Y*i + steps/2) / steps
		a.dot(x, y, style)
	}
}

func (a Area) dot(x, y int, style Style) {
	row := a.row(y / DotsDown)
	if row == nil || x < 0 || y < 0 || x/DotsAcross >= a.Width {
		return
	}
	glyph := NoDots
	under := row[a.left+x/DotsAcross]
	if under.Style == style && under.Rune > NoDots && under.Rune <= AllDots {
		glyph = under.Rune
	}
	a.setIn(row, x/DotsAcross, Cell{Rune: glyph | dotBits[y%DotsDown][x%DotsAcross], Style: style})
}
