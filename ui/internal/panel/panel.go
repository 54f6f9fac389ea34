// Package panel draws the hosts and their GPUs: the panel at the top of most views, and the parts of it that pages show larger.
package panel

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// A Panel is every host, GPU and cluster.
type Panel struct {
	Hosts    hosts.All
	Clusters func() []api.Cluster
	Now      func() time.Time
	// Clicked gets a GPU that the user has clicked.
	Clicked func(hosts.GPU)
}

// A grid gives a GPU up to four lines where there are few, and half a line where there are many.
type grid struct {
	rowLayout
	gpus          int // of all hosts
	lines         int // that all GPUs may take
	across        int
	width, height int // of one GPU
}

const gridGap = 3

func newGrid(gpus []hosts.GPU, width, lines int) grid {
	g := grid{gpus: len(gpus), lines: lines, across: 1}
	g.height = min(max(lines/max(len(gpus), 1), 1), 4)
	if len(gpus) > lines && width >= 76 {
		g.across = min(widget.CeilDiv(len(gpus), lines), width/38)
	}
	g.width = (width+1)/g.across - gridGap
	g.rowLayout = newRowLayout(gpus, g.width, g.height)
	return g
}

// Draw puts the panel at the top of the area, and returns what is left below.
func (p *Panel) Draw(a canvas.Area) canvas.Area {
	gpus := p.Hosts.GPUs()
	clusters := p.Clusters()
	g := newGrid(gpus, a.Width, max(a.Height*55/100-1-len(p.Hosts)-len(clusters), 1))
	s := &widget.Sheet{Area: a}
	for _, h := range p.Hosts {
		s.Heading(hostTitle(h), hostLoad(h))
		writeHostTrouble(s, h, p.Now())
		count := len(h.View.GPUs)
		if count == 0 {
			continue
		}
		if len(gpus) == g.gpus {
			g.writeHeading(s)
		}
		g.writeGPUs(s, gpus[:count], p.Clicked)
		gpus = gpus[count:]
	}
	for _, cluster := range clusters {
		drawCluster(s.Take(1), cluster)
	}
	return s.Rest()
}

func (g grid) writeHeading(s *widget.Sheet) {
	heading := s.Take(1)
	for i := range g.across {
		g.drawHeading(heading.Columns(i*(g.width+gridGap), g.width))
	}
}

// writeGPUs takes those of one host.
func (g grid) writeGPUs(s *widget.Sheet, gpus []hosts.GPU, clicked func(hosts.GPU)) {
	places := g.lines * g.across
	rows := widget.CeilDiv(len(gpus), g.across)
	if g.gpus > places {
		rows = min(rows, max(g.lines*len(gpus)/g.gpus-1, 1))
	}
	a := s.Take(rows * g.height)
	shown := min(len(gpus), rows*g.across)
	for i, gpu := range gpus[:shown] {
		row := a.Sub(i/rows*(g.width+gridGap), i%rows*g.height, g.width, g.height)
		g.drawRow(row, gpu)
		row.OnClick(func() { clicked(gpu) })
	}
	if shown < len(gpus) {
		s.Line(theme.Faint.Text(fmt.Sprintf("and %d more, in the GPU view", len(gpus)-shown)))
	}
	if g.note.width == 1 && g.gpus < places {
		writeMarks(s, gpus)
	}
}

// writeMarks spells out the marks of rows that have no room for more.
func writeMarks(s *widget.Sheet, gpus []hosts.GPU) {
	var all canvas.Line
	for _, gpu := range gpus {
		finding, found := gpu.Host.Diagnosis.Worst(gpu.Label())
		if found && gpu.Error == "" {
			style, mark := severityMark(finding.Severity)
			all = all.Then("  ", style.Text(mark+" GPU "+gpu.Label()+": "+finding.Short))
		}
	}
	if len(all) > 0 {
		s.Line(all)
	}
}

func hostTitle(h *hosts.Host) canvas.Line {
	if h.HeardAt.IsZero() && h.Local() {
		return theme.Strong.Text("This machine")
	}
	title := theme.Strong.Text(h.Title())
	if finding, found := h.Diagnosis.Worst(""); found {
		return title.Then("  ", shortFinding(finding))
	}
	if h.View.Driver != "" {
		title = title.Add(theme.Faint, "  driver "+string(h.View.Driver))
	}
	return title
}

func hostLoad(h *hosts.Host) canvas.Line {
	load := h.View.Host
	if load.CPUs == 0 {
		return nil
	}
	used := config.Maybe[config.Bytes]{Value: load.RAMTotal.Value - load.RAMAvailable.Value, Known: load.RAMAvailable.Known}
	if used.Value > 10*config.GiB {
		used.Value -= used.Value % config.GiB
	}
	cpu := theme.Labelled("CPU", fmt.Sprintf("%3s", spell.Share(load.CPU)))
	return cpu.Then("  ", theme.Labelled("RAM", spell.OutOf(used, spell.Capacity(load.RAMTotal))))
}

func writeHostTrouble(s *widget.Sheet, h *hosts.Host, now time.Time) {
	silence := now.Sub(h.HeardAt)
	switch {
	case h.HeardAt.IsZero() && h.Local():
		s.Line(theme.Faint.Text("Reading the GPUs…"))
	case h.HeardAt.IsZero():
		s.Line(theme.Faint.Text("Connecting…"))
	case h.View.Error != "":
		s.Failure(string(h.View.Error))
		if h.Local() {
			s.Paragraph(nil, 2, theme.Faint, "Jobs that ask for 0 GPUs still run.")
		}
	case silence > 5*(h.Interval+time.Second):
		s.Line(theme.Warning.Text("! Nothing has been heard for " + spell.Duration(silence) + ", so these figures are old."))
	case len(h.View.GPUs) == 0:
		s.Line(theme.Faint.Text("The driver reports no GPU."))
	}
}

func drawCluster(a canvas.Area, cluster api.Cluster) {
	a.Columns(0, 20).Write(0, 0, theme.Faint.Text("Slurm ").Add(theme.Strong, cluster.Name))
	if cluster.Error != "" {
		a.Put(21, 0, theme.Bad, "✗ "+cluster.Error)
		return
	}
	bar := a.Columns(21, min(a.Width/5, 40))
	bar.Bar(float64(cluster.GPUs),
		canvas.Part{Amount: cluster.Allocated, Glyph: theme.UsedGlyph, Style: theme.Others},
		canvas.Part{Amount: float64(cluster.GPUs), Glyph: theme.RoomGlyph, Style: theme.Faint},
	)
	allocated := theme.Plain.Text(fmt.Sprintf("%.4g/%d", cluster.Allocated, cluster.GPUs)).Add(theme.Faint, " GPUs allocated")
	pending := theme.Plain.Text(fmt.Sprint(cluster.Pending)).Add(theme.Faint, " pending")
	a.Write(23+bar.Width, 0, allocated.Then("  ", pending))
}
