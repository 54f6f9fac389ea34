package ui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"golang.org/x/sys/unix"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
)

// processPage charts one process. It keeps the last that was seen of one that has gone.
type processPage struct {
	row   processRow
	trace *trace
	gone  bool
	zoom  zoom
}

func processActions(m *model, row processRow) []action {
	present := row.Process != nil && !row.ancestor
	ownJob := present && row.gpu.host.local() && row.JobID.Known
	return []action{
		bind("signal your own process", func() tea.Cmd {
			if !present {
				return nil
			}
			return confirmSignal(m, row)
		}, "x").hinted("signal", present && row.gpu.host.local() && row.gpu.host.owns(row.Process)),
		bind("follow its job's log", func() tea.Cmd {
			if !ownJob {
				return nil
			}
			return m.open(&logPage{job: api.Job{ID: row.JobID.Value, Attempts: 1}})
		}, "l").hinted("log", ownJob),
	}
}

func confirmSignal(m *model, row processRow) tea.Cmd {
	name := fmt.Sprintf("process %d (%s)", row.PID, text.Shorten(string(row.Name), 40))
	switch {
	case !row.gpu.host.local():
		m.warn("Nothing was sent: " + name + " is on " + row.gpu.host.name + ". Open cotenant there.")
		return nil
	case !row.gpu.host.owns(row.Process) || !row.Started.Known:
		m.warn("Nothing was sent: " + name + " is not yours.")
		return nil
	}
	signals := []string{"TERM", "INT", "HUP", "USR1", "KILL"}
	return m.open(&confirmation{
		title: "Signal", question: "Send a signal to " + name + "?", choices: signals,
		detail: text.IfKnown(row.JobID, func(id int) string {
			return fmt.Sprintf("It is part of job %d, which may then count as failed. To cancel the job, use the Jobs tab.", id)
		}),
		then: func(choice int) tea.Cmd {
			return m.commit(func(context.Context) error {
				if err := proc.SignalOwn(row.PID, row.Started.Value, unix.SignalNum("SIG"+signals[choice])); err != nil {
					return fmt.Errorf("signal %s: %w", name, err)
				}
				return nil
			}, m.announce("Sent "+signals[choice]+" to "+name+"."))
		},
	})
}

func (p *processPage) actions(m *model) []action {
	return append(processActions(m, choose(p.gone, processRow{}, p.row)), p.zoom.actions()...)
}

func (p *processPage) catchUp(m *model) {
	p.gone = true
	for _, d := range m.devices() {
		for i := range d.Processes {
			if row := (processRow{gpu: d, Process: &d.Processes[i]}); p.row.same(row) {
				p.row, p.trace, p.gone = row, d.host.processes[processKey{d.Label(), row.PID}], false
			}
		}
	}
}

func (p *processPage) draw(m *model, a canvas.Area) {
	p.catchUp(m)
	row, s := p.row, &sheet{area: a, y: 1}
	s.flow(
		labelled("user", cmp.Or(string(row.User), unknown)), labelled("GPU", row.gpu.place()), labelled("age", age(row.Started, m.now)),
		labelled("claim", p.claim()), choose(row.WaitsForIO, warning.Text("waiting for I/O"), nil),
	)
	s.fact("Command", text.Shorten(text.Clean(row.Command), 3*max(a.Width-16, 2)))
	var lineage []string
	for _, ancestor := range slices.Backward(row.Ancestors) {
		if ancestor.PID > 1 {
			lineage = append(lineage, fmt.Sprintf("%s (%d)", ancestor.Name, ancestor.PID))
		}
	}
	s.fact("Started by", strings.Join(lineage[max(len(lineage)-5, 0):], " → "))
	if !p.gone {
		writeBriefly(s, row.gpu.host.diagnosis.Narrow(diagnose.Focus{Labels: []string{row.gpu.Label()}, PIDs: []int{row.PID}}), a.Height/6)
	}
	s.gap()

	var spanned time.Duration
	if p.trace != nil {
		plots, _ := plotsOf(processMetrics, row.Process, p.trace, p.zoom.step())
		// The driver measures the rest for a whole GPU only.
		if whole := row.gpu.trace(); a.Height >= 36 && whole != nil {
			shared, _ := plotsOf(gpuMetrics, row.gpu.GPU, whole, p.zoom.step())
			for _, plot := range shared[min(len(shared), 1):] {
				plot.title = "GPU " + row.gpu.Label() + ": " + plot.title
				plots = append(plots, plot)
			}
		}
		spanned = drawPlots(a.Below(s.y).Inset(1), plots, time.Duration(p.zoom.step())*row.gpu.host.interval)
	}
	title := strong.Text("Process "+strconv.Itoa(row.PID)).Add(plain, "  "+string(row.Name))
	a.Rule(title.Then("  ", choose(p.gone, warning.Text("has left the GPU"), nil)), faint.Text("the last "+span(spanned)))
}

func (p *processPage) claim() string {
	row := p.row
	i := slices.IndexFunc(row.gpu.Claims, func(c machine.Claim) bool { return c.ID == string(row.ClaimID) })
	if i < 0 {
		return choose(row.ClaimID == "", "none", "on another GPU")
	}
	claim := row.gpu.Claims[i]
	return claimSize(claim.Memory) + " for " + choose(claim.JobID.Known, "job "+strconv.Itoa(claim.JobID.Value)+", ", "") + claim.Name
}
