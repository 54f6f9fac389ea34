package ui

import (
	"cmp"
	"slices"
	"strings"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
	"cotenant/ui/internal/canvas"
)

// A slot is a column of the panel. One that does not fit has no width.
type slot struct{ x, width int }

func (s slot) in(a canvas.Area) canvas.Area { return a.Columns(s.x, s.width) }

// A rowLayout places the parts of a GPU's row, alike for all GPUs.
type rowLayout struct {
	label, name, chart, util, bar, used, promised, room, temperature, power, note slot
}

func newRowLayout(devices []device, width, height int) (l rowLayout) {
	for _, d := range devices {
		l.label.width = max(l.label.width, len(d.Label()))
		l.name.width = max(l.name.width, canvas.Width(d.shortName(26)))
	}
	from := func(least, columns int) int { return choose(width >= least, columns, 0) }
	l.name.width = from(70, min(max(l.name.width, 8), width/7))
	l.util.width, l.used.width = 4, from(30, 9)
	l.promised.width, l.room.width = from(120, 7), from(56, 5)
	l.temperature.width, l.power.width = from(50, 4), from(64, 4)
	if height == 1 {
		l.note.width = choose(width >= 110, width*3/10, 1)
	}
	slots := []*slot{&l.label, &l.name, &l.chart, &l.util, &l.bar, &l.used, &l.promised, &l.room, &l.temperature, &l.power, &l.note}
	gap := func(s *slot) int {
		return choose(s == &l.label || s == &l.chart || s == &l.bar || width < 100 && s != &l.util, 1, 2)
	}
	left := width + 1
	for _, s := range slots {
		if s.width > 0 || s == &l.chart || s == &l.bar {
			left -= s.width + gap(s)
		}
	}
	l.chart.width = max(left*9/20, 0)
	l.bar.width = max(left-l.chart.width+choose(width < 100, 0, 1), 0)
	x := 0
	for _, s := range slots {
		if s.x = x; s.width > 0 {
			x += s.width + gap(s)
		}
	}
	return l
}

func (l rowLayout) drawHeading(a canvas.Area) {
	a.Columns(0, l.chart.x-1).Put(0, 0, faint, choose(l.chart.x > 3, "GPU", ""))
	l.util.in(a).WriteRight(0, faint.Text("UTIL"))
	legends := []line{
		faint.Text("MEMORY  ").Add(yours, "■").Add(faint, " yours  ").Add(others, "■").Add(faint, " others  ").
			Add(claimed, "□").Add(faint, " claimed  ╌ kept back  · room"),
		yours.Text("■").Add(faint, " yours ").Add(others, "■").Add(faint, " others ").Add(claimed, "□").Add(faint, " claimed · room"),
		yours.Text("■").Add(others, "■").Add(faint, " used ").Add(claimed, "□").Add(faint, " claimed"),
		faint.Text("MEMORY"),
	}
	if i := slices.IndexFunc(legends, func(legend line) bool { return legend.Width() <= l.bar.width+4 }); i >= 0 {
		a.Write(l.bar.x, 0, legends[i])
	}
	l.used.in(a).WriteRight(0, faint.Text("USED"))
	l.promised.in(a).WriteRight(0, faint.Text("CLAIMED"))
	l.room.in(a).WriteRight(0, faint.Text("ROOM"))
	l.temperature.in(a).WriteRight(0, faint.Text("TEMP"))
	l.power.in(a).WriteRight(0, faint.Text("PWR"))
}

func (l rowLayout) draw(a canvas.Area, d device) {
	l.label.in(a).Put(0, 0, choose(d.Slice.Known, plain, strong), d.Label())
	l.name.in(a).Put(0, 0, plain, d.shortName(l.name.width))
	if d.Error != "" {
		drawWrapped(a.Columns(l.chart.x, a.Width), bad, "✗ "+string(d.Error))
		return
	}
	// A MIG slice has no utilisation of its own, but may report how active its SMs are.
	metric, util := choose(d.Util.Known || !d.SMActivity.Known, utilMetric, activityMetric), choose(d.Util.Known, d.Util, d.SMActivity)
	chart, trace := l.chart.in(a).Rows(0, max(a.Height-1, 1)), d.trace()
	if chart.Height > 1 {
		chart.Repeat(0, chart.Height-1, chart.Width, '·', faint)
	}
	// A chart of one line stops short of the top, so that it does not run into the one above.
	scale := choose(a.Height == 1, 7.0/8, 1) / 100
	chart.Chart(func(x int) float64 { return trace.mean(metric, chart.Width-1-x, 1) * scale }, accent)
	l.util.in(a).WriteRight(0, choose(util.Value >= 1, strong, faint).Text(percent(util)))

	drawMemory(l.bar.in(a), d)
	l.used.in(a).WriteRight(0, value(choose(d.MemoryTotal.Known, outOf(d.MemoryUsed, capacity(d.MemoryTotal)), unknown)))
	if d.Promised > 0 {
		l.promised.in(a).WriteRight(0, claimed.Text("+"+d.Promised.String()))
	}
	l.room.in(a).WriteRight(0, choose(d.Room.Value > 0, strong, faint).Text(size(d.Room)))
	hot := d.ClockEvents.Value&monitor.Thermal != 0 || d.Temperature.Value >= 85
	l.temperature.in(a).WriteRight(0, choose(hot, bad, plain).Text(figure(d.Temperature, "°C")))
	l.power.in(a).WriteRight(0, value(figure(d.Power, "W")))
	l.drawNotes(a, d)
}

