package views

import (
	"math"
	"strconv"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/history"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

func (v *historyView) Draw(a canvas.Area) {
	v.width = a.Width
	charts := &v.charts
	s := &widget.Sheet{Area: a}
	title := theme.Strong.Text("History").Add(theme.Plain, "  "+hosts.GPUMetrics[charts.metric].Title)
	s.Heading(title, theme.Faint.Text(config.FormatDuration(v.span.duration())+" across"))
	switch {
	case v.err != nil:
		s.Failure(v.err.Error())
	case charts.columns == 0:
		return
	case len(charts.gpus) == 0:
		s.Paragraph(nil, 0, theme.Faint, "Nothing is recorded for this time. The daemon keeps the history while it runs: `cotenant daemon start` starts it.")
	}
	height := min(max((a.Height*11/20-3)/max(len(charts.gpus), 1), 1), 6)
	for _, chart := range charts.gpus {
		v.drawChart(s.Take(height), chart)
	}
	v.writeAxis(s)
	v.drawMoment(s.Rest())
}

func (v *historyView) drawChart(a canvas.Area, chart pastChart) {
	metric := hosts.GPUMetrics[v.charts.metric]
	bottom := a.Height - 1
	a.Put(0, bottom, theme.Strong, chart.label)
	if gpu, found := v.moment.GPU(chart.label); found {
		a.Columns(0, historyMargin-1).WriteRight(bottom, theme.Value(spellMean(gpu.Means, metric.Recorded, metric.Spell)))
	}
	plot := a.Columns(historyMargin, v.charts.columns)
	cursor := v.cursor(v.charts.axis)
	for y := range plot.Height {
		plot.Put(cursor, y, theme.Faint, "│")
	}
	plot.Repeat(0, bottom, plot.Width, '·', theme.Faint)
	// It stops an eighth of a line short of the chart above.
	scale := (1 - 1/float64(8*max(plot.Height, 1))) / max(chart.full, 1)
	plot.Chart(func(x int) float64 { return chart.values[x].Or(math.NaN()) * scale }, metric.Style)
	plot.Columns(cursor, 1).Restyle(theme.Strong)
}

func (v *historyView) writeAxis(s *widget.Sheet) {
	const labelsApart = 20
	x := v.charts.axis
	a := s.Take(2)
	marks := a.Columns(historyMargin, x.columns)
	for column, troubled := range v.charts.troubled {
		if troubled {
			a.Put(0, 0, theme.Faint, "findings")
			marks.Put(column, 0, theme.Warning, "━")
		}
		s.Area.Sub(1+historyMargin+column, 1, 1, s.Used-1).OnClick(func() { v.moveTo(x.start(column)) })
	}
	marks.Put(v.cursor(x), 0, theme.Strong, "▲")
	for column := 0; column < x.columns; column += labelsApart {
		if label := text.Moment(x.start(column), v.window.Now()); column+len(label) < x.columns {
			marks.Put(column, 1, theme.Faint, "└"+label)
		}
	}
}

func spellMean(means history.Means, metric history.Metric, spellValue func(float64) string) string {
	mean, recorded := means[metric]
	if !recorded {
		return spell.Unknown
	}
	return spellValue(mean)
}

func (v *historyView) drawMoment(a canvas.Area) {
	moment := &v.moment
	now := v.window.Now()
	if len(moment.GPUs) == 0 {
		title := "Now"
		if !v.at.IsZero() {
			title = "At " + text.Moment(v.at, now)
		}
		a.Rule(theme.Strong.Text(title), nil)
		a.Put(1, 1, theme.Faint, "Nothing is recorded.")
		return
	}
	title := theme.Strong.Text("At "+text.Moment(moment.From, now)).Add(theme.Faint, "  for "+spell.Duration(moment.Span()))
	cpu := theme.Labelled("CPU", spellMean(moment.Host, history.CPU, spell.Percent))
	ram := theme.Labelled("RAM", spellMean(moment.Host, history.RAM, spell.Bytes))
	a.Rule(title, cpu.Then("  ", ram))
	v.scroller.Show(a.Below(1), func(s *widget.Sheet) {
		s.Table(momentColumns, momentRows(moment))
		for _, finding := range moment.Findings {
			panel.WriteFinding(s, finding.Finding)
		}
	})
}

var momentColumns = []canvas.Column{
	{Title: "GPU"},
	{Title: "UTIL", Right: true},
	{Title: "MEMORY", Right: true},
	{Title: "POWER", Right: true, Needs: 60},
	{Title: "WHO WAS THERE"},
}

func momentRows(moment *history.Record) (rows [][]canvas.Line) {
	for _, gpu := range moment.GPUs {
		var who canvas.Line
		for _, tenant := range gpu.Tenants {
			owner := tenant.User
			if tenant.JobID != 0 {
				owner = "job " + strconv.Itoa(tenant.JobID)
			}
			name := theme.Owner(tenant.JobID != 0).Text(tenant.Name)
			who = who.Then("  ", name.Add(theme.Faint, " ("+owner+") "+tenant.Memory.String()))
		}
		rows = append(rows, []canvas.Line{
			theme.Strong.Text(gpu.Label),
			theme.Value(spellMean(gpu.Means, history.Util, spell.Percent)),
			theme.Value(spellMean(gpu.Means, history.Memory, spell.Bytes)),
			theme.Value(spellMean(gpu.Means, history.Power, spell.Watts)),
			who,
		})
	}
	return rows
}
