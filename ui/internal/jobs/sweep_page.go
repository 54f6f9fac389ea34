package jobs

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/metric"
	"cotenant/internal/job/sweep"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// The chart has the first jobs of the table, and the chosen one.
const mostCurves = 24

// firstValue is where the parameters and metrics begin among the columns: after the page's own order, the id and the state.
const firstValue = 3

// sweepPage ranks the jobs of a sweep, and draws their curves. A job that is in no sweep gets one of its own.
type sweepPage struct {
	keys    jobKeys
	queue   *queue.Queue
	targets api.Targets
	title   string

	listing api.Listing
	err     error
	poller  pane.Poller
	columns sweep.Columns
	list    widget.List
	ranked  []*api.Job
	// charted is the metric of the curves, and of the page's own order.
	charted string
	best    int

	curves      map[int][]metric.Point
	curvePoller pane.Poller
}

func (k *jobKeys) compare(r row) {
	p := &sweepPage{keys: *k, queue: r.queue, targets: api.JobTarget(r.ID), title: "Job " + r.id()}
	if r.Sweep != 0 {
		p.targets = api.SweepTarget(r.Sweep)
		p.title = "Sweep " + r.queue.SweepID(r.Sweep)
	}
	p.list = widget.NewList(&k.window.Stack, nil, p.arrange, p.openDetails)
	p.arrange()
	k.window.Open(p)
}

func (p *sweepPage) Refresh() {
	p.queue.Poll(&p.poller, api.Query{Targets: p.targets}, func(listing api.Listing, err error) {
		p.err = err
		if err == nil {
			p.listing = listing
			p.arrange()
		}
		if p.curves == nil && p.charted != "" {
			p.keys.window.RefreshNow()
		}
	})
	if p.charted != "" && len(p.ranked) > 0 {
		p.refreshCurves()
	}
}

func (p *sweepPage) refreshCurves() {
	ids := []int{p.selected().ID}
	for _, j := range p.ranked[:min(len(p.ranked), mostCurves)] {
		ids = append(ids, j.ID)
	}
	slices.Sort(ids)
	query := api.Query{Targets: api.JobTargets(slices.Compact(ids)), CurveOf: p.charted}
	p.queue.Poll(&p.curvePoller, query, func(listing api.Listing, _ error) {
		if query.CurveOf != p.charted {
			return
		}
		p.curves = map[int][]metric.Point{}
		for _, j := range listing.Jobs {
			p.curves[j.ID] = j.Curve
		}
	})
}

func (p *sweepPage) rowOf(j *api.Job) row { return row{Job: j, queue: p.queue} }

func (p *sweepPage) selected() row {
	if p.list.Cursor < len(p.ranked) {
		return p.rowOf(p.ranked[p.list.Cursor])
	}
	return row{}
}

func (p *sweepPage) arrange() {
	was := p.selected()
	p.setColumns(sweep.ColumnsOf(p.listing.Jobs))
	order := p.order()
	p.ranked, _ = order.Sort(p.listing.Jobs, p.keys.window.Now()) // the order is by one of their own columns
	p.best = 0
	if p.list.SortedBy == 0 && len(p.ranked) > 0 && p.ranked[0].Metrics.Get(p.charted).Last.Known {
		p.best = p.ranked[0].ID
	}
	p.ranked = slices.DeleteFunc(p.ranked, func(j *api.Job) bool { return !p.rowOf(j).matches(p.list.Filter) })
	p.list.Arranged(len(p.ranked), slices.IndexFunc(p.ranked, func(j *api.Job) bool { return was.same(p.rowOf(j)) }))
}

func (p *sweepPage) setColumns(columns sweep.Columns) {
	if !slices.Equal(columns.Titles(), p.columns.Titles()) {
		p.list.SortedBy = 0
	}
	p.columns = columns
	if !slices.Contains(columns.Metrics, p.charted) {
		p.chartNext()
	}
	p.list.Columns = []canvas.Column{{Title: "rank"}, {Title: "ID", Right: true}, {Title: "STATE", Least: 9}}
	for _, name := range columns.Params {
		p.list.Columns = append(p.list.Columns, canvas.Column{Title: name, Most: 16})
	}
	for _, name := range columns.Metrics {
		p.list.Columns = append(p.list.Columns, canvas.Column{Title: name, Least: 8})
	}
	p.list.Columns = append(p.list.Columns, canvas.Column{Title: "TIME", Least: 5, Right: true}, canvas.Column{Title: "OUTPUT, OR WHY"})
}

func (p *sweepPage) order() sweep.Order {
	order := sweep.Order{By: p.list.Columns[p.list.SortedBy].Title}
	switch {
	case p.list.SortedBy == 0 && p.charted == "":
		order.By = "ID"
	case p.list.SortedBy == 0:
		order = sweep.BestFirst(p.charted)
	}
	order.Descending = order.Descending != p.list.Reversed
	return order
}

func (p *sweepPage) chartNext() {
	metrics := p.columns.Metrics
	next := slices.Index(metrics, p.charted) + 1
	p.charted = ""
	if len(metrics) > 0 {
		p.charted = metrics[next%len(metrics)]
	}
	p.curves = nil
	p.curvePoller.Hurry()
}

func (p *sweepPage) openDetails() {
	if r := p.selected(); r.Job != nil {
		p.list.Pin()
		p.keys.window.Open(&detailsPage{keys: p.keys, queue: p.queue, job: *r.Job})
	}
}

