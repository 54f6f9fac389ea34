package pane

import (
	"context"
	"slices"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// OpenWhenReady opens a dialog whose content has to be fetched first.
// The keys that are typed meanwhile go to it, where they would otherwise act on the queue.
func OpenWhenReady[T any](w *Window, ask func(context.Context) (T, error), build func(T) Dialog) {
	waiting := &placeholder{stack: &w.Stack}
	w.Open(waiting)
	Request(w, ask, func(answer T, err error) {
		if !slices.Contains(w.over, Pane(waiting)) {
			return
		}
		w.Close(waiting)
		if err != nil {
			w.Fail(err)
			return
		}
		w.Open(build(answer))
		w.keys = waiting.keys
		w.RefreshNow()
	})
}

type placeholder struct {
	stack *Stack
	keys  []tea.KeyMsg
}

func (p *placeholder) Type(key tea.KeyMsg) { p.keys = append(p.keys, key) }

func (p *placeholder) Actions() []Action {
	return []Action{Bind("", p.stack.Back, "esc").Hinted("close")}
}

func (p *placeholder) Draw(canvas.Area) {}
