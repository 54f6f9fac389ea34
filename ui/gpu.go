package ui

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/monitor"
	"cotenant/ui/internal/canvas"
)

// gpuTab shows all that one GPU reports, with charts.
type gpuTab struct {
	index int // among the GPUs of all hosts
	zoom  zoom
}

func (t *gpuTab) choose(m *model, chosen device) {
	t.index = max(slices.IndexFunc(m.devices(), func(d device) bool { return d.place() == chosen.place() }), 0)
	m.showTab(t)
}

// turnActions step through n GPUs.
func turnActions(index *int, n int, keys string, previous, next []string) []action {
	turn := func(by int) func() tea.Cmd { return just(func() { *index = (*index + by + n) % max(n, 1) }) }
	return []action{
		bind("previous or next GPU", turn(-1), previous...).named(keys).hinted("GPU", n > 1),
		bind("", turn(+1), next...),
	}
}

func (t *gpuTab) actions(m *model) []action {
	turn := turnActions(&t.index, len(m.devices()), "←/→", []string{"left", "up", "h", "k"}, []string{"right", "down", "l", "j"})
	return append(turn, t.zoom.actions()...)
}

func (t *gpuTab) draw(m *model, a canvas.Area) {
	devices := m.devices()
	if len(devices) == 0 {
		m.drawPanel(a)
		return
	}
	t.index = min(t.index, len(devices)-1)
	d, s := devices[t.index], &sheet{area: a, y: 1}
	if d.Error != "" {
		s.paragraph((bad | strong).Text("✗"), 2, bad, string(d.Error))
	} else {
		memory := s.take(1)
		figures := labelled("used", outOf(d.MemoryUsed, capacity(d.MemoryTotal))).
			Then("  ", labelled("claimed", "+"+d.Promised.String())).Then("  ", labelled("room", size(d.Room)))
		drawMemory(memory.Columns(0, memory.WriteRight(0, figures)-2), d)
		s.line(tenants(d))
		s.flow(gpuFacts(d, m.now, a.Width >= 120)...)
		writeBriefly(s, d.host.diagnosis.Narrow(diagnose.Focus{Labels: []string{d.Label()}}), a.Height/6)
	}
	plots, missing := plotsOf(gpuMetrics, d.GPU, d.trace(), t.zoom.step())
	if len(missing) > 0 && d.Error == "" {
		s.paragraph(nil, 0, faint, "This GPU does not report: "+strings.Join(missing, ", ")+".")
	}
	if a.Height > 30 {
		s.gap()
	}
	spanned := drawPlots(a.Below(s.y).Inset(1), plots, time.Duration(t.zoom.step())*d.host.interval)
	note := faint.Text(fmt.Sprintf("the last %s  %d/%d", span(spanned), t.index+1, len(devices)))
	a.Rule(strong.Text("GPU "+d.place()).Add(plain, "  "+d.Name), note)
}

// gpuFacts leaves out what the GPU does not report.
func gpuFacts(d device, now time.Time, roomy bool) (facts []line) {
	add := func(label, value string) {
		if value != "" {
			facts = append(facts, labelled(label, value))
		}
	}
	of := func(value, most config.Maybe[int], unit string) string {
		return text.IfKnown(value, func(n int) string {
			return strconv.Itoa(n) + text.IfKnown(most, func(n int) string { return "/" + strconv.Itoa(n) }) + unit
		})
	}
	add("clock", of(d.SMClock, d.MaxSMClock, "MHz"))
	add("memory clock", of(d.MemoryClock, config.Maybe[int]{}, "MHz"))
	add("held down by", clockEvents(d.ClockEvents.Value))
	add("fan", text.IfKnown(d.Fan, spellPercent))
	add("encoder", text.IfKnown(d.Encoder, spellPercent))
	add("decoder", text.IfKnown(d.Decoder, spellPercent))
	add("PCIe", of(d.PCIeWidth, d.MaxPCIeWidth, " lanes"))
	add("in", text.IfKnown(asNumber(d.PCIeReceived), spellRate))
	add("out", text.IfKnown(asNumber(d.PCIeSent), spellRate))
	add("energy", text.IfKnown(d.Energy, text.Energy))
	add("mode", string(choose(d.Mode == monitor.Shared, "", d.Mode)))
	add("memory", choose(d.Unified, "shared with the host", ""))
	add("ECC errors", choose(roomy || d.ECCErrors.Value > 0, text.IfKnown(d.ECCErrors, strconv.Itoa), ""))
	add("Xid", text.IfKnown(d.WorstXid, func(x monitor.Xid) string { return strconv.Itoa(x.Code) + " at " + text.Moment(x.Time, now) }))
	if roomy {
		add("SMs", text.IfKnown(d.SMs, strconv.Itoa))
		add("architecture", string(d.Arch))
		add("CUDA", string(d.host.view.CUDA))
		add("UUID", d.UUID)
	}
	return facts
}

func clockEvents(events monitor.ClockEvents) string {
	named := func(event monitor.ClockEvents, name string) string { return choose(events&event != 0, name, "") }
	return phrases(named(monitor.PowerCap, "the power cap"), named(monitor.Thermal, "heat"),
		named(monitor.HardwareSlowdown, "a hardware slowdown"), named(monitor.PowerBrake, "the power brake"))
}
