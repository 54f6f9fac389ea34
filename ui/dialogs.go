package ui

import (
	"slices"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// A confirmation asks before something that cannot be undone. Only y agrees, so a stray Enter does no harm.
type confirmation struct {
	title, question, detail string
	choices                 []string
	choice                  int
	then                    func(choice int) tea.Cmd
}

func (c *confirmation) typed(*model, tea.KeyMsg) {}

func (c *confirmation) actions(m *model) []action {
	turn := func(by int) func() tea.Cmd {
		return just(func() { c.choice = (c.choice + by + len(c.choices)) % max(len(c.choices), 1) })
	}
	return []action{
		bind("", turn(-1), "left", "shift+tab").named("←/→").hinted("choose", len(c.choices) > 0),
		bind("", turn(+1), "right", "tab"),
		bind("", func() tea.Cmd { m.close(c); return c.then(c.choice) }, "y", "Y").hinted("yes", true),
		bind("", m.back, "n", "N", "esc", "q").hinted("no", true),
	}
}

func (c *confirmation) draw(m *model, a canvas.Area) {
	width := min(60, a.Width-4)
	write := func(s *sheet) {
		s.paragraph(nil, 0, strong, c.question)
		if c.detail != "" {
			s.paragraph(nil, 0, plain, c.detail)
		}
		s.gap()
		row, x := s.take(1), 0
		for i, choice := range c.choices {
			end := row.Put(x, 0, choose(i == c.choice, chosen, plain), choose(i == c.choice, "● ", "○ ")+choice)
			m.onClick(row.Columns(x, end-x), just(func() { c.choice = i }))
			x = end + 2
		}
		row.WriteRight(0, (accent|strong).Text("y").Add(plain, " yes  ").Add(accent|strong, "n").Add(plain, " no"))
	}
	drawBox(a, c.title, width, warning, write)
}

// drawBox floats a sheet in a frame that is as tall as it needs.
func drawBox(a canvas.Area, title string, width int, style canvas.Style, write func(*sheet)) {
	measured := sheet{area: a.Sub(0, 0, width, 0).Scrolled(0)}
	write(&measured)
	write(&sheet{area: a.Box(title, width, measured.y, style)})
}

// A prompt reads one line at the foot of the screen.
type prompt struct {
	input  field
	accept func(typed string) (tea.Cmd, error)
	// change, if there is one, follows the typing, and gets back the first text when the prompt is dismissed.
	change func(typed string)
}

func newPrompt(label string, accept func(string) (tea.Cmd, error)) *prompt {
	return &prompt{input: newField(label, "", ""), accept: accept}
}

func newFilter(filter string, change func(string)) *prompt {
	return &prompt{input: newField("Filter", filter, ""), accept: func(string) (tea.Cmd, error) { return nil, nil }, change: change}
}

func (p *prompt) typed(_ *model, key tea.KeyMsg) {
	if p.input.press(key) && p.change != nil {
		p.change(p.input.value())
	}
}

func (p *prompt) actions(m *model) []action {
	accept := func() tea.Cmd {
		cmd, err := p.accept(p.input.value())
		if err != nil {
			return m.fail(err)
		}
		m.close(p)
		return cmd
	}
	dismiss := func() tea.Cmd {
		if p.change != nil {
			p.change(p.input.initial)
		}
		return m.back()
	}
	return []action{bind("", accept, "enter").hinted("accept", true), bind("", dismiss, "esc").hinted("dismiss", true)}
}

func (p *prompt) draw(_ *model, a canvas.Area) {
	a = a.Below(a.Height - 1)
	a.Erase()
	x := a.Put(1, 0, accent|strong, p.input.label+": ")
	p.input.draw(a.Columns(x, a.Width-x-1), true)
}

// An interlude stands in for a form whose content is on its way. It keeps the keys that are typed meanwhile,
// which would otherwise act on the queue.
type interlude struct {
	keys []tea.KeyMsg
}

func (i *interlude) typed(_ *model, key tea.KeyMsg) {
	i.keys = append(i.keys, key)
}

func (i *interlude) actions(m *model) []action {
	return []action{bind("", m.back, "esc").hinted("close", true)}
}

func (i *interlude) draw(*model, canvas.Area) {}

func (i *interlude) giveWayTo(m *model, p pane) tea.Cmd {
	if !slices.Contains(m.stack, pane(i)) {
		return nil
	}
	m.close(i)
	m.stack = append(m.stack, p)
	var cmds []tea.Cmd
	for _, key := range i.keys {
		cmds = append(cmds, m.pressed(key))
	}
	return tea.Batch(append(cmds, m.refreshTop())...)
}
