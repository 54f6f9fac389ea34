package pane

import (
	"strings"
	"time"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

const goodNewsLasts = 4 * time.Second

// A Notice is shown above the footer until the next key. Good news goes by itself.
type Notice struct {
	paragraphs []string
	mark       string
	style      canvas.Style
	until      time.Time
}

// Tell gives good news.
func (n *Notice) Tell(news string) {
	*n = Notice{paragraphs: []string{news}, mark: "✓", style: theme.Good, until: time.Now().Add(goodNewsLasts)}
}

// Warn gives remarks, one to a line.
func (n *Notice) Warn(remarks ...string) {
	*n = Notice{paragraphs: remarks, mark: "!", style: theme.Warning}
}

// Fail gives an error.
func (n *Notice) Fail(err error) {
	*n = Notice{paragraphs: strings.Split(err.Error(), "\n"), mark: "!", style: theme.Bad}
}

// Dismiss takes the notice away.
func (n *Notice) Dismiss() { *n = Notice{} }

// DrawNotice covers the foot of the area.
func (n *Notice) DrawNotice(a canvas.Area, now time.Time) {
	expired := !n.until.IsZero() && now.After(n.until)
	if len(n.paragraphs) == 0 || expired {
		return
	}
	var lines []string
	for _, paragraph := range n.paragraphs {
		lines = append(lines, canvas.Wrap(paragraph, a.Width-4)...)
	}
	a = a.Below(a.Height - min(len(lines), max(a.Height/2, 1)))
	a.Erase()
	a.Put(1, 0, n.style.Bold(), n.mark)
	for y, line := range lines {
		a.Put(3, y, n.style, line)
	}
}