func (p *sweepPage) askForMetric() {
	window := p.keys.window
	window.Open(widget.NewPrompt(window, "Metric to read from the logs (NAME or NAME=REGEX)", func(typed string) error {
		if strings.TrimSpace(typed) == "" {
			return nil
		}
		if _, err := metric.Add(nil, typed); err != nil {
			return err
		}
		change := api.Change{Verb: api.Set, Targets: p.targets, Options: map[string]string{"metric": typed}}
		p.queue.Change(change, "Set the metrics of", window.Fail)
		return nil
	}))
}

func (p *sweepPage) Actions() []pane.Action {
	r := p.selected()
	another := func() {
		p.chartNext()
		p.arrange()
	}
	own := []pane.Action{
		pane.Bind("rank and chart by the next metric", another, "c").HintedIf(len(p.columns.Metrics) > 1, "next metric"),
		pane.Bind("read another metric from the logs", p.askForMetric, "M").HintedIf(p.charted == "", "add a metric"),
		pane.Bind("details", p.openDetails, "enter").HintedIf(r.Job != nil, "details"),
	}
	common, rare := p.keys.actions(r, p.list.Pin)
	return slices.Concat(own, common, p.list.Actions(), rare)
}

func (p *sweepPage) Draw(a canvas.Area) {
	now := p.keys.window.Now()
	const frame, leastForChart = 2, 14
	tableHeight := a.Height
	if a.Height >= leastForChart {
		tableHeight = min(frame+max(len(p.ranked), 1), a.Height*3/5)
	}
	s := &widget.Sheet{Area: a.Rows(0, tableHeight)}
	s.Heading(p.heading(now), p.list.Note(tableHeight-frame))
	if p.err != nil {
		s.Failure(p.err.Error())
	}
	p.list.Draw(s.Rest(), func(i int) []canvas.Line { return p.cells(p.ranked[i], now) })
	if a.Height >= leastForChart {
		p.drawChart(a.Below(tableHeight))
	}
}

func (p *sweepPage) heading(now time.Time) canvas.Line {
	title := theme.Strong.Text(p.title)
	if len(p.listing.Sweeps) == 0 {
		return title
	}
	whole := sweepRow(p.queue, &p.listing.Sweeps[0], nil)
	whole.Reason = ""
	return title.Then("  ", theme.Plain.Text(text.Shorten(whole.Name, 24))).Then("  ", whole.sweepNews(now))
}

func (p *sweepPage) cells(j *api.Job, now time.Time) []canvas.Line {
	r := p.rowOf(j)
	cells := []canvas.Line{p.curveStyle(j).Text(r.id()), r.state()}
	for i, cell := range p.columns.Cells(j) {
		line := theme.Value(cell)
		if j.ID == p.best && p.list.Columns[firstValue+i].Title == p.charted {
			line = theme.Good.Bold().Text(cell)
		}
		cells = append(cells, line)
	}
	cells = append(cells, r.style().Text(text.IfKnown(elapsed(j, now), spell.Duration)))
	if j.State == job.Succeeded {
		return cells
	}
	return append(cells, r.news(now))
}

func (p *sweepPage) curveStyle(j *api.Job) canvas.Style {
	switch {
	case j.ID == p.best:
		return theme.Good
	case j.State == job.Running:
		return theme.Memory
	case j.State == job.Succeeded:
		return theme.Plain
	}
	return theme.Faint
}

func (p *sweepPage) drawChart(a canvas.Area) {
	s := &widget.Sheet{Area: a}
	if p.charted == "" {
		s.Gap()
		s.Line(theme.Faint.Text("Press ").Add(theme.Key, "M").Add(theme.Faint, " and name a number that the jobs print, such as val_acc, to rank them."))
		return
	}
	curves := p.chartedCurves()
	s.Heading(theme.Strong.Text(p.charted), p.chartNote(len(curves)))
	switch {
	case len(curves) > 0:
		widget.DrawCurves(s.Rest(), curves)
	case p.curves != nil:
		s.Line(theme.Faint.Text("No job has printed it."))
	}
}

func (p *sweepPage) chartNote(curves int) canvas.Line {
	var note canvas.Line
	if p.listing.UnreadMetrics > 0 {
		note = theme.Warning.Text("reading " + text.Count(p.listing.UnreadMetrics, "log"))
	}
	if len(p.ranked) > mostCurves {
		note = note.Then("  ", theme.Faint.Text(fmt.Sprintf("%d of %d jobs", curves, len(p.ranked))))
	}
	return note.Then("  ", theme.Faint.Text(p.order().Describe()))
}

// chartedCurves puts the chosen job's on top, and then those that rank highest.
func (p *sweepPage) chartedCurves() (curves []widget.Curve) {
	chosen := p.selected()
	add := func(j *api.Job, style canvas.Style) {
		if points := p.curves[j.ID]; len(points) > 0 {
			curves = append(curves, widget.Curve{Label: p.queue.JobID(j.ID), Style: style, Points: points})
		}
	}
	for _, j := range slices.Backward(p.ranked[:min(len(p.ranked), mostCurves)]) {
		if j != chosen.Job {
			add(j, p.curveStyle(j))
		}
	}
	if chosen.Job != nil {
		add(chosen.Job, theme.Key)
	}
	return curves
}
