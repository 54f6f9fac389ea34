package ui

import (
	"strings"

	"cotenant/ui/internal/canvas"
)

// A scroller shows a sheet that may be longer than its place.
type scroller struct {
	offset, height int
}

func (s *scroller) scrollActions() []action {
	return scrollActions("scroll", s.height-1, func(by int) { s.offset = max(s.offset+by, 0) })
}

// show draws what `write` puts on a sheet.
func (s *scroller) show(a canvas.Area, write func(*sheet)) {
	s.height = a.Height
	page := sheet{area: a.Scrolled(s.offset)}
	write(&page)
	// Its length is known only once it has been written.
	if last := max(page.y-a.Height, 0); s.offset > last {
		s.offset = last
		a.Erase()
		write(&sheet{area: a.Scrolled(last)})
	}
	if s.offset+a.Height < page.y {
		a.WriteRight(a.Height-1, accent.Text(" ↓ more "))
	}
}

// A sheet is written from the top down.
type sheet struct {
	area canvas.Area
	y    int
}

// take returns the next lines, inside the margins.
func (s *sheet) take(lines int) canvas.Area {
	s.y += lines
	return s.area.Rows(s.y-lines, lines).Inset(1)
}

func (s *sheet) gap() { s.y++ }

func (s *sheet) heading(title, note line) {
	s.area.Below(s.y).Rule(title, note)
	s.y++
}

func (s *sheet) line(l line) { s.take(1).Write(0, 0, l) }

// widestText keeps prose readable on a wide screen.
const widestText = 140

// paragraph wraps text beside a label that is `indent` wide.
func (s *sheet) paragraph(label line, indent int, style canvas.Style, text string) {
	lines := canvas.Wrap(text, min(s.area.Width-2-indent, widestText))
	a := s.take(len(lines))
	a.Write(0, 0, label)
	for y, l := range lines {
		a.Put(indent, y, style, l)
	}
}

// fact leaves out one that is empty.
func (s *sheet) fact(label, text string) {
	if text != "" {
		s.paragraph(faint.Text(label), 13, plain, text)
	}
}

// flow puts as many items on each line as fit.
func (s *sheet) flow(items ...line) {
	var row line
	for _, item := range items {
		if len(row) > 0 && row.Width()+2+item.Width() > s.area.Width-2 {
			s.line(row)
			row = nil
		}
		row = row.Then("  ", item)
	}
	s.line(row)
}

func (s *sheet) table(columns []canvas.Column, rows [][]line) {
	s.take(len(rows)+1).Table(columns, rows, -1)
}

// drawWrapped fills the area with text, and marks where it runs out of lines.
func drawWrapped(a canvas.Area, style canvas.Style, text string) {
	lines := canvas.Wrap(text, a.Width)
	for y := range min(len(lines), a.Height) {
		a.Put(0, y, style, choose(y == a.Height-1, strings.Join(lines[y:], " "), lines[y]))
	}
}