// shortName leaves out the maker, and then words from the end until it fits. A MIG slice goes by its profile.
func (d device) shortName(width int) string {
	name := strings.TrimPrefix(strings.TrimPrefix(d.Name, "NVIDIA "), "GeForce ")
	if _, profile, found := strings.Cut(name, "MIG "); found && d.Slice.Known {
		return "└ " + profile
	}
	for len(name) > width && strings.ContainsAny(name, " -") {
		name = name[:strings.LastIndexAny(name, " -")]
	}
	return name
}

// drawNotes says what is wrong with the GPU and who is on it, as far as the row has lines.
func (l rowLayout) drawNotes(a canvas.Area, d device) {
	finding, found := d.host.diagnosis.Worst(d.Label())
	brief, beside := choose(found, briefly(finding), nil), a.Columns(l.bar.x, a.Width)
	switch {
	case a.Height == 1 && l.note.width == 1:
		if found {
			style, mark := severityMark(finding.Severity)
			l.note.in(a).Put(0, 0, style, mark)
		}
	case a.Height == 1:
		l.note.in(a).Write(0, 0, brief.Then("  ", tenants(d)))
	case a.Height == 2:
		a.Write(max(a.Write(l.label.width+1, 1, brief)+2, l.bar.x), 1, tenants(d))
	default:
		beside.Write(0, 1, tenants(d))
		if evidence := beside.Columns(beside.Write(0, 2, brief)+2, beside.Width); found && evidence.Width >= 70 {
			drawWrapped(evidence.Below(2), faint, finding.Summary)
		}
	}
	if a.Height > 2 && d.SMActivity.Value >= 1 && d.Util.Known {
		l.name.in(a).Write(0, 1, faint.Text("SM "+percent(d.SMActivity)))
	}
}

func drawMemory(a canvas.Area, d device) {
	if !d.MemoryUsed.Known || !d.MemoryFree.Known {
		a.Put(0, 0, faint, choose(d.Partitioned, "in slices", "unknown"))
		return
	}
	var own config.Bytes
	for i := range d.Processes {
		if p := &d.Processes[i]; d.host.owns(p) {
			own += p.Memory.Value
		}
	}
	used, free := d.MemoryUsed.Value, d.MemoryFree.Value
	own, promised := min(own, used), min(d.Promised, free)
	if slices.ContainsFunc(d.Claims, func(c machine.Claim) bool { return !c.Memory.Known }) {
		promised = free
	}
	kept := free - promised - d.Room.Or(free)
	// The headroom is always kept, so a sliver of it is only noise.
	if kept < config.GiB && d.Room.Value > 0 {
		kept = 0
	}
	a.Bar(float64(used+free),
		canvas.Part{Amount: float64(own), Glyph: usedGlyph, Style: yours},
		canvas.Part{Amount: float64(used - own), Glyph: usedGlyph, Style: others},
		canvas.Part{Amount: float64(promised), Glyph: claimedGlyph, Style: claimed},
		canvas.Part{Amount: float64(kept), Glyph: keptGlyph, Style: faint},
		canvas.Part{Amount: float64(free), Glyph: roomGlyph, Style: faint},
	)
}

// tenants lists who holds the GPU's memory, the largest first.
func tenants(d device) (all line) {
	type tenant struct {
		name, user, memory string
		held               config.Bytes
		own                bool
	}
	var list []tenant
	for _, c := range d.Claims {
		memory := choose(c.Memory.Known, outOf(c.Use, size(c.Memory)), choose(c.Use.Known, size(c.Use)+", ", "")+"whole GPU")
		list = append(list, tenant{c.Name, c.User, memory, max(c.Memory.Value, c.Use.Value), c.JobID.Known})
	}
	for i := range d.Processes {
		p := &d.Processes[i]
		if !slices.ContainsFunc(d.Claims, func(c machine.Claim) bool { return c.ID == string(p.ClaimID) }) {
			list = append(list, tenant{processName(p), string(p.User), size(p.Memory), p.Memory.Value, d.host.owns(p)})
		}
	}
	slices.SortStableFunc(list, func(a, b tenant) int { return cmp.Compare(b.held, a.held) })
	for _, t := range list {
		owner := choose(t.own || t.user == "", "", " ("+t.user+")")
		all = all.Then("  ", choose(t.own, yours, others).Text(t.name).Add(faint, owner+" "+t.memory))
	}
	switch {
	case d.Partitioned:
		return faint.Text("split into MIG slices, which take the jobs")
	case d.Mode == monitor.Prohibited:
		return warning.Text("computing is prohibited")
	case len(list) == 0 && d.MemoryUsed.Value < config.GiB:
		return faint.Text("free")
	}
	return all
}
