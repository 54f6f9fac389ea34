package ui

import (
	"slices"

	"github.com/charmbracelet/bubbles/key"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
)

const hintGap = 2

// A footer shows the keys that suit the moment. They seldom change, so it keeps what Bubbles has rendered.
type footer struct {
	hints    []key.Help
	rendered string
}

func (f *footer) draw(a canvas.Area, actions []pane.Action) {
	a = a.Inset(1)
	var hints []key.Help
	x := 0
	for _, action := range hintsThatFit(actions, a.Width) {
		hints = append(hints, key.Help{Key: action.Help().Key, Desc: action.Hint})
		a.Columns(x, hintWidth(action)).OnClick(action.Do)
		x += hintWidth(action) + hintGap
	}
	if !slices.Equal(hints, f.hints) {
		f.render(hints)
	}
	a.Paste(f.rendered)
}

func (f *footer) render(hints []key.Help) {
	bindings := make([]key.Binding, len(hints))
	for i, hint := range hints {
		bindings[i] = key.NewBinding(key.WithKeys(hint.Key), key.WithHelp(hint.Key, hint.Desc))
	}
	f.hints = hints
	f.rendered = theme.Help().ShortHelpView(bindings)
}

// hintsThatFit puts `add` first. It keeps the last two, which lead to all the rest, where Bubbles would cut them off.
func hintsThatFit(actions []pane.Action, width int) (hinted []pane.Action) {
	needed := -hintGap
	for _, action := range actions {
		switch action.Hint {
		case "":
			continue
		case addHint:
			hinted = slices.Insert(hinted, 0, action)
		default:
			hinted = append(hinted, action)
		}
		needed += hintWidth(action) + hintGap
	}
	for needed > width && len(hinted) > 2 {
		last := len(hinted) - 3
		needed -= hintWidth(hinted[last]) + hintGap
		hinted = slices.Delete(hinted, last, last+1)
	}
	return hinted
}

func hintWidth(action pane.Action) int { return canvas.Width(action.Help().Key) + 1 + len(action.Hint) }
