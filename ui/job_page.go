package ui

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
	"cotenant/ui/internal/canvas"
)

// jobPage is all that is known of one job.
type jobPage struct {
	scroller
	job  api.Job
	tail []string
	err  error
	poll poller
}

// A jobWithLog is a job, with the end of one attempt's log.
type jobWithLog struct {
	api.Job
	lines []string
}

// showWithLog takes the attempt that is `earlier` before the last.
func showWithLog(ctx context.Context, queue Queue, id, earlier, lines int) (shown jobWithLog, err error) {
	if shown.Job, err = queue.Show(ctx, id); err != nil || shown.Detail == nil || len(shown.History) == 0 {
		return shown, err
	}
	shown.lines, err = joblog.Tail(string(shown.History[max(len(shown.History)-1-earlier, 0)].Log), lines)
	return shown, err
}

func (p *jobPage) refresh(m *model) tea.Cmd {
	id := p.job.ID
	return fetch(m, &p.poll, func(ctx context.Context) (jobWithLog, error) { return showWithLog(ctx, m.options.Queue, id, 0, 60) },
		func(shown jobWithLog, err error) time.Duration {
			if p.err = err; err == nil {
				p.job, p.tail = shown.Job, shown.lines
			}
			return nextBeat
		})
}

func (p *jobPage) actions(m *model) []action {
	common, rare := jobActions(m, jobRow{Job: &p.job}, func() {})
	return slices.Concat(common, rare, p.scrollActions())
}

func jobTitle(kind string, j *api.Job) line {
	return strong.Text(kind+" "+strconv.Itoa(j.ID)).Add(plain, "  "+text.Shorten(j.Name, 40)+"  ").Add(stateStyle(j.State), string(j.State))
}

func (p *jobPage) draw(m *model, a canvas.Area) {
	j := &p.job
	a.Rule(jobTitle("Job", j), nil)
	p.show(a.Below(1), func(s *sheet) {
		if p.err != nil {
			s.paragraph(bad.Text("✗"), 2, bad, p.err.Error())
		}
		s.fact("Why", j.Reason)
		s.fact("Command", choose(len(j.Command) == 1, strings.Join(j.Command, ""), text.Command(j.Command)))
		p.writeFacts(m, s)
		if j.Detail == nil {
			return
		}
		if len(j.History) > 1 {
			s.gap()
			s.heading(strong.Text("Attempts"), nil)
			s.table(attemptColumns, attemptRows(j.History, m.now))
		}
		if len(p.tail) > 0 {
			s.gap()
			s.heading(strong.Text("Last output"), faint.Text("l for the whole log"))
			for _, l := range p.tail[max(len(p.tail)-max(p.height-s.y, 5), 0):] {
				s.line(plain.Text(l))
			}
		}
	})
}

// phrases joins those that are not empty.
func phrases(all ...string) string {
	var kept []string
	for _, phrase := range all {
		if phrase != "" {
			kept = append(kept, phrase)
		}
	}
	return strings.Join(kept, ", ")
}

func (p *jobPage) writeFacts(m *model, s *sheet) {
	j, detail := &p.job, p.job.Detail
	if detail == nil {
		detail = &api.Detail{}
	}
	sized := func(what string) func(config.Bytes) string {
		return func(b config.Bytes) string { return b.String() + " " + what }
	}
	at := func(what string) func(time.Time) string {
		return func(t time.Time) string { return what + " " + text.Moment(t, m.now) }
	}
	s.fact("Folder", detail.Folder)
	s.fact("Environment", detail.Environment)
	s.fact("Cluster", j.Cluster)
	s.fact("GPUs", choose(len(j.GPUs) > 0 && !j.State.Waiting(), text.Numbers(j.GPUs), "asks for "+strconv.Itoa(j.GPUCount)))
	if j.GPUCount > 0 {
		claim := choose(j.Memory.Known, size(j.Memory), j.Asked) + " claimed" + choose(detail.MemoryFrom != "", " ("+detail.MemoryFrom+")", "")
		s.fact("Memory", phrases(claim, text.IfKnown(j.UsedMemory, sized("used")), text.IfKnown(j.PeakMemory, sized("at its peak"))))
	}
	s.fact("Utilisation", text.IfKnown(detail.Util, spellPercent))
	s.fact("Energy", text.IfKnown(j.Energy, text.Energy))
	s.fact("Priority", strconv.Itoa(j.Priority))
	took := text.IfKnown(elapsed(j, m.now), func(d time.Duration) string {
		return choose(j.State.Waiting(), "waiting for ", choose(j.State == job.Running, "running for ", "took ")) + span(d)
	})
	s.fact("Time", phrases(at("added")(j.SubmittedAt), text.IfKnown(j.StartedAt, at("started")), text.IfKnown(j.EndedAt, at("ended")), took))
	s.fact("Exit status", text.IfKnown(j.ExitCode, strconv.Itoa))
	var params []string
	for _, param := range detail.Params {
		params = append(params, param.Name+"="+param.Value)
	}
	if j.Sweep != 0 {
		s.fact("Sweep", "s"+strconv.Itoa(j.Sweep)+"  "+strings.Join(params, " "))
	}
	s.fact("Code", phrases(text.IfKnown(detail.CodeAtAdd, spellCode), choose(detail.CodeChanged, "changed before it started: "+text.IfKnown(detail.CodeAtStart, spellCode), "")))
	for _, note := range detail.Notes {
		s.fact("Note", note)
	}
}

func spellCode(code job.Code) string {
	return fmt.Sprintf("%.10s", code.Commit) + choose(code.Change != "", " with uncommitted changes", "")
}

var attemptColumns = []canvas.Column{
	{Title: "#", Right: true}, {Title: "STARTED"}, {Title: "TIME", Right: true}, {Title: "GPU"},
	{Title: "PEAK", Right: true}, {Title: "ENERGY", Right: true, Needs: 90}, {Title: "OUTCOME"},
}

func attemptRows(attempts []api.Attempt, now time.Time) (rows [][]line) {
	for _, a := range attempts {
		rows = append(rows, []line{
			plain.Text(strconv.Itoa(a.Number)), plain.Text(text.Moment(a.StartedAt, now)),
			plain.Text(span(a.EndedAt.Or(now).Sub(a.StartedAt))), plain.Text(text.Numbers(a.GPUs)),
			plain.Text(outOf(a.PeakMemory, claimSize(a.Memory))), plain.Text(text.IfKnown(a.Energy, text.Energy)), plain.Text(a.Outcome),
		})
	}
	return rows
}
