// Package pane says what a pane is, and holds the little that all panes share.
package pane

import (
	"context"
	"slices"

	"github.com/charmbracelet/bubbles/key"
	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// A Pane is a view, a page on top of one, or a dialog. It owns its state.
type Pane interface {
	Draw(canvas.Area)
	// Actions are its keys. The footer and the help are made from them.
	Actions() []Action
}

// A Dialog floats over what is beneath, and gets every key that is none of its actions.
type Dialog interface {
	Pane
	Type(tea.KeyMsg)
}

// A Refresher fetches what it shows. It is asked after each key and each tick while it is shown.
type Refresher interface {
	Refresh()
}

// A LiveRefresher shows something that changes several times a second, so ticks come faster while it is on top.
type LiveRefresher interface {
	Refresher
	Live()
}

// A Window is what any pane may do: open another, tell the user something, and have work done off the loop.
type Window struct {
	Stack
	Notice
	Loop
}

// NewWindow gives a window whose requests end with the context.
func NewWindow(ctx context.Context) *Window {
	return &Window{Loop: Loop{ctx: ctx}}
}

// Announce gives what tells how a change went.
func (w *Window) Announce(news string) func(error) {
	return func(err error) {
		if err != nil {
			w.Fail(err)
			return
		}
		w.Tell(news)
	}
}

// A Stack is the view that is shown, and the panes that are open over it.
type Stack struct {
	view Pane
	over []Pane
}

// Show changes the view, and closes all that was open.
func (s *Stack) Show(view Pane) {
	s.view = view
	s.over = nil
}

// Replace changes the view under all that is open.
func (s *Stack) Replace(view Pane) { s.view = view }

// View is the pane at the bottom.
func (s *Stack) View() Pane { return s.view }

// Top is the pane that has the keys.
func (s *Stack) Top() Pane {
	if len(s.over) == 0 {
		return s.view
	}
	return s.over[len(s.over)-1]
}

// Dialog is the top pane, if that is a dialog.
func (s *Stack) Dialog() (Dialog, bool) {
	dialog, floats := s.Top().(Dialog)
	return dialog, floats
}

// Page is the topmost pane that is no dialog.
func (s *Stack) Page() Pane {
	for _, p := range slices.Backward(s.over) {
		if _, floats := p.(Dialog); !floats {
			return p
		}
	}
	return s.view
}

// Open puts a pane on top.
func (s *Stack) Open(p Pane) { s.over = append(s.over, p) }

// Close takes a pane away.
func (s *Stack) Close(p Pane) {
	s.over = slices.DeleteFunc(s.over, func(open Pane) bool { return open == p })
}

// Back closes the top pane, unless it is the view.
func (s *Stack) Back() { s.Close(s.Top()) }

// An Action is what some keys do.
type Action struct {
	key.Binding
	// Hint is its word in the footer, where it is shown when it suits what is selected.
	Hint string
	Do   func()
}

var keyNames = map[string]string{"up": "↑", "down": "↓", "left": "←", "right": "→", " ": "space"}

// Bind makes an action. The first key is the one that the help shows, and an empty help hides it there.
func Bind(help string, do func(), keys ...string) Action {
	name, renamed := keyNames[keys[0]]
	if !renamed {
		name = keys[0]
	}
	return Action{Binding: key.NewBinding(key.WithKeys(keys...), key.WithHelp(name, help)), Do: do}
}

// Named gives the keys another name in the help, to cover the hidden action that is their opposite.
func (a Action) Named(keys string) Action {
	a.SetHelp(keys, a.Help().Desc)
	return a
}

// Hinted puts the action in the footer.
func (a Action) Hinted(hint string) Action { return a.HintedIf(true, hint) }

// HintedIf puts the action in the footer if it suits the moment.
func (a Action) HintedIf(suits bool, hint string) Action {
	if suits {
		a.Hint = hint
	}
	return a
}
