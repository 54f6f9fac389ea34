package ui

import (
	"context"
	"math"
	"strconv"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/when"
	"cotenant/ui/internal/canvas"
)

// historyTab charts what the daemon has recorded, and says who was there and what was wrong at the cursor.
type historyTab struct {
	scroller
	span   spanChoice
	metric int
	// at is the cursor, and end the right edge. Either is zero while it keeps up with the clock.
	at, end time.Time

	charted, detailed poller
	charts            pastCharts
	moment            history.Record
	momentFrom        time.Time // the column that it is of
	err               error
}

// recordedAs gives the history's name for each of gpuMetrics.
var recordedAs = [...]history.Metric{
	history.Util, history.Memory, history.SMActivity, history.Occupancy, history.Tensor, history.Bandwidth,
	history.PCIe, history.Power, history.Temperature,
}

// historyMargin is left of the charts, for the GPUs' labels and values.
const historyMargin = 11

func (t *historyTab) axis(m *model) (x axis, cursor int) {
	x.columns = max(m.width-historyMargin-2, 1)
	x.step = max((t.span.duration() / time.Duration(x.columns)).Round(time.Second), time.Second)
	x.to = choose(t.end.IsZero(), m.now, t.end).Truncate(x.step).Add(x.step)
	return x, choose(t.at.IsZero(), x.columns-1, min(max(x.column(t.at), 0), x.columns-1))
}

// moveTo puts the cursor on a moment, and scrolls to keep it in view.
func (t *historyTab) moveTo(m *model, at time.Time) {
	x, _ := t.axis(m)
	if column := x.column(at); column < 0 || column >= x.columns {
		t.end = at.Add(x.step * time.Duration(x.columns/2))
	}
	if t.at = at; !t.end.Before(m.now) {
		t.end = time.Time{}
	}
	if !at.Before(m.now.Truncate(x.step)) {
		t.at, t.end = time.Time{}, time.Time{}
	}
	t.offset = 0
}

func (t *historyTab) actions(m *model) []action {
	x, cursor := t.axis(m)
	move := func(columns int) func() tea.Cmd { return just(func() { t.moveTo(m, x.start(cursor+columns)) }) }
	goTo := func() tea.Cmd {
		return m.open(newPrompt("Go to a time, such as 03:00 or 2h", func(typed string) (tea.Cmd, error) {
			at, err := when.Past(typed, m.now)
			if err == nil {
				t.moveTo(m, at)
			}
			return nil, err
		}))
	}
	actions := []action{
		bind("earlier, later", move(-1), "left", "h").named("←/→").hinted("move", true), bind("", move(+1), "right", "l"),
		bind("much earlier, much later", move(-x.columns/3), "[", "pgup").named("[/]").hinted("far", true), bind("", move(x.columns/3), "]", "pgdown"),
		bind("go to a time", goTo, "g", "/").hinted("go to", true),
		bind("back to now", move(x.columns+int(m.now.Sub(x.to)/x.step)), "n", "G", "end").hinted("now", !t.at.IsZero()),
		bind("chart something else", just(func() { t.metric = (t.metric + 1) % len(recordedAs) }), "c").hinted("chart", true),
	}
	actions = append(actions, t.span.actions(func() {
		if !t.at.IsZero() {
			t.moveTo(m, t.at)
		}
	})...)
	return append(actions, t.scrollActions()[:2]...)
}

func (t *historyTab) refresh(m *model) tea.Cmd {
	const pause = 5 * time.Second
	x, cursor := t.axis(m)
	paths, metric, from, live := m.options.Paths, t.metric, x.start(cursor), t.at.IsZero()
	if t.charts.axis != x || t.charts.metric != metric {
		t.charted.hurry()
	}
	if !t.momentFrom.Equal(from) {
		t.detailed.hurry()
	}
	chart := fetch(m, &t.charted, func(context.Context) (pastCharts, error) { return readCharts(paths, x, metric) },
		func(charts pastCharts, err error) time.Duration {
			t.charts, t.err = charts, err
			return max(pause, x.step/4)
		})
	return tea.Batch(chart, fetch(m, &t.detailed, func(context.Context) (history.Record, error) {
		if live {
			record, _, err := history.At(paths, time.Now())
			return record, err
		}
		records, err := history.Read(paths, from, from.Add(x.step), x.step)
		return history.Merge(records), err
	}, func(moment history.Record, _ error) time.Duration { // the charts report a history that cannot be read
		t.moment, t.momentFrom = moment, from
		return pause
	}))
}

