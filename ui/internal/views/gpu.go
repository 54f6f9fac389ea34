package views

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/monitor"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// The GPU view shows all that one GPU reports, with charts.
type GPU struct {
	window *pane.Window
	hosts  hosts.All
	panel  *panel.Panel
	reopen func(index int) error

	index int // among the GPUs of all hosts
	zoom  panel.Zoom
}

// NewGPU takes what opens a closed GPU of this machine again.
func NewGPU(window *pane.Window, all hosts.All, gpus *panel.Panel, reopen func(index int) error) *GPU {
	return &GPU{window: window, hosts: all, panel: gpus, reopen: reopen}
}

// Show goes to the view, at a GPU.
func (v *GPU) Show(chosen hosts.GPU) {
	i := slices.IndexFunc(v.hosts.GPUs(), func(gpu hosts.GPU) bool { return gpu.Place() == chosen.Place() })
	v.index = max(i, 0)
	v.window.Show(v)
}

// Actions choose the GPU and the zoom, and reopen a closed GPU.
func (v *GPU) Actions() []pane.Action {
	gpus := v.hosts.GPUs()
	turn := func(by int) { v.index = (v.index + by + len(gpus)) % max(len(gpus), 1) }
	actions := []pane.Action{
		pane.Bind("previous or next GPU", func() { turn(-1) }, "left", "up", "h", "k").Named("←/→").HintedIf(len(gpus) > 1, "GPU"),
		pane.Bind("", func() { turn(+1) }, "right", "down", "l", "j"),
	}
	if v.index >= 0 && v.index < len(gpus) {
		gpu := gpus[v.index]
		reopen := pane.Bind("reopen a closed GPU", func() { v.confirmReopening(gpu) }, "o")
		actions = append(actions, reopen.HintedIf(gpu.Closed.Known && gpu.Host.Local(), "reopen"))
	}
	return append(actions, v.zoom.Actions()...)
}

func (v *GPU) confirmReopening(gpu hosts.GPU) {
	name := "GPU " + gpu.Place()
	switch {
	case !gpu.Closed.Known:
		v.window.Warn(name + " is not closed.")
		return
	case !gpu.Host.Local():
		v.window.Warn(name + " is on " + gpu.Host.Name + ". Open cotenant there.")
		return
	}
	reopen := func(context.Context) error { return v.reopen(gpu.Index) }
	widget.Confirm(&v.window.Stack, widget.Question{
		Title:  "Reopen",
		Text:   "Open " + name + " to everyone's jobs again?",
		Detail: "It was closed after " + gpu.Closed.Value.Why() + ". Unless that has been mended, they will fail on it.",
		Agreed: func(int) { v.window.Commit(reopen, v.window.Announce("Reopened "+name+".")) },
	})
}

// Draw shows the panel instead where there is no GPU, since that says why.
func (v *GPU) Draw(a canvas.Area) {
	gpus := v.hosts.GPUs()
	if len(gpus) == 0 {
		v.panel.Draw(a)
		return
	}
	v.index = min(max(v.index, 0), len(gpus)-1)
	gpu := gpus[v.index]
	s := &widget.Sheet{Area: a, Used: 1}
	plots, missing := panel.Plots(hosts.GPUMetrics, gpu.GPU, gpu.Trace(), v.zoom)
	writeClosure(s, gpu, v.window.Now())
	switch {
	case gpu.Fault == monitor.Released:
		s.Paragraph(nil, 2, theme.Faint, "It is not read meanwhile, so that it can be reset.")
		plots = nil
	case gpu.Fault == monitor.Waking:
		s.Paragraph(nil, 2, theme.Faint, "It has not answered yet, and may be waking.")
		plots = nil
	case gpu.Error != "":
		s.Failure(string(gpu.Error))
	default:
		writeReading(s, gpu, missing, v.window.Now())
	}
	if a.Height > 30 {
		s.Gap()
	}
	columns := widget.DrawPlots(s.Rest().Inset(1), plots)
	note := fmt.Sprintf("%d/%d", v.index+1, len(gpus))
	if columns > 0 {
		note = "the last " + spell.Duration(v.zoom.Across(columns, gpu.Host)) + "  " + note
	}
	a.Rule(theme.Strong.Text("GPU "+gpu.Place()).Add(theme.Plain, "  "+gpu.Name), theme.Faint.Text(note))
}

