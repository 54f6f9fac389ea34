// Package jobs is the Jobs view, with the pages and keys for one job.
package jobs

import (
	"fmt"
	"slices"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/form"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// A Preview is a few rows of another view, shown beneath the queue.
type Preview interface {
	Rows() int
	Draw(canvas.Area)
}

// A View is the first screen: the GPUs, the queue, and the processes where there is room for them.
type View struct {
	keys      jobKeys
	window    *pane.Window
	queues    queue.All
	panel     *panel.Panel
	processes Preview

	list    widget.List
	rows    []row
	version int // of the listing that the rows were made from
	// added has the last new job of each queue that the cursor went to.
	added  map[*queue.Queue]int
	output output
}

// NewView gives the Jobs view.
func NewView(window *pane.Window, queues queue.All, logs Logs, forms form.Opener, gpus *panel.Panel, processes Preview) *View {
	v := &View{window: window, queues: queues, panel: gpus, processes: processes, added: map[*queue.Queue]int{}}
	v.keys = jobKeys{window: window, logs: logs, forms: forms}
	v.output.logs = logs
	v.list = widget.NewList(&window.Stack, slices.Clone(columns), v.arrange, v.open)
	return v
}

func (v *View) selected() row {
	if v.list.Cursor < len(v.rows) {
		return v.rows[v.list.Cursor]
	}
	return row{}
}

// catchUp makes the rows only when they are looked at.
func (v *View) catchUp() {
	if v.version != v.queues.Version() {
		v.arrange()
	}
}

func (v *View) arrange() {
	was := v.selected()
	order := arrangement{filter: v.list.Filter, sortedBy: v.list.SortedBy, reversed: v.list.Reversed, now: v.window.Now()}
	v.rows = order.rows(v.queues)
	v.version = v.queues.Version()
	v.list.Arranged(len(v.rows), slices.IndexFunc(v.rows, was.same))
	for _, q := range v.queues {
		if v.added[q] != q.LastAdded {
			v.goToAdded(q)
		}
	}
}

func (v *View) goToAdded(q *queue.Queue) {
	added := row{Job: &api.Job{ID: q.LastAdded}, queue: q}
	if i := slices.IndexFunc(v.rows, added.same); i >= 0 {
		v.list.MoveTo(i)
		v.added[q] = added.ID
	}
}

func (v *View) toggleFold() {
	r := v.selected()
	if r.sweep == nil && !r.nested {
		return
	}
	v.list.MoveTo(slices.IndexFunc(v.rows, func(other row) bool { return other.sumsUp(r) }))
	r.queue.ToggleFold(r.Sweep)
	v.arrange()
}

func (v *View) open() {
	r := v.selected()
	switch {
	case r.sweep != nil:
		v.toggleFold()
	case r.Job != nil:
		v.list.Pin()
		v.window.Open(&detailsPage{keys: v.keys, queue: r.queue, job: *r.Job})
	}
}

func (v *View) compare() {
	if r := v.selected(); r.Job != nil {
		v.list.Pin()
		v.keys.compare(r)
	}
}

// Actions act on the chosen row, or move among the rows.
func (v *View) Actions() []pane.Action {
	v.catchUp()
	r := v.selected()
	hint := "details"
	switch {
	case r.unfolded:
		hint = "fold"
	case r.sweep != nil:
		hint = "unfold"
	}
	open := pane.Bind("details, or a sweep's jobs", v.open, "enter").HintedIf(r.Job != nil, hint)
	fold := pane.Bind("fold or unfold a sweep", v.toggleFold, " ")
	common, rare := v.keys.actions(r, v.list.Pin)
	compare := pane.Bind("rank a sweep, with its curves", v.compare, "c").HintedIf(r.Job != nil && (r.Sweep != 0 || len(r.Metrics) > 0), "compare")
	return slices.Concat([]pane.Action{open, compare}, common, v.list.Actions(), rare, []pane.Action{fold})
}

// Refresh fetches the end of the chosen job's log, if there is room to show it.
func (v *View) Refresh() {
	v.catchUp()
	v.output.refresh(v.selected())
}

// Draw shares the area out, the queue first.
func (v *View) Draw(a canvas.Area) {
	v.catchUp()
	a = v.panel.Draw(a)
	troubles := v.queues.Troubles()
	// The table is so narrow that the chosen job's news is repeated below it, at full width.
	repeatsNews := a.Width < 110 && a.Height >= 6 && len(v.rows) > 0
	frame := 2 + len(troubles)
	tableEnd := frame + len(v.rows)
	if repeatsNews {
		frame++
	}
	processLines := v.processLines(a.Height, frame)
	queueArea := a.Rows(0, min(frame+len(v.rows)+1, a.Height-processLines))
	rest := a.Below(queueArea.Height)

	if repeatsNews {
		last := min(queueArea.Height-1, tableEnd)
		v.drawNews(queueArea.Rows(last, 1))
		queueArea = queueArea.Rows(0, last)
	}
	v.drawQueue(queueArea, troubles)
	if processLines > 0 {
		processArea := rest.Rows(0, v.processes.Rows()+3)
		v.processes.Draw(processArea)
		rest = rest.Below(processArea.Height)
	}
	v.output.draw(rest, v.selected())
}

// processLines is what unfinished jobs leave, and of a tall area at least a third.
func (v *View) processLines(height, frame int) int {
	unfinished := slices.IndexFunc(v.rows, func(r row) bool { return r.State.Ended() && !r.nested })
	if unfinished < 0 || v.list.SortedBy != byTurn {
		unfinished = len(v.rows)
	}
	spare := height - frame - min(unfinished+2, len(v.rows))
	if height >= 20 {
		spare = max(spare, height/3)
	}
	processes := v.processes.Rows()
	wanted := processes + 2
	if processes == 0 || spare < min(wanted, 4) {
		return 0
	}
	return min(wanted, spare)
}

func (v *View) drawNews(a canvas.Area) {
	r := v.selected()
	if news := r.news(v.window.Now()); news.Width() > 0 {
		a.Inset(1).Write(0, 0, theme.Accent.Text(r.id()+":").Then(" ", news))
	}
}

func (v *View) drawQueue(a canvas.Area, troubles []string) {
	s := &widget.Sheet{Area: a}
	s.Heading(queueTitle(v.queues, v.window.Now()), v.list.Note(a.Height-2))
	for _, trouble := range troubles {
		s.Line(theme.Warning.Text("! " + trouble))
	}
	switch {
	case len(v.rows) > 0:
		v.list.Columns[byName].Most = max(a.Width/5, 8)
		v.list.Draw(s.Rest(), func(i int) []canvas.Line { return v.rows[i].cells(v.window.Now(), a.Width) })
	case !v.list.Filter.Empty():
		s.Line(theme.Faint.Text("No job matches the filter."))
	case v.queues.Current():
		s.Line(theme.Faint.Text("No jobs. Press ").Add(theme.Key, "a").Add(theme.Faint, " to queue a command: it starts when a GPU has room."))
	}
}

func queueTitle(queues queue.All, now time.Time) canvas.Line {
	listing := queues.Total()
	title := theme.Strong.Text("Queue")
	for _, state := range []job.State{job.Running, job.Queued, job.Held} {
		if n := listing.Counts[state]; n > 0 {
			title = title.Then("  ", theme.State(state).Text(fmt.Sprintf("%d %s", n, state)))
		}
	}
	if listing.ExpectedEnd.Known {
		title = title.Then("  ", theme.Faint.Text("ends about "+text.Moment(listing.ExpectedEnd.Value, now)))
	}
	paused := queues.Paused()
	switch {
	case len(paused) == 0:
		return title
	case len(queues) == 1:
		return title.Then("  ", theme.Banner.Text(" PAUSED "))
	}
	return title.Then("  ", theme.Banner.Text(" PAUSED on "+text.List(paused.Titles())+" "))
}
