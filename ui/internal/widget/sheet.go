// Package widget has the parts that panes are made of. None knows of GPUs or jobs.
package widget

import (
	"strings"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

// widestText keeps prose readable on a wide screen.
const widestText = 140

// A Sheet is an area that is written from the top down.
type Sheet struct {
	Area canvas.Area
	// Used is how many lines have been written.
	Used int
}

// Take returns the next lines, inside the margins.
func (s *Sheet) Take(lines int) canvas.Area {
	taken := s.Area.Rows(s.Used, lines).Inset(1)
	s.Used += lines
	return taken
}

// Rest is the area below what has been written.
func (s *Sheet) Rest() canvas.Area { return s.Area.Below(s.Used) }

// Gap leaves a line empty.
func (s *Sheet) Gap() { s.Used++ }

// Heading is a rule with a title and a note.
func (s *Sheet) Heading(title, note canvas.Line) {
	s.Rest().Rule(title, note)
	s.Used++
}

// Line is cut at the margin.
func (s *Sheet) Line(line canvas.Line) { s.Take(1).Write(0, 0, line) }

// Paragraph wraps text beside a label that is `indent` wide.
func (s *Sheet) Paragraph(label canvas.Line, indent int, style canvas.Style, text string) {
	lines := canvas.Wrap(text, min(s.Area.Width-2-indent, widestText))
	a := s.Take(len(lines))
	a.Write(0, 0, label)
	for y, line := range lines {
		a.Put(indent, y, style, line)
	}
}

// Hanging wraps text with all lines but the first indented, so that a list needs no gaps.
func (s *Sheet) Hanging(text string) {
	const indent = 2
	lines := canvas.Wrap(text, min(s.Area.Width-2-indent, widestText))
	a := s.Take(len(lines))
	for y, line := range lines {
		a.Put(min(y, 1)*indent, y, theme.Plain, line)
	}
}

// Failure is a paragraph that says what went wrong.
func (s *Sheet) Failure(text string) { s.Paragraph(theme.Bad.Bold().Text("✗"), 2, theme.Bad, text) }

// Fact is a labelled paragraph, which is left out if it is empty.
func (s *Sheet) Fact(label, text string) {
	if text != "" {
		s.Paragraph(theme.Faint.Text(label), 13, theme.Plain, text)
	}
}

// Flow puts as many items on each line as fit.
func (s *Sheet) Flow(items ...canvas.Line) {
	var row canvas.Line
	for _, item := range items {
		if len(row) > 0 && row.Width()+2+item.Width() > s.Area.Width-2 {
			s.Line(row)
			row = nil
		}
		row = row.Then("  ", item)
	}
	s.Line(row)
}

// Table writes rows below their heading.
func (s *Sheet) Table(columns []canvas.Column, rows [][]canvas.Line) {
	s.Take(len(rows)+1).Table(columns, rows, -1)
}

// DrawWrapped fills the area with text, and marks where it runs out of lines.
func DrawWrapped(a canvas.Area, style canvas.Style, text string) {
	lines := canvas.Wrap(text, a.Width)
	for y := range min(len(lines), a.Height) {
		line := lines[y]
		if y == a.Height-1 {
			line = strings.Join(lines[y:], " ")
		}
		a.Put(0, y, style, line)
	}
}

// CeilDiv is how many groups of a size hold so many things.
func CeilDiv(things, size int) int { return (things + size - 1) / size }
