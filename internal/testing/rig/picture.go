package rig

import (
	"fmt"
	"html"
	"image/color"
	"os/exec"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// A Palette is a terminal's colour scheme.
type Palette struct {
	Foreground, Background string
	ANSI                   [16]string
}

// Two common kinds of scheme.
var (
	Dark = Palette{"#d5d9e0", "#15181e", [16]string{
		"#2a2f3a", "#ef6b73", "#7fc881", "#e6bf6a", "#62a5f0", "#c58af0", "#56c2cf", "#c5c9d1",
		"#6b7383", "#ff8a91", "#9be09d", "#f5d58a", "#86bdff", "#d9a8ff", "#7adbe6", "#ffffff",
	}}
	Light = Palette{"#24292f", "#ffffff", [16]string{
		"#24292f", "#cf222e", "#1a7f37", "#9a6700", "#0969da", "#8250df", "#1b7c83", "#d0d7de",
		"#6e7781", "#a40e26", "#2da44e", "#bf8700", "#218bff", "#a475f9", "#3192aa", "#ffffff",
	}}
)

// A cell's size, and the margin, in pixels.
const cellWidth, cellHeight, margin = 9, 19, 12

// Picture draws the screen as a PNG file. It needs rsvg-convert and the font DejaVu Sans Mono.
func (term *Terminal) Picture(path string, palette Palette) {
	term.t.Helper()
	convert := exec.Command("rsvg-convert", "--output", path)
	convert.Stdin = strings.NewReader(term.svg(palette))
	if out, err := convert.CombinedOutput(); err != nil {
		term.t.Fatalf("%s: %v\n%s", convert, err, out)
	}
}

func (term *Terminal) svg(palette Palette) string {
	term.mu.Lock()
	defer term.mu.Unlock()
	columns := term.emulator.Width()
	rows := term.emulator.Height()
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="DejaVu Sans Mono" font-size="15">`,
		columns*cellWidth+2*margin, rows*cellHeight+2*margin)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" rx="8" fill="%s"/>`, palette.Background)
	for y := range rows {
		for x := range columns {
			if cell := term.emulator.CellAt(x, y); cell != nil && cell.Width > 0 {
				drawCell(&svg, margin+x*cellWidth, margin+y*cellHeight, cell, palette)
			}
		}
	}
	return svg.String() + "</svg>"
}

// drawCell draws blocks and rules as rectangles, because a font's own leave gaps between cells.
func drawCell(svg *strings.Builder, x, y int, cell *uv.Cell, palette Palette) {
	ink := palette.resolve(cell.Style.Fg, palette.Foreground)
	paper := palette.resolve(cell.Style.Bg, palette.Background)
	if cell.Style.Attrs&uv.AttrReverse != 0 {
		ink, paper = paper, ink
	}
	fill := func(colour string, opacity float64, left, top, width, height int) {
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s" fill-opacity="%g"/>`, x+left, y+top, width, height, colour, opacity)
	}
	if paper != palette.Background {
		fill(paper, 1, 0, 0, cell.Width*cellWidth, cellHeight)
	}
	opacity := 1.0
	weight := "normal"
	if cell.Style.Attrs&uv.AttrFaint != 0 {
		opacity = 0.58
	}
	if cell.Style.Attrs&uv.AttrBold != 0 {
		weight = "bold"
	}
	if cell.Style.Underline != uv.UnderlineNone {
		fill(ink, opacity, 0, cellHeight-2, cell.Width*cellWidth, 1)
	}
	switch r := []rune(cell.Content + " ")[0]; {
	case r == ' ':
	case '▁' <= r && r <= '█':
		height := int(r-'▁'+1) * cellHeight / 8
		fill(ink, opacity, 0, cellHeight-height, cellWidth, height)
	case '▉' <= r && r <= '▏':
		fill(ink, opacity, 0, 0, int('▏'-r+1)*cellWidth/8, cellHeight)
	case '░' <= r && r <= '▓':
		fill(ink, opacity*float64(r-'░'+1)/4, 0, 0, cellWidth, cellHeight)
	case '⠀' <= r && r <= '⣿':
		for bit, place := range [][2]int{{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}, {1, 2}, {0, 3}, {1, 3}} {
			if (r-'⠀')>>bit&1 == 1 {
				fill(ink, opacity, 1+place[0]*cellWidth/2, 1+place[1]*cellHeight/4, 2, 2)
			}
		}
	case r == '─':
		fill(ink, opacity, 0, cellHeight/2, cellWidth, 1)
	case r == '━':
		fill(ink, opacity, 0, cellHeight/2-1, cellWidth, 3)
	case r == '│':
		fill(ink, opacity, cellWidth/2, 0, 1, cellHeight)
	default:
		fmt.Fprintf(svg, `<text x="%d" y="%d" fill="%s" fill-opacity="%g" font-weight="%s">%s</text>`,
			x, y+cellHeight-5, ink, opacity, weight, html.EscapeString(cell.Content))
	}
}

func (p Palette) resolve(c color.Color, otherwise string) string {
	switch c := c.(type) {
	case nil:
		return otherwise
	case ansi.BasicColor:
		return p.ANSI[c]
	case ansi.IndexedColor:
		if int(c) < len(p.ANSI) {
			return p.ANSI[c]
		}
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}
