package ui

import (
	"slices"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// helpPage lists the keys of the pane beneath it, and those that work everywhere.
type helpPage struct {
	scroller
	about pane
}

func (m *model) toggleHelp() tea.Cmd {
	if _, open := m.top().(*helpPage); open {
		return m.back()
	}
	return m.open(&helpPage{about: m.top()})
}

func (p *helpPage) actions(*model) []action { return p.scrollActions() }

func (p *helpPage) draw(m *model, a canvas.Area) {
	p.show(a, func(s *sheet) {
		writeKeys(s, "Keys here", p.about.actions(m))
		writeKeys(s, "Keys everywhere", m.globalActions())
		s.heading(strong.Text("A GPU's memory"), nil)
		s.paragraph(yours.Text("■■").Add(others, "■■"), 11, plain, "used: yours first, then other people's")
		s.paragraph(claimed.Text("□□□□"), 11, plain, "claimed by a job that has not used it yet")
		s.paragraph(faint.Text("╌╌╌╌"), 11, plain, "kept back: the headroom, and other programs' recent peaks")
		s.paragraph(faint.Text("····"), 11, plain, "room: the largest claim that would fit now")
		s.gap()
		s.paragraph(nil, 0, faint, "Click a tab, a GPU, a row, a heading or a hint. Pasted text opens the form. A dash is a value that cannot be read.")
	})
}

func writeKeys(s *sheet, title string, actions []action) {
	const columnWidth = 39
	actions = slices.DeleteFunc(actions, func(a action) bool { return a.Help().Desc == "" })
	s.heading(strong.Text(title), nil)
	across := min(max((s.area.Width-2)/columnWidth, 1), 4)
	a := s.take(ceilDiv(len(actions), across))
	for i, action := range actions {
		column := a.Columns(i/max(a.Height, 1)*columnWidth, columnWidth)
		column.Put(0, i%max(a.Height, 1), accent|strong, action.Help().Key)
		column.Put(10, i%max(a.Height, 1), plain, action.Help().Desc)
	}
	s.gap()
}
