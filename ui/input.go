package ui

import (
	"slices"
	"strconv"

	"github.com/charmbracelet/bubbles/key"
	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// An action is what some keys do.
type action struct {
	key.Binding
	// hint is its word in the footer, where it is shown when it suits what is selected.
	hint string
	do   func() tea.Cmd
}

// bind makes an action. The first key is the one that the help shows, and an empty help hides it there.
func bind(help string, do func() tea.Cmd, keys ...string) action {
	return action{Binding: key.NewBinding(key.WithKeys(keys...), key.WithHelp(keyName(keys[0]), help)), do: do}
}

func keyName(key string) string {
	switch key {
	case "up":
		return "↑"
	case "down":
		return "↓"
	case "left":
		return "←"
	case "right":
		return "→"
	case " ":
		return "space"
	}
	return key
}

// named gives the keys another name in the help, to cover the hidden action that is their opposite.
func (a action) named(keys string) action {
	a.SetHelp(keys, a.Help().Desc)
	return a
}

func (a action) hinted(hint string, suits bool) action {
	if suits {
		a.hint = hint
	}
	return a
}

// just makes an action's body from a step that has nothing to wait for.
func just(step func()) func() tea.Cmd {
	return func() tea.Cmd {
		step()
		return nil
	}
}

func (m *model) globalActions() []action {
	turn := func(by int) func() tea.Cmd {
		return just(func() { m.showTab(m.tabs[(m.tab+by+len(m.tabs))%len(m.tabs)].pane) })
	}
	paused := m.queue.listing.Paused
	actions := []action{
		bind("queue a command", func() tea.Cmd { return m.open(newAddForm(m)) }, "a").hinted("add", len(m.stack) == 0),
		bind("pause or resume the queue", func() tea.Cmd { return m.setPaused(!paused) }, "p").hinted("resume", paused),
		bind("change the thresholds", m.openThresholds, "t"),
		bind("next tab", turn(+1), "tab"),
		bind("previous tab", turn(-1), "shift+tab"),
	}
	for i, t := range m.tabs {
		actions = append(actions, bind("", just(func() { m.showTab(t.pane) }), strconv.Itoa(i+1)))
	}
	actions[len(actions)-len(m.tabs)].SetHelp("1-"+strconv.Itoa(len(m.tabs)), "go to a tab")
	return append(actions,
		bind("mouse off, to copy text", m.toggleMouse, "m"),
		bind("draw the screen anew", just(m.display.Redraw), "ctrl+l"),
		bind("suspend", m.suspend, "ctrl+z"),
		bind("go back", m.back, "esc").hinted("back", len(m.stack) > 0),
		bind("this help", m.toggleHelp, "?", "f1").hinted("help", true),
		bind("go back, or quit; jobs go on", m.leave, "q").hinted("quit", len(m.stack) == 0),
	)
}

func (m *model) actions() []action {
	if _, floats := m.top().(dialog); floats {
		return m.top().actions(m)
	}
	return append(m.top().actions(m), m.globalActions()...)
}

func (m *model) back() tea.Cmd {
	m.close(m.top())
	return nil
}

func (m *model) leave() tea.Cmd {
	if len(m.stack) > 0 {
		return m.back()
	}
	return tea.Quit
}

func (m *model) toggleMouse() tea.Cmd {
	m.mouse = !m.mouse
	m.tell(choose(m.mouse, "The mouse is on.", "The mouse is off, so it selects text. Press m to turn it on."))
	return nil
}

func (m *model) suspend() tea.Cmd {
	if m.display.Suspend() != nil {
		return tea.Quit
	}
	return nil
}

func (m *model) pressed(pressed tea.KeyMsg) tea.Cmd {
	m.notice = notice{}
	d, typing := m.top().(dialog)
	switch {
	case pressed.Paste && typing:
		d.typed(m, pressed)
		return nil
	case pressed.Paste:
		// Taken as keys, its letters would cancel and quit.
		form := newAddForm(m)
		form.typed(m, pressed)
		return m.open(form)
	case len(pressed.Runes) > 1:
		// Keys typed ahead, or over a slow link, arrive as one message.
		cmds := make([]tea.Cmd, len(pressed.Runes))
		for i, r := range pressed.Runes {
			cmds[i] = m.pressed(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune{r}})
		}
		return tea.Batch(cmds...)
	case pressed.Type == tea.KeyCtrlC && typing:
		return m.back()
	case pressed.Type == tea.KeyCtrlC:
		return tea.Quit
	}
	for _, a := range m.actions() {
		if key.Matches(pressed, a.Binding) {
			return a.do()
		}
	}
	if typing {
		d.typed(m, pressed)
	}
	return nil
}

// A target is a place that can be clicked.
type target struct {
	area canvas.Area
	do   func() tea.Cmd
}

func (m *model) onClick(a canvas.Area, do func() tea.Cmd) {
	m.targets = append(m.targets, target{a, do})
}

func (m *model) pointed(event tea.MouseMsg) tea.Cmd {
	_, floats := m.top().(dialog)
	switch {
	case event.Action != tea.MouseActionPress:
	case event.Button == tea.MouseButtonWheelUp && !floats:
		return m.pressed(tea.KeyMsg{Type: tea.KeyUp})
	case event.Button == tea.MouseButtonWheelDown && !floats:
		return m.pressed(tea.KeyMsg{Type: tea.KeyDown})
	case event.Button == tea.MouseButtonLeft:
		m.notice = notice{}
		for _, t := range slices.Backward(m.targets) {
			if t.area.Contains(event.X, event.Y) {
				return t.do()
			}
		}
	}
	return nil
}
