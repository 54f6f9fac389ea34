package screen

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"cotenant/internal/base/text"
	"cotenant/ui/internal/canvas"
)

// A painter knows what the terminal shows, and spells the difference to the next frame.
type painter struct {
	ascii, colour bool
	sequences     map[canvas.Style]string

	shown canvas.Canvas
	style canvas.Style
}

func newPainter(getenv func(string) string) *painter {
	return &painter{
		ascii:     !text.InUTF8(getenv),
		colour:    getenv("NO_COLOR") == "",
		sequences: map[canvas.Style]string{},
	}
}

// shortJump is the most unchanged cells that are cheaper to send again than to move over.
const shortJump = 4

func (p *painter) update(out []byte, next *canvas.Canvas, whole bool) []byte {
	if whole || next.Width != p.shown.Width || next.Height != p.shown.Height {
		p.shown.Clear(next.Width, next.Height)
		out = append(out, ansi.ResetStyle+ansi.EraseEntireScreen...)
		p.style = canvas.Plain
	}
	for y := range next.Height {
		was := p.shown.Row(y)
		row := next.Row(y)
		cursor := -1 // unknown
		for x, cell := range row {
			if cell == was[x] || cell.Rune == 0 {
				continue
			}
			if cursor >= 0 && x-cursor <= shortJump && p.plainASCII(row[cursor:x]) {
				for _, between := range row[cursor:x] {
					out = between.Append(out)
				}
			} else {
				out = moveTo(out, x, y)
			}
			wide := x+1 < len(row) && row[x+1].Rune == 0
			out = p.cell(out, cell, wide)
			cursor = x + 1
			if wide || cell.Mark != 0 {
				cursor = -1 // terminals disagree about these
			}
		}
		copy(was, row)
	}
	return out
}

func (p *painter) plainASCII(cells []canvas.Cell) bool {
	for _, cell := range cells {
		if cell.Style != p.style || cell.Rune < ' ' || cell.Rune > '~' || cell.Mark != 0 {
			return false
		}
	}
	return true
}

func moveTo(out []byte, x, y int) []byte {
	return fmt.Appendf(out, "\x1b[%d;%dH", y+1, x+1)
}

func (p *painter) cell(out []byte, cell canvas.Cell, wide bool) []byte {
	if cell.Style != p.style {
		out = append(out, p.sequence(cell.Style)...)
		p.style = cell.Style
	}
	switch {
	case !p.ascii:
		return cell.Append(out)
	case wide:
		return append(out, "??"...)
	}
	return append(out, asciiFor(cell.Rune))
}

func (p *painter) sequence(style canvas.Style) string {
	if known, ok := p.sequences[style]; ok {
		return known
	}
	look := style.Look()
	if !p.colour {
		look = look.UnsetForeground()
	}
	opening, _, _ := strings.Cut(look.Render("x"), "x")
	p.sequences[style] = ansi.ResetStyle + opening
	return p.sequences[style]
}

// Our glyphs, and what stands for each in a locale without UTF-8.
const (
	glyphs  = "▁▂▃▄▅▆▇█■□╌·─━│╭╮╰╯├└┤▸▾▲●○✓✗…°↑↓←→↵⇥×"
	asASCII = "_..--=###+-.-=|++++|`|>v^*o+x~ ^v<>$>x"
)

func asciiFor(r rune) byte {
	if r < 0x7f {
		return byte(r)
	}
	if canvas.NoDots < r && r <= canvas.AllDots {
		return '*'
	}
	i := 0
	for _, glyph := range glyphs {
		if glyph == r {
			return asASCII[i]
		}
		i++
	}
	return '?'
}
