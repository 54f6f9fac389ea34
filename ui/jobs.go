package ui

import (
	"cmp"
	"fmt"
	"slices"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
)

// jobsTab is the first screen: the GPUs, the queue, and the processes where there is room for them.
type jobsTab struct {
	list
	rows     []jobRow
	unfolded []int // sweeps
	// wanted is a job that has just been added, which the cursor goes to once it is listed.
	wanted int
	peek   peek
}

// The columns of the queue, by which it sorts too.
const (
	byTurn = iota
	byID
	byState
	byName
	byGPU
	byMemory
	byPriority
	byTime
	byEnergy
)

var jobColumns = []canvas.Column{
	byTurn: {Title: "turn"}, byID: {Title: "ID", Right: true}, byState: {Title: "STATE", Least: 7},
	byName: {Title: "NAME", Least: 8}, byGPU: {Title: "GPU", Most: 12, Needs: 46}, byMemory: {Title: "MEMORY", Right: true, Needs: 56},
	byPriority: {Title: "PRI", Right: true, Needs: 96}, byTime: {Title: "TIME", Least: 5, Right: true, Needs: 66},
	byEnergy: {Title: "ENERGY", Right: true, Needs: 130}, {Title: "OUTPUT, OR WHY"},
}

func (t *jobsTab) selected() (row jobRow, ok bool) {
	if t.cursor < len(t.rows) {
		return t.rows[t.cursor], true
	}
	return jobRow{}, false
}

// arrange makes the rows anew: a sweep is one, with its jobs beneath it when it is unfolded.
func (t *jobsTab) arrange(m *model) {
	was, _ := t.selected()
	listing, words := &m.queue.listing, filterWords(t.filter)
	rows, members := make([]jobRow, 0, len(listing.Jobs)+len(listing.Sweeps)), map[int][]jobRow{}
	for _, sweep := range listing.Sweeps {
		members[sweep.ID] = nil
	}
	for i := range listing.Jobs {
		row := jobRow{Job: &listing.Jobs[i]}
		if _, row.nested = members[row.Sweep]; row.nested {
			members[row.Sweep] = append(members[row.Sweep], row)
		} else if row.matches(words) {
			rows = append(rows, row)
		}
	}
	for i := range listing.Sweeps {
		row := sweepRow(&listing.Sweeps[i], members[listing.Sweeps[i].ID])
		if !row.matches(words) {
			members[row.Sweep] = slices.DeleteFunc(members[row.Sweep], func(member jobRow) bool { return !member.matches(words) })
			if len(members[row.Sweep]) == 0 {
				continue
			}
		}
		rows = append(rows, row)
	}
	order := func(a, b jobRow) int {
		return choose(t.reversed, -1, 1) * cmp.Or(compareJobs(t.sortedBy, a.Job, b.Job, m.now), a.ID-b.ID)
	}
	slices.SortFunc(rows, order)
	for _, id := range t.unfolded {
		if i := slices.IndexFunc(rows, func(r jobRow) bool { return r.sweep != nil && r.Sweep == id }); i >= 0 {
			slices.SortFunc(members[id], order)
			rows[i].unfolded = true
			rows = slices.Insert(rows, i+1, members[id]...)
		}
	}
	t.rows = rows
	t.follow(slices.IndexFunc(rows, was.same), len(rows))
	if i := slices.IndexFunc(rows, jobRow{Job: &api.Job{ID: t.wanted}}.same); i >= 0 {
		t.moveTo(i, len(rows))
		t.wanted = 0
	}
}

func (t *jobsTab) toggleFold(m *model, row jobRow) tea.Cmd {
	if i := slices.Index(t.unfolded, row.Sweep); i >= 0 {
		t.unfolded = slices.Delete(t.unfolded, i, i+1)
		t.cursor = max(slices.IndexFunc(t.rows, func(r jobRow) bool { return r.sweep != nil && r.Sweep == row.Sweep }), 0)
	} else {
		t.unfolded = append(t.unfolded, row.Sweep)
	}
	t.arrange(m)
	m.queue.poll.hurry()
	return m.pollQueue()
}

func (t *jobsTab) open(m *model) tea.Cmd {
	row, ok := t.selected()
	switch t.pinned = true; {
	case !ok:
		return nil
	case row.sweep != nil:
		return t.toggleFold(m, row)
	}
	return m.open(&jobPage{job: *row.Job})
}

