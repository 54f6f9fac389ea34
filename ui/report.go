package ui

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/report"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
)

// spans are the lengths of time that the report and the history can cover.
var spans = [...]time.Duration{10 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour, 30 * 24 * time.Hour}

// A spanChoice is an index of spans.
type spanChoice int

func (c spanChoice) duration() time.Duration { return spans[c] }

func (c *spanChoice) actions(changed func()) []action {
	step := func(by spanChoice) func() tea.Cmd {
		return just(func() {
			*c = min(max(*c+by, 0), spanChoice(len(spans)-1))
			changed()
		})
	}
	return []action{bind("cover less or more time", step(-1), "+", "=").named("+/-").hinted("zoom", true), bind("", step(+1), "-")}
}

// reportTab is what `cotenant report` prints.
type reportTab struct {
	scroller
	span  spanChoice
	width int
	lines []string
	err   error
	poll  poller
}

func (t *reportTab) actions(*model) []action {
	actions := t.scrollActions()
	actions[0] = actions[0].named("↑/↓").hinted("scroll", true)
	return append(actions, t.span.actions(t.poll.hurry)...)
}

func (t *reportTab) refresh(m *model) tea.Cmd {
	if t.width != m.width-2 {
		t.width = m.width - 2
		t.poll.hurry()
	}
	now, since, width := m.now, m.now.Add(-t.span.duration()), max(t.width, 20)
	return fetch(m, &t.poll, func(ctx context.Context) ([]string, error) {
		listing, err := m.options.Queue.List(ctx, report.Query(since))
		if err != nil && !errors.Is(err, api.ErrNoDaemon) {
			return nil, err
		}
		lines := report.Gather(m.options.Paths, listing, since, now).Lines(width, !text.InUTF8(os.Getenv))
		if err != nil {
			lines = []string{"The daemon is not running, so there are no jobs to report on."}
		}
		return lines, nil
	}, func(lines []string, err error) time.Duration {
		t.lines, t.err = lines, err
		// A report on many jobs is dear, so it gets a hundredth of the time at most.
		return max(3*time.Second, min(100*m.now.Sub(now), time.Minute))
	})
}

func (t *reportTab) draw(_ *model, a canvas.Area) {
	a.Rule(strong.Text("Report"), faint.Text("the last "+config.FormatDuration(t.span.duration())))
	t.show(a.Below(1), func(s *sheet) {
		if t.err != nil {
			s.paragraph((bad | strong).Text("✗"), 2, bad, t.err.Error())
		} else if t.lines == nil {
			s.line(faint.Text("Gathering…"))
		}
		for i, l := range t.lines {
			if i > 0 && t.lines[i-1] == "" {
				s.heading(choose(l == "Failed", bad|strong, strong).Text(l), nil)
			} else if before, chart, found := strings.Cut(l, " util "); found && strings.ContainsAny(chart, "▁▂▃▄▅▆▇█") {
				s.line(plain.Text(before+" util ").Add(accent, chart))
			} else {
				s.line(plain.Text(l))
			}
		}
	})
}
