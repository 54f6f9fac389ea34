// Package picture draws occupancy and block placement as lines of text. Nothing in it relies on colour.
package picture

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Style is what the reader's terminal can show.
type Style struct {
	Width           int // 0 is taken as 80
	Unicode, Colour bool
}

func (s Style) width() int {
	if s.Width == 0 {
		return 80
	}
	return max(s.Width, 20)
}

// The looks, as parameters of a terminal's SGR sequence.
const (
	bold    = "1"
	faint   = "2"
	warning = "1;33"
	accent  = "36"
)

// kernelLook is reverse video, so that a kernel's letters join into a solid area on any background.
func kernelLook(k int) string { return "7;" + [...]string{"36", "33", "35", "32", "34", "31"}[k%6] }

func (s Style) paint(look, text string) string {
	if !s.Colour || text == "" {
		return text
	}
	return "\x1b[" + look + "m" + text + ansi.ResetStyle
}

func (s Style) glyph(unicode, ascii string) string {
	if s.Unicode {
		return unicode
	}
	return ascii
}

// Paragraph folds a text to the width, between words. The lines after the first hang under the end of the lead.
func (s Style) Paragraph(lead, text string) (lines []string) {
	indent := ansi.StringWidth(lead)
	line := lead
	used := indent
	for word := range strings.FieldsSeq(text) {
		width := ansi.StringWidth(word)
		switch {
		case used == indent:
		case used+1+width > min(s.width(), 100):
			lines = append(lines, line)
			line = strings.Repeat(" ", indent)
			used = indent
		default:
			line += " "
			used++
		}
		line += word
		used += width
	}
	return append(lines, line)
}

// A ruler is a line of ASCII labels under a chart.
type ruler []byte

// label writes text from a column on, unless it would touch another label or pass the limit.
func (r *ruler) label(column int, text string, limit int) {
	end := column + len(text)
	for len(*r) <= end {
		*r = append(*r, ' ')
	}
	if end <= limit && strings.TrimSpace(string((*r)[max(column-1, 0):end+1])) == "" {
		copy((*r)[column:], text)
	}
}

func (r ruler) String() string { return strings.TrimRight(string(r), " ") }
