package views

import (
	"slices"

	"github.com/charmbracelet/bubbles/key"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// Help is a page that lists the keys of the pane beneath it, and those that work everywhere.
type Help struct {
	Here, Everywhere []pane.Action

	scroller widget.Scroller
}

// Actions scroll.
func (p *Help) Actions() []pane.Action { return p.scroller.Actions() }

// Draw ends with the legend of the bars.
func (p *Help) Draw(a canvas.Area) {
	const indent = 10
	p.scroller.Show(a, func(s *widget.Sheet) {
		writeKeys(s, "Keys here", p.Here)
		writeKeys(s, "Keys everywhere", p.Everywhere)
		s.Heading(theme.Strong.Text("A GPU's memory"), nil)
		s.Paragraph(theme.Yours.Text("■■").Add(theme.Others, "■■"), indent, theme.Plain, "used: yours first, then other people's")
		s.Paragraph(theme.Claimed.Text("□□□□"), indent, theme.Plain, "promised: claimed by a job that has not used it yet")
		s.Paragraph(theme.Faint.Text("╌╌╌╌"), indent, theme.Plain, "kept back: the headroom, and other programs' recent peaks")
		s.Paragraph(theme.Faint.Text("····"), indent, theme.Plain, "room: the largest claim that would fit now")
		s.Gap()
		s.Paragraph(nil, 0, theme.Faint, "Click a view, a GPU, a row, a heading or a hint. Pasted text opens the form. A dash is a value that cannot be read.")
	})
}

func writeKeys(s *widget.Sheet, title string, actions []pane.Action) {
	var bindings []key.Binding
	for _, action := range actions {
		if action.Help().Desc != "" {
			bindings = append(bindings, action.Binding)
		}
	}
	across := min(max((s.Area.Width-2)/theme.HelpColumn, 1), 4)
	lines := max(widget.CeilDiv(len(bindings), across), 1)
	s.Heading(theme.Strong.Text(title), nil)
	s.Take(lines).Paste(theme.Help().FullHelpView(slices.Collect(slices.Chunk(bindings, lines))))
	s.Gap()
}
