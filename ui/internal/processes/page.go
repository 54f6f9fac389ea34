package processes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

const mostAncestors = 5

// A page charts one process. It keeps the last that was seen of one that has gone.
type page struct {
	keys  processKeys
	hosts hosts.All

	row   row
	trace *hosts.Trace
	gone  bool
	zoom  panel.Zoom
}

func (p *page) Actions() []pane.Action {
	r := p.row
	if p.gone {
		r = row{}
	}
	return append(p.keys.actions(r), p.zoom.Actions()...)
}

func (p *page) catchUp() {
	rows := rowsOf(p.hosts)
	i := slices.IndexFunc(rows, p.row.same)
	p.gone = i < 0
	if !p.gone {
		p.row = rows[i]
		p.trace = p.row.gpu.ProcessTrace(p.row.PID)
	}
}

func (p *page) Draw(a canvas.Area) {
	p.catchUp()
	r := p.row
	s := &widget.Sheet{Area: a, Used: 1}
	p.writeFacts(s)
	title := theme.Strong.Text("Process "+strconv.Itoa(r.PID)).Add(theme.Plain, "  "+string(r.Name))
	if p.gone {
		title = title.Add(theme.Warning, "  has left the GPU")
	} else {
		diagnosis := r.gpu.Host.Diagnosis.Narrow(diagnose.Focus{Labels: []string{r.gpu.Label()}, PIDs: []int{r.PID}})
		panel.WriteEvidence(s, diagnosis.Findings, a.Height/6)
	}
	s.Gap()
	columns := widget.DrawPlots(s.Rest().Inset(1), p.plots(a.Height >= 36))
	a.Rule(title, theme.Faint.Text("the last "+spell.Duration(p.zoom.Across(columns, r.gpu.Host))))
}

func (p *page) writeFacts(s *widget.Sheet) {
	r := p.row
	facts := []canvas.Line{
		theme.Labelled("user", cmp.Or(string(r.User), spell.Unknown)),
		theme.Labelled("GPU", r.gpu.Place()),
		theme.Labelled("age", spell.Age(r.Started, p.keys.window.Now())),
		theme.Labelled("claim", claimOf(r)),
	}
	if r.ContainerID != "" {
		facts = append(facts, theme.Labelled("container", r.Container()))
	}
	if r.WaitsForIO {
		facts = append(facts, theme.Warning.Text("waiting for I/O"))
	}
	s.Flow(facts...)
	s.Fact("Command", text.Shorten(text.Clean(r.Command), 3*max(s.Area.Width-16, 2)))
	var lineage []string
	for _, ancestor := range slices.Backward(r.Ancestors) {
		if ancestor.PID > 1 {
			lineage = append(lineage, fmt.Sprintf("%s (%d)", ancestor.Name, ancestor.PID))
		}
	}
	s.Fact("Started by", strings.Join(lineage[max(len(lineage)-mostAncestors, 0):], " → "))
}

// plots may go on with those of the GPU, since the driver measures the rest for a whole GPU only.
func (p *page) plots(withGPU bool) []widget.Plot {
	gpu := p.row.gpu
	plots, _ := panel.Plots(hosts.ProcessMetrics, p.row.Process, p.trace, p.zoom)
	if !withGPU {
		return plots
	}
	shared, _ := panel.Plots(hosts.GPUMetrics, gpu.GPU, gpu.Trace(), p.zoom)
	for _, plot := range shared[min(len(shared), 1):] {
		plot.Title = "GPU " + gpu.Label() + ": " + plot.Title
		plots = append(plots, plot)
	}
	return plots
}

func claimOf(r row) string {
	if r.ClaimID == "" {
		return "none"
	}
	i := slices.IndexFunc(r.gpu.Claims, func(c machine.Claim) bool { return c.ID == string(r.ClaimID) })
	if i < 0 {
		return "on another GPU"
	}
	claim := r.gpu.Claims[i]
	if claim.JobID.Known {
		return fmt.Sprintf("%s for job %s, %s", spell.Claim(claim.Memory), r.gpu.Host.Job(claim.JobID), claim.Name)
	}
	return spell.Claim(claim.Memory) + " for " + claim.Name
}
