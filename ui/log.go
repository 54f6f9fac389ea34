package ui

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/charmbracelet/x/ansi"

	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
)

// While it follows, the page reads little, often. To look back it reads more, once.
const followedLines, keptLines = 200, 10_000

// logPage follows a job's output until the user scrolls up.
type logPage struct {
	job     api.Job
	earlier int // attempts before the last
	lines   []string
	shown   []string // those that pass the filter
	deep    bool     // the lines are all that is kept
	err     error
	poll    poller

	width, height int
	back          int // lines hidden below the screen
	filter        string
	cut           bool // long lines are cut, not wrapped
}

func (p *logPage) following() bool { return p.back == 0 && p.filter == "" }

func (p *logPage) refresh(m *model) tea.Cmd {
	deep := !p.following()
	if deep && p.deep {
		return nil
	}
	id, earlier := p.job.ID, p.earlier
	return fetch(m, &p.poll, func(ctx context.Context) (jobWithLog, error) {
		shown, err := showWithLog(ctx, m.options.Queue, id, earlier, choose(deep, keptLines, followedLines))
		for i, l := range shown.lines {
			shown.lines[i] = text.Clean(strings.ReplaceAll(l, "\t", "    "))
		}
		return shown, err
	}, func(shown jobWithLog, err error) time.Duration {
		m.unchanged = err == nil && p.err == nil && shown.State == p.job.State && slices.Equal(shown.lines, p.lines)
		if p.err = err; err == nil && earlier == p.earlier {
			p.job, p.lines, p.deep = shown.Job, shown.lines, deep
			p.setFilter(p.filter)
		}
		return choose(deep == p.following(), 0, nextBeat)
	})
}

func (p *logPage) setFilter(filter string) {
	words := filterWords(filter)
	p.filter, p.shown = filter, slices.DeleteFunc(slices.Clone(p.lines), func(l string) bool { return !matches(words, l) })
}

func (p *logPage) actions(m *model) []action {
	scroll := func(by int) {
		if p.following() {
			p.poll.hurry()
		}
		p.back = min(max(p.back-by, 0), keptLines)
	}
	attempt := func(by int) func() tea.Cmd {
		return just(func() {
			p.earlier, p.back, p.deep = max(min(p.earlier+by, p.job.Attempts-1), 0), 0, false
			p.poll.hurry()
		})
	}
	actions := append(scrollActions("scroll", p.height-1, scroll),
		bind("follow again", just(func() { p.back = 0; p.setFilter("") }), "f").hinted("follow", !p.following()),
		bind("show matching lines only", func() tea.Cmd {
			return m.open(newFilter(p.filter, func(filter string) { p.back = 0; p.setFilter(filter) }))
		}, "/").hinted("filter", true),
		bind("wrap or cut long lines", just(func() { p.cut = !p.cut }), "w").hinted(choose(p.cut, "wrap", "cut lines"), true),
		bind("earlier or later attempt", attempt(+1), "left", "[").named("←/→").hinted("attempt", p.job.Attempts > 1),
		bind("", attempt(-1), "right", "]"),
	)
	actions[0] = actions[0].named("↑/↓").hinted("scroll", true)
	return actions
}

// lastBack is how many lines are below the screen when the first is at its top.
func (p *logPage) lastBack() int {
	last, rows := len(p.shown), 0
	for _, l := range p.shown {
		if rows += len(p.rows(l)); rows > p.height {
			break
		}
		last--
	}
	return max(min(last, len(p.shown)-1), 0)
}

func (p *logPage) rows(l string) []string {
	if p.cut || len(l) <= p.width {
		return []string{l}
	}
	return strings.Split(ansi.Hardwrap(l, max(p.width, 2), true), "\n")
}

func (p *logPage) draw(_ *model, a canvas.Area) {
	body := a.Below(1)
	p.width, p.height = body.Width, body.Height
	back := min(p.back, p.lastBack())
	if p.deep {
		p.back = back
	}
	a.Rule(jobTitle("Log of job", &p.job), p.note(back))
	var rows []string
	for i := len(p.shown) - 1 - back; i >= 0 && len(rows) < body.Height; i-- {
		rows = append(p.rows(p.shown[i]), rows...)
	}
	for y, row := range rows[max(len(rows)-body.Height, 0):] {
		body.Put(0, y, plain, row)
	}
	switch {
	case p.err != nil:
		body.Rows(0, 1).Erase()
		body.Put(1, 0, bad, "✗ "+p.err.Error())
	case len(rows) > 0:
	case p.filter != "":
		body.Put(1, 0, faint, "No line matches the filter.")
	case p.job.Attempts == 0:
		body.Put(1, 0, faint, "It has not started. "+p.job.Reason)
	default:
		body.Put(1, 0, faint, "No output.")
	}
}

func (p *logPage) note(back int) (note line) {
	if p.job.Attempts > 1 {
		note = faint.Text(fmt.Sprintf("attempt %d/%d", p.job.Attempts-p.earlier, p.job.Attempts))
	}
	switch {
	case p.filter != "":
		return note.Then("  ", warning.Text("filter: "+p.filter))
	case len(p.lines) == keptLines && back == p.lastBack():
		return note.Then("  ", warning.Text(fmt.Sprintf("for more: cotenant logs %d", p.job.ID)))
	case back > 0:
		return note.Then("  ", warning.Text(text.Count(back, "line")+" below"))
	}
	return note.Then("  ", choose(p.job.State.Ended(), faint.Text("end"), good.Text("following")))
}