func (t *jobsTab) actions(m *model) []action {
	row, ok := t.selected()
	fold := func() tea.Cmd {
		if row.sweep == nil && !row.nested {
			return nil
		}
		t.pinned = true
		return t.toggleFold(m, row)
	}
	actions := []action{
		bind("details, or a sweep's jobs", func() tea.Cmd { return t.open(m) }, "enter").
			hinted(choose(row.sweep == nil, "details", choose(row.unfolded, "fold", "unfold")), ok),
	}
	common, rare := jobActions(m, row, func() { t.pinned = true })
	return slices.Concat(actions, common, t.list.actions(m, len(t.rows), jobColumns, func() { t.arrange(m) }), rare,
		[]action{bind("fold or unfold a sweep", fold, " ")})
}

func (t *jobsTab) draw(m *model, a canvas.Area) {
	a = m.drawPanel(a)
	frame := 2 + choose(m.queueTrouble() != "", 1, 0) + choose(t.echoes(a), 1, 0)
	unfinished := slices.IndexFunc(t.rows, func(r jobRow) bool { return r.State.Ended() && !r.nested })
	if unfinished < 0 || t.sortedBy != byTurn {
		unfinished = len(t.rows)
	}
	// The processes get what unfinished jobs leave, and of a tall area at least a third.
	processes := len(m.processes.current(m))
	spare := a.Height - frame - min(unfinished+2, len(t.rows))
	glance := min(processes+2, max(spare, choose(a.Height >= 20, a.Height/3, 0)))
	if processes == 0 || glance < min(processes+2, 4) {
		glance = 0
	}
	queue := min(frame+len(t.rows)+1, a.Height-glance)
	t.drawQueue(m, a.Rows(0, queue), t.echoes(a))
	if glance > 0 {
		glance = min(processes+3, a.Height-queue)
		m.processes.drawGlance(m, a.Rows(queue, glance))
	}
	t.peek.draw(t, a.Below(queue+glance))
}

// echoes is whether the table is so narrow that the chosen job's reason is repeated below it, at full width.
func (t *jobsTab) echoes(a canvas.Area) bool {
	return a.Width < 110 && a.Height >= 6 && len(t.rows) > 0
}

func (t *jobsTab) refresh(m *model) tea.Cmd {
	row, _ := t.selected()
	return t.peek.refresh(m, row.Job)
}

func (t *jobsTab) drawQueue(m *model, a canvas.Area, echo bool) {
	if row, ok := t.selected(); ok && echo {
		last := min(a.Height-1, len(t.rows)+2+choose(m.queueTrouble() != "", 1, 0))
		news := row.news()
		if row.sweep != nil {
			news = row.sweepNews(m.now)
		}
		if news.Width() > 0 {
			a.Inset(1).Write(0, last, accent.Text(row.id()+":").Then(" ", news))
		}
		a = a.Rows(0, last)
	}
	a.Rule(queueTitle(m.queue.listing), t.note(len(t.rows), a.Height-2, jobColumns))
	a = a.Below(1)
	if trouble := m.queueTrouble(); trouble != "" {
		a.Inset(1).Put(0, 0, warning, "! "+trouble)
		a = a.Below(1)
	}
	switch {
	case len(t.rows) > 0:
		columns := slices.Clone(jobColumns)
		columns[byName].Most = max(a.Width/5, 8)
		t.list.draw(m, a, table{
			columns: columns, rows: len(t.rows), cells: func(row int) []line { return t.rows[row].cells(m.now, a.Width) },
			arrange: func() { t.arrange(m) }, open: func() tea.Cmd { return t.open(m) },
		})
	case t.filter != "":
		a.Put(1, 0, faint, "No job matches the filter.")
	case m.queue.heard && m.queue.err == nil:
		a.Write(1, 0, faint.Text("No jobs. Press ").Add(accent|strong, "a").Add(faint, " to queue a command: it starts when a GPU has room."))
	}
}

func (m *model) queueTrouble() string {
	switch q := &m.queue; {
	case q.err != nil:
		return "The queue cannot be read: " + q.err.Error()
	case q.overdue(m.now):
		return "The daemon has not answered for " + span(m.now.Sub(q.poll.askedAt)) + "."
	default:
		return q.listing.Problem
	}
}

func queueTitle(listing api.Listing) line {
	title := strong.Text("Queue")
	for _, state := range []job.State{job.Running, job.Queued, job.Held} {
		if n := listing.Counts[state]; n > 0 {
			title = title.Then("  ", stateStyle(state).Text(fmt.Sprintf("%d %s", n, state)))
		}
	}
	if listing.Paused {
		title = title.Then("  ", (warning | strong | canvas.Reverse).Text(" PAUSED "))
	}
	return title
}
