package ui

import (
	"slices"
	"strconv"

	"github.com/charmbracelet/bubbles/key"
	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/form"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/views"
)

// actions are the keys that work now. Of two with the same key, the first wins.
func (m *model) actions() []pane.Action {
	if dialog, floats := m.window.Dialog(); floats {
		return dialog.Actions()
	}
	return append(m.window.Top().Actions(), m.globalActions()...)
}

const addHint = "add"

func (m *model) globalActions() []pane.Action {
	inView := m.window.Top() == m.window.View()
	digits := make([]pane.Action, len(m.views))
	for i, v := range m.views {
		digits[i] = pane.Bind("", func() { m.window.Show(v.Pane) }, strconv.Itoa(i+1))
	}
	digits[0].SetHelp("1-"+strconv.Itoa(len(m.views)), "go to a view")
	first := []pane.Action{
		pane.Bind("queue a command", m.forms.Add, "a").HintedIf(inView, addHint),
		pane.Bind("pause or resume the queue", m.queues.TogglePause, "p").HintedIf(len(m.queues.Paused()) > 0, "resume"),
		pane.Bind("change the thresholds", func() { form.OpenThresholds(m.window, m.settings) }, "t"),
		pane.Bind("next view", func() { m.turnView(+1) }, "tab"),
		pane.Bind("previous view", func() { m.turnView(-1) }, "shift+tab"),
	}
	last := []pane.Action{
		pane.Bind("mouse off, to copy text", m.toggleMouse, "m"),
		pane.Bind("draw the screen anew", m.display.Redraw, "ctrl+l"),
		pane.Bind("suspend", m.suspend, "ctrl+z"),
		pane.Bind("go back", m.window.Back, "esc").HintedIf(!inView, "back"),
		pane.Bind("this help", m.toggleHelp, "?", "f1").Hinted("help"),
		pane.Bind("go back, or quit; jobs go on", m.leave, "q").HintedIf(inView, "quit"),
	}
	return slices.Concat(first, digits, last)
}

func (m *model) turnView(by int) {
	current := slices.IndexFunc(m.views, func(v view) bool { return v.Pane == m.window.View() })
	next := (current + by + len(m.views)) % len(m.views)
	m.window.Show(m.views[next].Pane)
}

func (m *model) toggleHelp() {
	top := m.window.Top()
	if _, open := top.(*views.Help); open {
		m.window.Back()
		return
	}
	m.window.Open(&views.Help{Here: top.Actions(), Everywhere: m.globalActions()})
}

func (m *model) leave() {
	if m.window.Top() == m.window.View() {
		m.window.Run(tea.Quit)
		return
	}
	m.window.Back()
}

func (m *model) toggleMouse() {
	m.mouse = !m.mouse
	if m.mouse {
		m.window.Tell("The mouse is on.")
		return
	}
	m.window.Tell("The mouse is off, so it selects text. Press m to turn it on.")
}

func (m *model) suspend() {
	err := m.display.Suspend()
	if err != nil {
		m.window.Run(tea.Quit)
	}
}

func (m *model) press(pressed tea.KeyMsg) {
	m.window.Dismiss()
	dialog, typing := m.window.Dialog()
	switch {
	case pressed.Paste && typing:
		dialog.Type(pressed)
	case pressed.Paste:
		// Taken as keys, its letters would cancel and quit.
		m.forms.Add()
		m.press(pressed)
	case len(pressed.Runes) > 1:
		// Keys typed ahead, or over a slow link, arrive as one message.
		for _, r := range pressed.Runes {
			m.press(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune{r}})
		}
	case pressed.Type == tea.KeyCtrlC && typing:
		m.window.Back()
	case pressed.Type == tea.KeyCtrlC:
		m.window.Run(tea.Quit)
	default:
		m.act(pressed)
	}
}

func (m *model) act(pressed tea.KeyMsg) {
	for _, action := range m.actions() {
		if key.Matches(pressed, action.Binding) {
			action.Do()
			return
		}
	}
	if dialog, typing := m.window.Dialog(); typing {
		dialog.Type(pressed)
	}
}

func (m *model) point(event tea.MouseMsg) {
	_, typing := m.window.Dialog()
	switch {
	case event.Action != tea.MouseActionPress:
	case event.Button == tea.MouseButtonWheelUp && !typing:
		m.press(tea.KeyMsg{Type: tea.KeyUp})
	case event.Button == tea.MouseButtonWheelDown && !typing:
		m.press(tea.KeyMsg{Type: tea.KeyDown})
	case event.Button == tea.MouseButtonLeft:
		m.window.Dismiss()
		m.frame.Click(event.X, event.Y)
	}
}
