package ui

import (
	"slices"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

func (m *model) drawHeader(a canvas.Area) {
	a = a.Inset(1)
	var right line
	if m.options.Label != "" {
		right = (warning | strong).Text(m.options.Label)
	}
	if a.Width >= 72+right.Width() || len(right) == 0 {
		right = right.Then("  ", faint.Text(m.now.Format("15:04")))
	}
	a = a.Columns(0, a.WriteRight(0, right)-1)
	x := 0
	if a.Width >= 62 {
		x = a.Put(0, 0, strong, "cotenant") + 1
	}
	for i, t := range m.tabs {
		title, style, start := " "+t.title+" ", plain, x
		if i == m.tab {
			style = chosen | strong
		} else if a.Width < 52 {
			continue
		}
		if a.Width >= 84 {
			x = a.Put(x+1, 0, choose(i == m.tab, chosen, faint), " "+strconv.Itoa(i+1))
		}
		x = a.Put(x, 0, style, title)
		m.onClick(a.Columns(start, x-start), just(func() { m.showTab(t.pane) }))
	}
}

// drawFooter shows the hints that fit. The last two, which lead to all the rest, always stay.
func (m *model) drawFooter(a canvas.Area) {
	a = a.Inset(1)
	hinted := slices.DeleteFunc(m.actions(), func(a action) bool { return a.hint == "" })
	if add := slices.IndexFunc(hinted, func(a action) bool { return a.hint == "add" }); add > 0 {
		hinted = slices.Concat(hinted[add:add+1], hinted[:add], hinted[add+1:])
	}
	hint := func(a action) line { return (accent | strong).Text(a.Help().Key).Add(plain, " "+a.hint) }
	width := -2
	for _, action := range hinted {
		width += hint(action).Width() + 2
	}
	for width > a.Width && len(hinted) > 2 {
		last := len(hinted) - 3
		width -= hint(hinted[last]).Width() + 2
		hinted = slices.Delete(hinted, last, last+1)
	}
	x := 0
	for _, action := range hinted {
		end := a.Write(x, 0, hint(action))
		m.onClick(a.Columns(x, end-x), action.do)
		x = end + 2
	}
}

// A notice is shown above the footer until the next key. Good news goes by itself.
type notice struct {
	text  string
	style canvas.Style
	until time.Time
}

func (m *model) tell(news string) { m.notice = notice{news, good, m.now.Add(4 * time.Second)} }

func (m *model) warn(remarks ...string) {
	m.notice = notice{text: strings.Join(remarks, "\n"), style: warning}
}

func (m *model) fail(err error) tea.Cmd {
	m.notice = notice{text: err.Error(), style: bad}
	return nil
}

func (n notice) draw(now time.Time, a canvas.Area) {
	if n.text == "" || (!n.until.IsZero() && now.After(n.until)) {
		return
	}
	var lines []string
	for paragraph := range strings.SplitSeq(n.text, "\n") {
		lines = append(lines, canvas.Wrap(paragraph, a.Width-4)...)
	}
	a = a.Below(a.Height - min(len(lines), max(a.Height/2, 1)))
	a.Erase()
	a.Put(1, 0, n.style|strong, choose(n.style == good, "✓", "!"))
	for y, text := range lines {
		a.Put(3, y, n.style, text)
	}
}