func writeClosure(s *widget.Sheet, gpu hosts.GPU, now time.Time) {
	closure, closed := gpu.Closed.Get()
	if !closed {
		return
	}
	s.Failure("It is " + closure.State(now) + ".")
	s.Paragraph(theme.Faint.Text("→"), 2, theme.Faint, gpu.Host.Hint(closure.Advice(gpu.Index)))
}

func writeReading(s *widget.Sheet, gpu hosts.GPU, missing []string, now time.Time) {
	figures := theme.Labelled("used", panel.UsedMemory(gpu))
	figures = figures.Then("  ", theme.Labelled("promised", "+"+gpu.Promised.String()))
	figures = figures.Then("  ", theme.Labelled("room", spell.Size(gpu.Room)))
	memory := s.Take(1)
	figuresAt := memory.WriteRight(0, figures)
	panel.DrawMemoryBar(memory.Columns(0, figuresAt-2), gpu)
	s.Line(panel.Tenants(gpu))
	s.Flow(gpuFacts(gpu, now, s.Area.Width >= 120)...)
	if !gpu.Closed.Known { // its finding would repeat the closure
		diagnosis := gpu.Host.Diagnosis.Narrow(diagnose.Focus{Labels: []string{gpu.Label()}})
		panel.WriteEvidence(s, diagnosis.Findings, s.Area.Height/6)
	}
	if len(missing) > 0 {
		s.Paragraph(nil, 0, theme.Faint, "This GPU does not report: "+strings.Join(missing, ", ")+".")
	}
}

// gpuFacts leaves out what the GPU does not report.
func gpuFacts(gpu hosts.GPU, now time.Time, roomy bool) (facts []canvas.Line) {
	add := func(label, value string) {
		if value != "" {
			facts = append(facts, theme.Labelled(label, value))
		}
	}
	rate := func(b config.Bytes) string { return spell.Rate(float64(b)) }
	add("clock", ofMost(gpu.SMClock, gpu.MaxSMClock, "MHz"))
	add("memory clock", ofMost(gpu.MemoryClock, config.Maybe[int]{}, "MHz"))
	add("held down by", clockEvents(gpu.ClockEvents.Value))
	add("fan", text.IfKnown(gpu.Fan, spell.Percent))
	add("encoder", text.IfKnown(gpu.Encoder, spell.Percent))
	add("decoder", text.IfKnown(gpu.Decoder, spell.Percent))
	add("PCIe", ofMost(gpu.PCIeWidth, gpu.MaxPCIeWidth, " lanes"))
	add("in", text.IfKnown(gpu.PCIeReceived, rate))
	add("out", text.IfKnown(gpu.PCIeSent, rate))
	add("energy", text.IfKnown(gpu.Energy, text.Energy))
	if gpu.Mode != monitor.Shared {
		add("mode", string(gpu.Mode))
	}
	if gpu.Unified {
		add("memory", "shared with the host")
	}
	if roomy || gpu.ECCErrors.Value > 0 {
		add("ECC errors", text.IfKnown(gpu.ECCErrors, strconv.Itoa))
	}
	add("Xid", text.IfKnown(gpu.WorstXid, func(x monitor.Xid) string { return strconv.Itoa(x.Code) + " at " + text.Moment(x.Time, now) }))
	if roomy {
		add("SMs", text.IfKnown(gpu.SMs, strconv.Itoa))
		add("architecture", string(gpu.Arch))
		add("CUDA", string(gpu.Host.View.CUDA))
		add("UUID", gpu.UUID)
	}
	return facts
}

// ofMost gives 1200/2520MHz, as far as that is known.
func ofMost(value, most config.Maybe[int], unit string) string {
	switch {
	case !value.Known:
		return ""
	case !most.Known:
		return fmt.Sprintf("%d%s", value.Value, unit)
	}
	return fmt.Sprintf("%d/%d%s", value.Value, most.Value, unit)
}

func clockEvents(events monitor.ClockEvents) string {
	var names []string
	for _, known := range []struct {
		event monitor.ClockEvents
		name  string
	}{
		{monitor.PowerCap, "the power cap"},
		{monitor.Thermal, "heat"},
		{monitor.HardwareSlowdown, "a hardware slowdown"},
		{monitor.PowerBrake, "the power brake"},
	} {
		if events&known.event != 0 {
			names = append(names, known.name)
		}
	}
	return strings.Join(names, ", ")
}
