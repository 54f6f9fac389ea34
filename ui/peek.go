package ui

import (
	"context"
	"slices"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
)

const shortestPeek = 5

// A peek fills what a tall screen has left with the end of the chosen job's log.
type peek struct {
	height int
	shown  jobWithLog
	poll   poller
}

func (p *peek) draw(t *jobsTab, a canvas.Area) {
	row, ok := t.selected()
	if p.height = a.Height - 1; !ok || p.height < shortestPeek || p.shown.ID != row.ID || row.sweep != nil || len(p.shown.lines) == 0 {
		return
	}
	a.Rule(jobTitle("Output of job", row.Job), nil)
	for y, l := range p.shown.lines[max(len(p.shown.lines)-p.height, 0):] {
		a.Inset(1).Put(0, y+1, plain, l)
	}
}

func (p *peek) refresh(m *model, chosen *api.Job) tea.Cmd {
	if p.height < shortestPeek || chosen == nil || chosen.Attempts == 0 {
		return nil
	}
	if chosen.ID != p.shown.ID {
		p.poll.hurry()
	} else if chosen.State.Ended() && p.shown.State == chosen.State {
		return nil
	}
	id, height := chosen.ID, p.height
	return fetch(m, &p.poll, func(ctx context.Context) (jobWithLog, error) { return showWithLog(ctx, m.options.Queue, id, 0, height) },
		func(shown jobWithLog, _ error) time.Duration { // the queue's own pane reports a daemon that fails
			m.unchanged = id == p.shown.ID && slices.Equal(shown.lines, p.shown.lines)
			p.shown, p.shown.ID = shown, id
			return nextBeat
		})
}
