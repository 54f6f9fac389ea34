package canvas

import (
	"io"
	"strconv"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/muesli/termenv"
)

// A Style is a Lip Gloss style packed into a byte, which every cell has: a basic colour, and some attributes.
type Style uint8

// Plain is the terminal's own look.
const Plain Style = 0

const (
	bold Style = 8 << iota
	faint
	reverse
	underline

	colours = bold - 1
)

// The profile is set, not detected: detection drops bold and reverse with the colours, and gives TERM=screen none.
var renderer = func() *lipgloss.Renderer {
	r := lipgloss.NewRenderer(io.Discard)
	r.SetColorProfile(termenv.ANSI)
	return r
}()

// Pack keeps what a cell can hold of a Lip Gloss style.
func Pack(look lipgloss.Style) Style {
	colour, _ := look.GetForeground().(lipgloss.ANSIColor)
	style := Style(colour) & colours
	if look.GetBold() {
		style |= bold
	}
	if look.GetFaint() {
		style |= faint
	}
	if look.GetReverse() {
		style |= reverse
	}
	if look.GetUnderline() {
		style |= underline
	}
	return style
}

// Look is the style as Lip Gloss and Bubbles take it. Rendering it never queries the terminal.
func (s Style) Look() lipgloss.Style {
	look := renderer.NewStyle().Bold(s&bold != 0).Faint(s&faint != 0).Reverse(s&reverse != 0).Underline(s&underline != 0)
	if s&colours == 0 {
		return look
	}
	return look.Foreground(lipgloss.ANSIColor(s & colours))
}

// Bold is the same style in bold.
func (s Style) Bold() Style { return s | bold }

// Paste draws what Lip Gloss or Bubbles has rendered from the Looks of styles.
func (a Area) Paste(rendered string) {
	for y, line := range strings.Split(rendered, "\n") {
		pieces := strings.Split(line, "\x1b[")
		x := a.Put(0, y, Plain, pieces[0])
		for _, piece := range pieces[1:] {
			codes, text, _ := strings.Cut(piece, "m")
			x = a.Put(x, y, styleOf(codes), text)
		}
	}
}

var attributeCodes = map[int]Style{1: bold, 2: faint, 4: underline, 7: reverse}

// styleOf reads the codes of an SGR sequence. Lip Gloss resets after each piece, so one sequence is a whole style.
func styleOf(codes string) (style Style) {
	for word := range strings.SplitSeq(codes, ";") {
		code, _ := strconv.Atoi(word)
		if code > 30 && code <= 37 {
			style |= Style(code - 30)
		}
		style |= attributeCodes[code]
	}
	return style
}
