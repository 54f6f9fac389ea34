package widget

import (
	"math"
	"strings"

	"github.com/charmbracelet/bubbles/viewport"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
)

// A Scroller is the position in something longer than its place.
// The viewport holds blank lines and the canvas draws the real ones, since its View costs twenty times as much (BenchmarkScroll).
type Scroller struct {
	viewport.Model
}

// Fit says how many lines there are, and how many are shown.
func (s *Scroller) Fit(lines, height int) {
	s.Height = height
	if lines != s.TotalLineCount() {
		s.SetContent(strings.Repeat("\n", max(lines-1, 0)))
	}
	s.SetYOffset(s.YOffset)
}

// Below is how many lines are hidden below.
func (s *Scroller) Below() int { return max(s.TotalLineCount()-s.Height-s.YOffset, 0) }

// Actions are the keys that scroll.
func (s *Scroller) Actions() []pane.Action {
	actions := moveActions("scroll", s.Height-1, func(lines int) { s.SetYOffset(s.YOffset + lines) })
	actions[0] = actions[0].Named("↑/↓").HintedIf(s.TotalLineCount() > s.Height, "scroll")
	return actions
}

// Show draws what `write` puts on a sheet.
func (s *Scroller) Show(a canvas.Area, write func(*Sheet)) {
	offset := s.YOffset
	sheet := Sheet{Area: a.Scrolled(offset)}
	write(&sheet)
	// Its length is known only once it has been written.
	s.Fit(sheet.Used, a.Height)
	if s.YOffset != offset {
		a.Erase()
		write(&Sheet{Area: a.Scrolled(s.YOffset)})
	}
	if !s.AtBottom() {
		a.WriteRight(a.Height-1, theme.Accent.Text(" ↓ more "))
	}
}

// moveActions are the keys that move through anything long.
func moveActions(verb string, page int, move func(lines int)) []pane.Action {
	by := func(lines int) func() { return func() { move(lines) } }
	page = max(page, 1)
	return []pane.Action{
		pane.Bind(verb, by(-1), "up", "k").Named("↑/↓ k/j"),
		pane.Bind("", by(+1), "down", "j"),
		pane.Bind(verb+" by a page", by(-page), "pgup", "ctrl+b").Named("pgup/pgdn"),
		pane.Bind("", by(+page), "pgdown", "ctrl+f"),
		pane.Bind("first, last", by(-math.MaxInt32), "g", "home").Named("g/G"),
		pane.Bind("", by(+math.MaxInt32), "G", "end"),
	}
}
