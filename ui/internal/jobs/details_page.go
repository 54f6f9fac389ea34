package jobs

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

const detailsLogLines = 60

// detailsPage is all that is known of one job.
type detailsPage struct {
	keys     jobKeys
	queue    *queue.Queue
	job      api.Job
	output   []string
	err      error
	poller   pane.Poller
	scroller widget.Scroller
}

func (p *detailsPage) row() row { return row{Job: &p.job, queue: p.queue} }

func (p *detailsPage) Refresh() {
	p.keys.logs.poll(&p.poller, p.queue, p.job.ID, 0, detailsLogLines, func(t tail, err error) {
		p.err = err
		if err == nil {
			p.job = t.Job
			p.output = t.lines
		}
	})
}

func (p *detailsPage) Actions() []pane.Action {
	common, rare := p.keys.actions(p.row(), func() {})
	return slices.Concat(common, rare, p.scroller.Actions())
}

func jobTitle(kind string, r row) canvas.Line {
	title := theme.Strong.Text(kind + " " + r.id())
	return title.Add(theme.Plain, "  "+text.Shorten(r.Name, 40)).Then("  ", r.state())
}

func (p *detailsPage) Draw(a canvas.Area) {
	j := &p.job
	now := p.keys.window.Now()
	a.Rule(jobTitle("Job", p.row()), nil)
	body := a.Below(1)
	p.scroller.Show(body, func(s *widget.Sheet) {
		if p.err != nil {
			s.Failure(p.err.Error())
		}
		writeFacts(s, p.row(), now)
		if j.Detail != nil && len(j.History) > 1 {
			s.Gap()
			s.Heading(theme.Strong.Text("Attempts"), nil)
			s.Table(attemptColumns, attemptRows(j.History, now))
		}
		if len(p.output) > 0 {
			s.Gap()
			s.Heading(theme.Strong.Text("Last output"), theme.Faint.Text("l for the whole log"))
			for _, line := range lastLines(p.output, max(body.Height-s.Used, fewestOutputLines)) {
				s.Line(theme.Plain.Text(line))
			}
		}
	})
}

func writeFacts(s *widget.Sheet, r row, now time.Time) {
	j := r.Job
	detail := j.Detail
	if detail == nil {
		detail = &api.Detail{}
	}
	s.Fact("Why", j.Reason)
	s.Fact("Position", j.Standing(now))
	s.Fact("Command", commandFact(j.Command))
	s.Fact("Folder", detail.Folder)
	s.Fact("Environment", detail.Environment)
	s.Fact("Cluster", j.Cluster)
	s.Fact("GPUs", gpusFact(j))
	s.Fact("Port", text.IfKnown(detail.Port, strconv.Itoa))
	s.Fact("Memory", memoryFact(j, detail))
	s.Fact("Trial", detail.Trials())
	s.Fact("Cap", detail.Cap.Describe())
	s.Fact("Utilisation", text.IfKnown(detail.Util, spell.Percent))
	s.Fact("Energy", text.IfKnown(j.Energy, text.Energy))
	s.Fact("Priority", strconv.Itoa(j.Priority))
	s.Fact("Time", timeFact(j, now))
	s.Fact("Exit status", text.IfKnown(j.ExitCode, strconv.Itoa))
	s.Fact("Sweep", sweepFact(r))
	if j.Progress.Known {
		s.Fact("Progress", j.Progress.Value.Describe(now))
	}
	for _, m := range j.Metrics {
		s.Fact("Metric", m.Name+" "+m.Describe())
	}
	s.Fact("Code", codeFact(detail))
	for _, note := range detail.Notes {
		s.Fact("Note", note)
	}
}

func commandFact(command []string) string {
	if len(command) == 1 {
		return command[0]
	}
	return text.Command(command)
}

func gpusFact(j *api.Job) string {
	if len(j.GPUs) == 0 || j.State.Waiting() {
		return "asks for " + strconv.Itoa(j.GPUCount)
	}
	return text.Numbers(j.GPUs)
}

func memoryFact(j *api.Job, detail *api.Detail) string {
	if j.GPUCount == 0 {
		return ""
	}
	claim := claimed(j) + " claimed"
	if detail.MemoryFrom != "" {
		claim += " (" + detail.MemoryFrom + ")"
	}
	used := text.IfKnown(j.UsedMemory, func(b config.Bytes) string { return b.String() + " used" })
	peak := text.IfKnown(j.PeakMemory, func(b config.Bytes) string { return b.String() + " at its peak" })
	return spell.Phrases(claim, used, peak)
}

func timeFact(j *api.Job, now time.Time) string {
	verb := "took "
	switch {
	case j.State.Waiting():
		verb = "waiting for "
	case j.State == job.Running:
		verb = "running for "
	}
	return spell.Phrases(
		"added "+text.Moment(j.SubmittedAt, now),
		text.IfKnown(j.StartedAt, func(t time.Time) string { return "started " + text.Moment(t, now) }),
		text.IfKnown(j.EndedAt, func(t time.Time) string { return "ended " + text.Moment(t, now) }),
		text.IfKnown(elapsed(j, now), func(d time.Duration) string { return verb + spell.Duration(d) }),
	)
}

func sweepFact(r row) string {
	if r.Sweep == 0 {
		return ""
	}
	fact := r.queue.SweepID(r.Sweep) + " "
	for _, param := range r.Params {
		fact += " " + param.Name + "=" + param.Value
	}
	return fact
}

func codeFact(detail *api.Detail) string {
	added := text.IfKnown(detail.CodeAtAdd, spellCode)
	if !detail.CodeChanged {
		return added
	}
	return spell.Phrases(added, "changed before it started: "+text.IfKnown(detail.CodeAtStart, spellCode))
}

func spellCode(code job.Code) string {
	commit := fmt.Sprintf("%.10s", code.Commit)
	if code.Change != "" {
		return commit + " with uncommitted changes"
	}
	return commit
}

var attemptColumns = []canvas.Column{
	{Title: "#", Right: true},
	{Title: "STARTED"},
	{Title: "TIME", Right: true},
	{Title: "GPU"},
	{Title: "PEAK", Right: true},
	{Title: "ENERGY", Right: true, Needs: 90},
	{Title: "OUTCOME"},
}

func attemptRows(attempts []api.Attempt, now time.Time) (rows [][]canvas.Line) {
	for _, a := range attempts {
		rows = append(rows, []canvas.Line{
			theme.Plain.Text(strconv.Itoa(a.Number)),
			theme.Plain.Text(text.Moment(a.StartedAt, now)),
			theme.Plain.Text(spell.Duration(a.EndedAt.Or(now).Sub(a.StartedAt))),
			theme.Plain.Text(text.Numbers(a.GPUs)),
			theme.Plain.Text(spell.OutOf(a.PeakMemory, spell.Claim(a.Memory))),
			theme.Plain.Text(text.IfKnown(a.Energy, text.Energy)),
			theme.Plain.Text(a.Outcome),
		})
	}
	return rows
}
