package ui

import (
	"fmt"
	"math"
	"time"

	"cotenant/config"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
)

// drawPanel puts every host and GPU at the top of the area, and returns what is left below.
// A GPU gets up to four lines where there are few, and half a line where there are many.
func (m *model) drawPanel(a canvas.Area) canvas.Area {
	budget := max(a.Height*55/100-1-len(m.hosts)-len(m.queue.listing.Clusters), 1)
	devices := m.devices()
	height, across := min(max(budget/max(len(devices), 1), 1), 4), 1
	if len(devices) > budget && a.Width >= 76 {
		across = min(ceilDiv(len(devices), budget), a.Width/38)
	}
	width := (a.Width+1)/across - 3
	layout := newRowLayout(devices, width, height)
	s, headed := &sheet{area: a}, false
	for _, h := range m.hosts {
		s.heading(hostTitle(h), hostLoad(h))
		m.writeHostTrouble(s, h)
		gpus := len(h.view.GPUs)
		if gpus == 0 {
			continue
		}
		if !headed {
			heading := s.take(1)
			for i := range across {
				layout.drawHeading(heading.Columns(i*(width+3), width))
			}
			headed = true
		}
		rows := ceilDiv(gpus, across)
		if len(devices) > budget*across {
			rows = min(rows, max(budget*gpus/len(devices)-1, 1))
		}
		grid := s.take(rows * height)
		for i, d := range devices[:min(gpus, rows*across)] {
			row := grid.Sub(i/rows*(width+3), i%rows*height, width, height)
			layout.draw(row, d)
			m.onClick(row, just(func() { m.gpu.choose(m, d) }))
		}
		if hidden := gpus - rows*across; hidden > 0 {
			s.line(faint.Text(fmt.Sprintf("and %d more, in the GPU tab", hidden)))
		}
		if layout.note.width == 1 && len(devices) < budget*across {
			if findings := briefFindings(devices[:gpus]); len(findings) > 0 {
				s.line(findings)
			}
		}
		devices = devices[gpus:]
	}
	for _, cluster := range m.queue.listing.Clusters {
		drawCluster(s.take(1), cluster)
	}
	return a.Below(s.y)
}

// briefFindings spell out the marks of rows that have no room for more.
func briefFindings(devices []device) (all line) {
	for _, d := range devices {
		if finding, found := d.host.diagnosis.Worst(d.Label()); found && d.Error == "" {
			style, mark := severityMark(finding.Severity)
			all = all.Then("  ", style.Text(mark+" GPU "+d.Label()+": "+finding.Short))
		}
	}
	return all
}

func hostTitle(h *host) line {
	title := strong.Text(h.title())
	if h.heardAt.IsZero() && h.local() {
		return strong.Text("This machine")
	}
	if finding, found := h.diagnosis.Worst(""); found {
		return title.Then("  ", briefly(finding))
	}
	if h.view.Driver != "" {
		title = title.Add(faint, "  driver "+string(h.view.Driver))
	}
	return title
}

func hostLoad(h *host) line {
	load := h.view.Host
	if load.CPUs == 0 {
		return nil
	}
	used := config.Maybe[config.Bytes]{Value: load.RAMTotal.Value - load.RAMAvailable.Value, Known: load.RAMAvailable.Known}
	if used.Value > 10*config.GiB {
		used.Value -= used.Value % config.GiB
	}
	return labelled("CPU", fmt.Sprintf("%3s", percent(load.CPU))).Then("  ", labelled("RAM", outOf(used, capacity(load.RAMTotal))))
}

// capacity rounds a large total to the figure on the box.
func capacity(total config.Maybe[config.Bytes]) string {
	if total.Value >= 10*config.GiB {
		total.Value = config.Bytes(math.Round(float64(total.Value)/float64(config.GiB))) * config.GiB
	}
	return size(total)
}

func (m *model) writeHostTrouble(s *sheet, h *host) {
	silence := m.now.Sub(h.heardAt)
	switch {
	case h.heardAt.IsZero():
		s.line(faint.Text(choose(h.local(), "Reading the GPUs…", "Connecting…")))
	case h.view.Error != "":
		s.paragraph((bad | strong).Text("✗"), 2, bad, string(h.view.Error))
		if h.local() {
			s.paragraph(nil, 2, faint, "Jobs that ask for 0 GPUs still run.")
		}
	case silence > 5*(h.interval+time.Second):
		s.line(warning.Text("! Nothing has been heard for " + span(silence) + ", so these figures are old."))
	case len(h.view.GPUs) == 0:
		s.line(faint.Text("The driver reports no GPU."))
	}
}

func drawCluster(a canvas.Area, cluster api.Cluster) {
	a.Columns(0, 20).Write(0, 0, faint.Text("Slurm ").Add(strong, cluster.Name))
	if cluster.Error != "" {
		a.Put(21, 0, bad, "✗ "+cluster.Error)
		return
	}
	bar := a.Columns(21, min(a.Width/5, 40))
	bar.Bar(float64(cluster.GPUs), canvas.Part{Amount: cluster.Allocated, Glyph: usedGlyph, Style: others},
		canvas.Part{Amount: float64(cluster.GPUs), Glyph: roomGlyph, Style: faint})
	a.Write(23+bar.Width, 0, plain.Text(fmt.Sprintf("%.4g/%d", cluster.Allocated, cluster.GPUs)).Add(faint, " GPUs allocated  ").
		Add(plain, fmt.Sprint(cluster.Pending)).Add(faint, " pending"))
}
