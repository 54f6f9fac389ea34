package jobs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// While it follows, the page reads little, often. To look back it reads more, once.
const (
	followedLines = 200
	keptLines     = 10_000
)

// logPage follows a job's output until the user scrolls up.
type logPage struct {
	logs    Logs
	queue   *queue.Queue
	job     api.Job
	earlier int // attempts before the last
	lines   []string
	deep    bool // the lines are all that is kept
	err     error
	poller  pane.Poller

	filter   widget.Filter
	cut      bool     // long lines are cut, not wrapped
	rows     []string // the lines that pass the filter, as they are shown
	width    int
	scroller widget.Scroller
}

// Live has the page refreshed several times a second.
func (p *logPage) Live() {}

func (p *logPage) following() bool { return p.scroller.AtBottom() && p.filter.Empty() }

func (p *logPage) Refresh() {
	deep := !p.following()
	if deep && p.deep {
		return
	}
	if deep != p.deep {
		p.poller.Hurry()
	}
	lines := followedLines
	if deep {
		lines = keptLines
	}
	earlier := p.earlier
	p.logs.poll(&p.poller, p.queue, p.job.ID, earlier, lines, func(t tail, err error) {
		same := t.State == p.job.State && slices.Equal(t.lines, p.lines)
		if same && err == nil && p.err == nil {
			p.logs.Window.SkipFrame()
		}
		p.err = err
		// The user may have scrolled, or chosen another attempt, since it was asked for.
		if earlier != p.earlier || deep == p.following() {
			p.poller.Hurry()
			return
		}
		if err != nil {
			return
		}
		p.job = t.Job
		p.deep = deep
		if !same {
			p.lines = t.lines
			p.layOut(p.scroller.Height)
		}
	})
}

// layOut makes the rows anew. Older ones come in above, so the place is kept from the bottom, unless it is the very top.
func (p *logPage) layOut(height int) {
	atTop := p.scroller.AtTop() && !p.scroller.AtBottom()
	below := p.scroller.Below()
	p.rows = nil
	for _, line := range p.lines {
		line = text.Clean(strings.ReplaceAll(line, "\t", "    "))
		switch {
		case !p.filter.Matches(line):
		case p.cut || len(line) <= p.width || p.width < 2:
			p.rows = append(p.rows, line)
		default:
			p.rows = append(p.rows, strings.Split(ansi.Hardwrap(line, p.width, true), "\n")...)
		}
	}
	p.scroller.Fit(len(p.rows), height)
	if !atTop {
		p.scroller.SetYOffset(len(p.rows) - height - below)
	}
}

// setFilter also goes to the last line.
func (p *logPage) setFilter(filter widget.Filter) {
	p.filter = filter
	p.scroller.GotoBottom()
	p.layOut(p.scroller.Height)
}

func (p *logPage) toggleCut() {
	p.cut = !p.cut
	p.layOut(p.scroller.Height)
}

func (p *logPage) goBack(attempts int) {
	p.earlier = max(min(p.earlier+attempts, p.job.Attempts-1), 0)
	p.deep = false
	p.scroller.GotoBottom()
	p.poller.Hurry()
}

func (p *logPage) Actions() []pane.Action {
	stack := &p.logs.Window.Stack
	askFilter := func() { stack.Open(widget.NewFilterPrompt(stack, p.filter, p.setFilter)) }
	cutHint := "cut lines"
	if p.cut {
		cutHint = "wrap"
	}
	return append(p.scroller.Actions(),
		pane.Bind("follow again", func() { p.setFilter(widget.Filter{}) }, "f").HintedIf(!p.following(), "follow"),
		pane.Bind("show matching lines only", askFilter, "/").Hinted("filter"),
		pane.Bind("wrap or cut long lines", p.toggleCut, "w").Hinted(cutHint),
		pane.Bind("earlier or later attempt", func() { p.goBack(+1) }, "left", "[").Named("←/→").HintedIf(p.job.Attempts > 1, "attempt"),
		pane.Bind("", func() { p.goBack(-1) }, "right", "]"),
	)
}

func (p *logPage) Draw(a canvas.Area) {
	body := a.Below(1)
	if height := max(body.Height, 1); body.Width != p.width || height != p.scroller.Height {
		p.width = body.Width
		p.layOut(height)
	}
	a.Rule(jobTitle("Log of job", row{Job: &p.job, queue: p.queue}), p.attemptNote().Then("  ", p.placeNote()))
	top := p.scroller.YOffset
	for y := top; y < min(top+body.Height, len(p.rows)); y++ {
		body.Put(0, y-top, theme.Plain, p.rows[y])
	}
	switch {
	case p.err != nil:
		body.Rows(0, 1).Erase()
		body.Put(1, 0, theme.Bad, "✗ "+p.err.Error())
	case len(p.rows) > 0:
	case !p.filter.Empty():
		body.Put(1, 0, theme.Faint, "No line matches the filter.")
	case p.job.Attempts == 0:
		body.Put(1, 0, theme.Faint, "It has not started. "+p.job.Reason)
	default:
		body.Put(1, 0, theme.Faint, "No output.")
	}
}

func (p *logPage) attemptNote() canvas.Line {
	if p.job.Attempts < 2 {
		return nil
	}
	return theme.Faint.Text(fmt.Sprintf("attempt %d/%d", p.job.Attempts-p.earlier, p.job.Attempts))
}

func (p *logPage) placeNote() canvas.Line {
	switch {
	case !p.filter.Empty():
		return p.filter.Note()
	case len(p.lines) == keptLines && p.scroller.AtTop():
		return theme.Warning.Text("for more: cotenant logs " + p.queue.JobID(p.job.ID))
	case !p.scroller.AtBottom():
		return theme.Warning.Text(text.Count(p.scroller.Below(), "line") + " below")
	case p.job.State.Ended():
		return theme.Faint.Text("end")
	}
	return theme.Good.Text("following")
}
