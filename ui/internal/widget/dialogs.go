package widget

import (
	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
)

// DrawDialog dims the area, and floats a sheet in its middle, in a frame that is as tall as the sheet needs.
func DrawDialog(a canvas.Area, title string, width int, style canvas.Style, write func(*Sheet)) {
	measured := Sheet{Area: a.Sub(0, 0, width, 0).Scrolled(0)}
	write(&measured)

	frame := theme.Dialog(style)
	height := min(measured.Used, a.Height-frame.GetVerticalFrameSize())
	outerWidth := width + frame.GetHorizontalFrameSize()
	outerHeight := height + frame.GetVerticalFrameSize()
	left := max((a.Width-outerWidth)/2, 0)
	box := a.Sub(left, (a.Height-outerHeight)/2, outerWidth, outerHeight)
	if outerWidth > a.Width {
		frame = frame.UnsetMargins()
	}
	a.Restyle(theme.Faint)
	box.Erase()
	box.Paste(frame.Width(width + frame.GetHorizontalPadding()).Height(height).Render(""))

	inside := box.Columns(frame.GetHorizontalFrameSize()/2, width)
	inside.Put(0, 0, style.Bold(), " "+title+" ")
	write(&Sheet{Area: inside.Rows(1, height)})
}

// A Question is asked before something that cannot be undone.
type Question struct {
	Title, Text, Detail string
	// Choices, if there are any, are the ways to do it.
	Choices []string
	Agreed  func(choice int)
}

// Confirm asks a question. Only y agrees, so a stray Enter does no harm.
func Confirm(stack *pane.Stack, question Question) {
	stack.Open(&confirmation{Question: question, stack: stack})
}

type confirmation struct {
	Question
	stack  *pane.Stack
	choice int
}

func (c *confirmation) Type(tea.KeyMsg) {}

func (c *confirmation) Actions() []pane.Action {
	return []pane.Action{
		pane.Bind("", func() { c.turn(-1) }, "left", "shift+tab").Named("←/→").HintedIf(len(c.Choices) > 0, "choose"),
		pane.Bind("", func() { c.turn(+1) }, "right", "tab"),
		pane.Bind("", c.agree, "y", "Y").Hinted("yes"),
		pane.Bind("", c.stack.Back, "n", "N", "esc", "q").Hinted("no"),
	}
}

func (c *confirmation) turn(by int) {
	if n := len(c.Choices); n > 0 {
		c.choice = (c.choice + by + n) % n
	}
}

func (c *confirmation) agree() {
	c.stack.Close(c)
	c.Agreed(c.choice)
}

func (c *confirmation) Draw(a canvas.Area) {
	DrawDialog(a, c.Title, min(60, a.Width-4), theme.Warning, func(s *Sheet) {
		s.Paragraph(nil, 0, theme.Strong, c.Text)
		if c.Detail != "" {
			s.Paragraph(nil, 0, theme.Plain, c.Detail)
		}
		s.Gap()
		row := c.drawChoices(s)
		row.WriteRight(0, theme.Key.Text("y").Add(theme.Plain, " yes  ").Add(theme.Key, "n").Add(theme.Plain, " no"))
	})
}

// drawChoices returns its last row, which has room left for the answers.
func (c *confirmation) drawChoices(s *Sheet) canvas.Area {
	a := s.Take(1)
	x := 0
	for i, choice := range c.Choices {
		button := theme.Plain.Text("○ " + choice)
		if i == c.choice {
			button = theme.Chosen.Text("● " + choice)
		}
		if x > 0 && x+button.Width() > a.Width-len(" y yes  n no") {
			a = s.Take(1)
			x = 0
		}
		end := a.Write(x, 0, button)
		a.Columns(x, end-x).OnClick(func() { c.choice = i })
		x = end + 2
	}
	return a
}

// A prompt reads one line at the foot of the screen.
type prompt struct {
	field           Field
	accept, dismiss func()
	typed           func()
}

// NewPrompt stays open, with the error as a notice, until accept takes what was typed.
func NewPrompt(w *pane.Window, label string, accept func(typed string) error) pane.Dialog {
	p := &prompt{field: NewField(label, "", ""), dismiss: w.Back, typed: func() {}}
	p.accept = func() {
		if err := accept(p.field.Value()); err != nil {
			w.Fail(err)
			return
		}
		w.Close(p)
	}
	return p
}

// NewFilterPrompt sets a filter as it is typed, and puts the old one back if it is dismissed.
func NewFilterPrompt(stack *pane.Stack, old Filter, set func(Filter)) pane.Dialog {
	p := &prompt{field: NewField("Filter", old.typed, ""), accept: stack.Back}
	p.typed = func() { set(NewFilter(p.field.Value())) }
	p.dismiss = func() {
		set(old)
		stack.Back()
	}
	return p
}

func (p *prompt) Type(key tea.KeyMsg) {
	changed := p.field.Press(key)
	if changed {
		p.typed()
	}
}

func (p *prompt) Actions() []pane.Action {
	return []pane.Action{
		pane.Bind("", p.accept, "enter").Hinted("accept"),
		pane.Bind("", p.dismiss, "esc").Hinted("dismiss"),
	}
}

func (p *prompt) Draw(a canvas.Area) {
	a = a.Below(a.Height - 1)
	a.Erase()
	x := a.Put(1, 0, theme.Key, p.field.Label+": ")
	p.field.draw(a.Columns(x, a.Width-x-1), true)
}
