// Package canvas is a grid of terminal cells to draw on. All text goes through Put, which cleans and clips it,
// so no pane can spill over its edge or pass a control character to the terminal.
//
// Panes draw on it, and not into Lip Gloss's strings, where a table costs some forty times as much (widget's BenchmarkTable).
package canvas

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"cotenant/internal/base/text"
)

// A Cell holds one character. The cell after a wide one has no Rune.
type Cell struct {
	Rune  rune
	Mark  rune // a combining accent, or 0
	Style Style
}

// Blank is an empty cell.
var Blank = Cell{Rune: ' '}

// A Canvas is a whole screen, row after row.
type Canvas struct {
	Width, Height int
	Cells         []Cell

	targets []target
}

// Clear blanks the canvas at a size, and returns all of it.
func (c *Canvas) Clear(width, height int) Area {
	c.Width, c.Height = max(width, 0), max(height, 0)
	c.ForgetClicks()
	if size := c.Width * c.Height; size != len(c.Cells) {
		c.Cells = make([]Cell, size)
	}
	for i := range c.Cells {
		c.Cells[i] = Blank
	}
	return Area{canvas: c, Width: c.Width, Height: c.Height, end: c.Height}
}

// Row returns the cells of one line.
func (c *Canvas) Row(y int) []Cell { return c.Cells[y*c.Width : (y+1)*c.Width] }

// String is the text without its styles.
func (c *Canvas) String() string {
	lines := make([]string, c.Height)
	for y := range lines {
		var line []byte
		for _, cell := range c.Row(y) {
			line = cell.Append(line)
		}
		lines[y] = strings.TrimRight(string(line), " ")
	}
	return strings.Join(lines, "\n")
}

// Append adds the cell's text as UTF-8.
func (c Cell) Append(to []byte) []byte {
	if c.Rune != 0 {
		to = utf8.AppendRune(to, c.Rune)
	}
	if c.Mark != 0 {
		to = utf8.AppendRune(to, c.Mark)
	}
	return to
}

// An Area is a rectangle of a canvas. Its methods count from its own corner, and ignore what falls outside it.
type Area struct {
	canvas        *Canvas
	left, top     int
	Width, Height int
	// Only the canvas's rows from first to before end are drawn on. A scrolled area reaches past them.
	first, end int
}

// Sub is the part of a rectangle that lies inside the area.
func (a Area) Sub(x, y, width, height int) Area {
	right, bottom := min(x+width, a.Width), min(y+height, a.Height)
	x, y = min(max(x, 0), a.Width), min(max(y, 0), a.Height)
	return Area{a.canvas, a.left + x, a.top + y, max(right-x, 0), max(bottom-y, 0), a.first, a.end}
}

// Scrolled is an endless area, of which this one shows the lines from offset on.
func (a Area) Scrolled(offset int) Area {
	a.first = max(a.first, a.top)
	a.end = min(a.end, a.top+a.Height)
	a.top -= offset
	a.Height = math.MaxInt32
	return a
}

// row is nil for a line that is not shown.
func (a Area) row(y int) []Cell {
	if y < 0 || y >= a.Height || a.top+y < a.first || a.top+y >= a.end {
		return nil
	}
	return a.canvas.Row(a.top + y)
}

// Rows is a band of whole lines.
func (a Area) Rows(y, height int) Area { return a.Sub(0, y, a.Width, height) }

// Below leaves out the first lines.
func (a Area) Below(y int) Area { return a.Rows(y, a.Height-y) }

// Columns is a band of whole columns.
func (a Area) Columns(x, width int) Area { return a.Sub(x, 0, width, a.Height) }

// Inset leaves out columns on both sides.
func (a Area) Inset(margin int) Area { return a.Columns(margin, a.Width-2*margin) }

func (a Area) set(x, y int, cell Cell) {
	a.setIn(a.row(y), x, cell)
}

func (a *Area) setIn(row []Cell, x int, cell Cell) {
	if x < 0 || x >= a.Width || row == nil {
		return
	}
	x += a.left
	// Half of a wide character cannot be shown.
	if row[x].Rune == 0 && cell.Rune != 0 {
		row[x-1] = Blank
	}
	if x+1 < len(row) && row[x+1].Rune == 0 {
		row[x+1] = Blank
	}
	row[x] = cell
}

// Repeat draws one of our own glyphs n times, and returns the column after the last.
func (a Area) Repeat(x, y, n int, glyph rune, style Style) int {
	row := a.row(y)
	for end := x + n; x < end; x++ {
		a.setIn(row, x, Cell{Rune: glyph, Style: style})
	}
	return x
}

// Erase blanks the area.
func (a Area) Erase() {
	for y := range a.Height {
		a.Repeat(0, y, a.Width, ' ', Plain)
	}
}

// Restyle gives all of the area one style.
func (a Area) Restyle(style Style) {
	for y := range a.Height {
		row := a.row(y)
		if row == nil {
			continue
		}
		for x := range a.Width {
			row[a.left+x].Style = style
		}
	}
}

// longestShown bounds the cost of a text, such as a command of a megabyte. No line is so wide.
const longestShown = 4096

func shown(untrusted string) string { return text.Clean(untrusted[:min(len(untrusted), longestShown)]) }

// Put draws untrusted text, with an ellipsis where the area cuts it, and returns the column after it.
func (a Area) Put(x, y int, style Style, untrusted string) int {
	row := a.row(y)
	if row == nil || x < 0 {
		return x
	}
	last := -1
	for _, r := range shown(untrusted) {
		width := RuneWidth(r)
		switch {
		case width == 0:
			// A variation selector changes a character's width on some terminals only.
			if last >= 0 && unicode.Is(unicode.Mn, r) && !unicode.Is(unicode.Variation_Selector, r) {
				row[a.left+last].Mark = r
			}
			continue
		case x+width > a.Width:
			if x <= a.Width {
				a.setIn(row, a.Width-1, Cell{Rune: '…', Style: style})
			}
			return max(x, a.Width+1)
		}
		a.setIn(row, x, Cell{Rune: r, Style: style})
		if width == 2 {
			a.setIn(row, x+1, Cell{Style: style})
		}
		last = x
		x += width
	}
	return x
}

// RuneWidth is how many cells a character takes.
func RuneWidth(r rune) int {
	if r < 0x7f || r == '·' || r == '°' || ('─' <= r && r <= '◯') {
		return 1
	}
	return min(ansi.StringWidth(string(r)), 2)
}

// Width is how many cells Put would take.
func Width(untrusted string) (width int) {
	for _, r := range shown(untrusted) {
		width += RuneWidth(r)
	}
	return width
}
