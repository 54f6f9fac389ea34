package canvas

import "cotenant/internal/base/text"

// A Span is untrusted text in one style.
type Span struct {
	Style Style
	Text  string
}

// A Line is spans that follow each other.
type Line []Span

// Text starts a line in the style.
func (s Style) Text(untrusted string) Line { return Line{{s, untrusted}} }

// Add continues the line.
func (l Line) Add(style Style, untrusted string) Line { return append(l, Span{style, untrusted}) }

// Then continues the line with another, and a gap if both have text.
func (l Line) Then(gap string, next Line) Line {
	if len(l) > 0 && len(next) > 0 {
		l = l.Add(faint, gap)
	}
	return append(l, next...)
}

// Width is how many cells the line takes.
func (l Line) Width() (width int) {
	for _, span := range l {
		width += Width(span.Text)
	}
	return width
}

// Write draws a line, and returns the column after it.
func (a Area) Write(x, y int, line Line) int {
	for _, span := range line {
		x = a.Put(x, y, span.Style, span.Text)
	}
	return x
}

// WriteRight draws a line against the right edge, and returns its first column.
func (a Area) WriteRight(y int, line Line) int {
	x := max(a.Width-line.Width(), 0)
	a.Write(x, y, line)
	return x
}

// Rule draws a line across the top of the area, with a title, and a note on the right if there is room.
func (a Area) Rule(title, note Line) {
	a.Repeat(0, 0, a.Width, '─', faint)
	x := 0
	if len(title) > 0 {
		x = a.Write(1, 0, padded(title))
	}
	if len(note) > 0 && x+note.Width()+2 < a.Width {
		a.Columns(0, a.Width-1).WriteRight(0, padded(note))
	}
}

func padded(line Line) Line { return append(Plain.Text(" "), line...).Add(Plain, " ") }

// Wrap breaks untrusted text into lines, between words where it can.
func Wrap(untrusted string, width int) []string {
	return text.Wrap(shown(untrusted), "", "", max(width, 2))
}
