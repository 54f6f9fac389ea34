package jobs

import (
	"context"
	"slices"
	"time"

	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/theme"
)

// Logs reads jobs with the ends of their logs.
type Logs struct {
	Window *pane.Window
}

// Open follows a job's log on a page.
func (l Logs) Open(q *queue.Queue, j api.Job) { l.Window.Open(&logPage{logs: l, queue: q, job: j}) }

// A tail is a job, with the last lines of one attempt's log.
type tail struct {
	api.Job
	lines []string
}

// poll reads the attempt that is `earlier` before the last.
func (l Logs) poll(poller *pane.Poller, q *queue.Queue, id, earlier, lines int, apply func(tail, error)) {
	read := func(ctx context.Context) (t tail, err error) {
		t.Job, err = q.Client.Show(ctx, id)
		if err != nil || t.Detail == nil || len(t.History) == 0 {
			return t, err
		}
		attempt := t.History[max(len(t.History)-1-earlier, 0)]
		t.lines, err = q.Client.Tail(ctx, string(attempt.Log), lines)
		return t, err
	}
	pane.Poll(l.Window, poller, read, func(t tail, err error) time.Duration {
		apply(t, err)
		return pane.NextTick
	})
}

func lastLines(lines []string, n int) []string { return lines[max(len(lines)-n, 0):] }

const fewestOutputLines = 5

// output fills what a tall screen has left with the end of the chosen job's log.
type output struct {
	logs   Logs
	height int
	shown  tail
	// queue is that of the chosen job. Each has a poller, so that a host that hangs holds up no other's output.
	queue  *queue.Queue
	poller *pane.Poller
}

func (o *output) draw(a canvas.Area, chosen row) {
	o.height = a.Height - 1
	shown := row{Job: &o.shown.Job, queue: o.queue}
	if o.height < fewestOutputLines || !chosen.same(shown) || len(o.shown.lines) == 0 {
		return
	}
	a.Rule(jobTitle("Output of job", chosen), nil)
	for y, line := range lastLines(o.shown.lines, o.height) {
		a.Inset(1).Put(0, y+1, theme.Plain, line)
	}
}

func (o *output) refresh(chosen row) {
	if o.height < fewestOutputLines || chosen.Job == nil || chosen.Attempts == 0 {
		return
	}
	if chosen.queue != o.queue {
		*o = output{logs: o.logs, height: o.height, queue: chosen.queue, poller: new(pane.Poller)}
	}
	id := chosen.ID
	if id != o.shown.ID {
		o.poller.Hurry()
	} else if chosen.State.Ended() && o.shown.State == chosen.State {
		return
	}
	o.logs.poll(o.poller, o.queue, id, 0, o.height, func(t tail, _ error) { // the queue reports a daemon that fails
		if chosen.queue != o.queue {
			return
		}
		if id == o.shown.ID && slices.Equal(t.lines, o.shown.lines) {
			o.logs.Window.SkipFrame()
		}
		o.shown = t
		o.shown.ID = id
	})
}