func (t *historyTab) draw(m *model, a canvas.Area) {
	charts, metric := &t.charts, gpuMetrics[t.charts.metric]
	a.Rule(strong.Text("History").Add(plain, "  "+metric.title), faint.Text(config.FormatDuration(t.span.duration())+" across"))
	s := &sheet{area: a, y: 1}
	switch {
	case t.err != nil:
		s.paragraph((bad | strong).Text("✗"), 2, bad, t.err.Error())
	case charts.columns == 0:
		return
	case len(charts.gpus) == 0:
		s.paragraph(nil, 0, faint, "Nothing is recorded for this time. The daemon keeps the history while it runs: `cotenant daemon start` starts it.")
	}
	cursor := choose(t.at.IsZero(), charts.columns-1, charts.column(t.at))
	height := min(max(a.Height*11/20-3, 1)/max(len(charts.gpus), 1), 6)
	for _, chart := range charts.gpus {
		row := s.take(max(height, 1))
		row.Put(0, row.Height-1, strong, chart.label)
		if gpu, found := t.moment.GPU(chart.label); found {
			row.Columns(0, historyMargin-1).WriteRight(row.Height-1, value(spellMean(gpu.Means, recordedAs[charts.metric], metric.spell)))
		}
		plot := row.Columns(historyMargin, charts.columns)
		for y := range plot.Height {
			plot.Put(cursor, y, faint, "│")
		}
		plot.Repeat(0, plot.Height-1, plot.Width, '·', faint)
		scale := (1 - 1/float64(8*max(plot.Height, 1))) / max(chart.full, 1)
		plot.Chart(func(x int) float64 { return chart.values[x].Or(math.NaN()) * scale }, metric.style)
		plot.Columns(cursor, 1).Restyle(strong)
	}
	t.drawAxis(m, s, cursor)
	t.writeMoment(m, a.Below(s.y))
}

func (t *historyTab) drawAxis(m *model, s *sheet, cursor int) {
	charts, a := &t.charts, s.take(2)
	marks := a.Columns(historyMargin, charts.columns)
	for x, troubled := range charts.troubled {
		if troubled {
			a.Put(0, 0, faint, "findings")
			marks.Put(x, 0, warning, "━")
		}
		m.onClick(s.area.Sub(1+historyMargin+x, 1, 1, s.y-1), just(func() { t.moveTo(m, charts.start(x)) }))
	}
	marks.Put(cursor, 0, strong, "▲")
	for x := 0; x < charts.columns; x += 20 {
		if label := text.Moment(charts.start(x), m.now); x+len(label) < charts.columns {
			marks.Put(x, 1, faint, "└"+label)
		}
	}
}

func spellMean(means history.Means, metric history.Metric, spell func(float64) string) string {
	mean, recorded := means[metric]
	return choose(recorded, spell(mean), unknown)
}

var pastColumns = []canvas.Column{
	{Title: "GPU"}, {Title: "UTIL", Right: true}, {Title: "MEMORY", Right: true}, {Title: "POWER", Right: true, Needs: 60}, {Title: "WHO WAS THERE"},
}

func (t *historyTab) writeMoment(m *model, a canvas.Area) {
	if len(t.moment.GPUs) == 0 {
		a.Rule(strong.Text(choose(t.at.IsZero(), "Now", "At "+text.Moment(t.at, m.now))), nil)
		a.Put(1, 1, faint, "Nothing is recorded.")
		return
	}
	title := strong.Text("At "+text.Moment(t.moment.From, m.now)).Add(faint, "  for "+span(t.moment.Span()))
	a.Rule(title, labelled("CPU", spellMean(t.moment.Host, history.CPU, spellPercent)).Then("  ", labelled("RAM", spellMean(t.moment.Host, history.RAM, spellSize))))
	t.show(a.Below(1), func(s *sheet) {
		var rows [][]line
		for _, gpu := range t.moment.GPUs {
			var who line
			for _, tenant := range gpu.Tenants {
				owner := choose(tenant.JobID != 0, "job "+strconv.Itoa(tenant.JobID), tenant.User)
				who = who.Then("  ", choose(tenant.JobID != 0, yours, others).Text(tenant.Name).Add(faint, " ("+owner+") "+tenant.Memory.String()))
			}
			rows = append(rows, []line{
				strong.Text(gpu.Label), value(spellMean(gpu.Means, history.Util, spellPercent)), value(spellMean(gpu.Means, history.Memory, spellSize)),
				value(spellMean(gpu.Means, history.Power, spellWatts)), who,
			})
		}
		s.table(pastColumns, rows)
		for _, finding := range t.moment.Findings {
			s.line(findingHeading(finding.Finding))
			s.paragraph(nil, 2, plain, finding.Summary)
		}
	})
}
