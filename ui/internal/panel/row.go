package panel

import (
	"strings"

	"cotenant/monitor"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

const hotDegrees = 85

func (l rowLayout) drawRow(a canvas.Area, gpu hosts.GPU) {
	labelStyle := theme.Strong
	if gpu.Slice.Known {
		labelStyle = theme.Plain
	}
	l.label.in(a).Put(0, 0, labelStyle, gpu.Label())
	l.name.in(a).Put(0, 0, theme.Plain, shortName(gpu, l.name.width))
	if gpu.Fault == monitor.Waking {
		widget.DrawWrapped(a.Columns(l.chart.x, a.Width), theme.Faint, "not answering yet: it may be waking")
		return
	}
	if gpu.Error != "" {
		widget.DrawWrapped(a.Columns(l.chart.x, a.Width), theme.Bad, "✗ "+whyUnread(gpu))
		return
	}
	l.drawUtil(a, gpu)
	l.drawMemory(a, gpu)

	heat := theme.Plain
	if gpu.ClockEvents.Value&monitor.Thermal != 0 || gpu.Temperature.Value >= hotDegrees {
		heat = theme.Bad
	}
	l.temperature.in(a).WriteRight(0, heat.Text(spell.Known(gpu.Temperature, spell.Degrees)))
	l.power.in(a).WriteRight(0, theme.Value(spell.Known(gpu.Power, spell.Watts)))
	l.drawNotes(a, gpu)
}

func (l rowLayout) drawUtil(a canvas.Area, gpu hosts.GPU) {
	metric := hosts.UtilMetric
	// A MIG slice has no utilisation of its own, but may report how active its SMs are.
	if !gpu.Util.Known && gpu.SMActivity.Known {
		metric = hosts.ActivityMetric
	}
	chart := l.chart.in(a).Rows(0, max(a.Height-1, 1))
	if chart.Height > 1 {
		chart.Repeat(0, chart.Height-1, chart.Width, '·', theme.Faint)
	}
	top := 100.0
	if a.Height == 1 {
		top *= 8.0 / 7 // so that the chart does not run into the one above
	}
	trace := gpu.Trace()
	chart.Chart(func(x int) float64 { return trace.Mean(metric, chart.Width-1-x, 1) / top }, theme.Accent)

	util := hosts.GPUMetrics[metric].Read(gpu.GPU)
	style := theme.Faint
	if util.Value >= 1 {
		style = theme.Strong
	}
	l.util.in(a).WriteRight(0, style.Text(spell.Share(util)))
}

func (l rowLayout) drawMemory(a canvas.Area, gpu hosts.GPU) {
	DrawMemoryBar(l.bar.in(a), gpu)
	l.used.in(a).WriteRight(0, theme.Value(UsedMemory(gpu)))
	if gpu.Promised > 0 {
		l.promised.in(a).WriteRight(0, theme.Claimed.Text("+"+gpu.Promised.String()))
	}
	style := theme.Faint
	if gpu.Room.Value > 0 && !gpu.Closed.Known {
		style = theme.Strong
	}
	l.room.in(a).WriteRight(0, style.Text(spell.Size(gpu.Room)))
}

func whyUnread(gpu hosts.GPU) string {
	if gpu.Fault == monitor.Released && gpu.Closed.Known {
		return "closed after " + gpu.Closed.Value.Why() + "; " + gpu.Host.Hint(gpu.Closed.Value.Advice(gpu.Index))
	}
	return string(gpu.Error)
}

// shortName leaves out the maker, and then words from the end until it fits. A MIG slice goes by its profile.
func shortName(gpu hosts.GPU, width int) string {
	name := strings.TrimPrefix(strings.TrimPrefix(gpu.Name, "NVIDIA "), "GeForce ")
	if _, profile, found := strings.Cut(name, "MIG "); found && gpu.Slice.Known {
		return "└ " + profile
	}
	for len(name) > width && strings.ContainsAny(name, " -") {
		name = name[:strings.LastIndexAny(name, " -")]
	}
	return name
}

// drawNotes says what is wrong with the GPU and who is on it, as far as the row has lines.
func (l rowLayout) drawNotes(a canvas.Area, gpu hosts.GPU) {
	finding, found := gpu.Host.Diagnosis.Worst(gpu.Label())
	var short canvas.Line
	if found {
		short = shortFinding(finding)
	}
	switch {
	case a.Height == 1 && l.note.width == 1:
		if found {
			style, mark := severityMark(finding.Severity)
			l.note.in(a).Put(0, 0, style, mark)
		}
	case a.Height == 1:
		l.note.in(a).Write(0, 0, short.Then("  ", Tenants(gpu)))
	case a.Height == 2:
		end := a.Write(l.label.width+1, 1, short)
		a.Write(max(end+2, l.bar.x), 1, Tenants(gpu))
	default:
		beside := a.Columns(l.bar.x, a.Width)
		beside.Write(0, 1, Tenants(gpu))
		end := beside.Write(0, 2, short)
		evidence := beside.Columns(end+2, beside.Width).Below(2)
		if found && evidence.Width >= 70 {
			widget.DrawWrapped(evidence, theme.Faint, finding.Summary)
		}
	}
	if a.Height > 2 && gpu.SMActivity.Value >= 1 && gpu.Util.Known {
		l.name.in(a).Write(0, 1, theme.Faint.Text("SM "+spell.Share(gpu.SMActivity)))
	}
}
