package views

import (
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/jobs"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/panel"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

const mostWaits = 10

// why gives the findings in full, and the reasons of the jobs that are next.
type why struct {
	hosts  hosts.All
	queues queue.All
	panel  *panel.Panel

	waits    []jobs.Wait
	version  int // of the listing that the waits are from
	scroller widget.Scroller
}

// NewWhy gives the Why view.
func NewWhy(all hosts.All, queues queue.All, gpus *panel.Panel) pane.Pane {
	return &why{hosts: all, queues: queues, panel: gpus}
}

func (v *why) Actions() []pane.Action { return v.scroller.Actions() }

func (v *why) Draw(a canvas.Area) {
	if v.version != v.queues.Version() {
		v.waits = jobs.Waits(v.queues, mostWaits)
		v.version = v.queues.Version()
	}
	if a.Height > 30 {
		a = v.panel.Draw(a)
	}
	v.scroller.Show(a, func(s *widget.Sheet) {
		for _, h := range v.hosts {
			v.writeFindings(s, h)
		}
		v.writeWaits(s)
		for _, h := range v.hosts {
			v.writeRemarks(s, h)
		}
	})
}

// title names the host if there are several.
func (v *why) title(what string, h *hosts.Host) canvas.Line {
	if len(v.hosts) > 1 {
		what += " on " + h.Title()
	}
	return theme.Strong.Text(what)
}

func (v *why) writeFindings(s *widget.Sheet, h *hosts.Host) {
	findings := h.Diagnosis.Findings
	var note canvas.Line
	if len(findings) > 1 {
		note = theme.Faint.Text("worst first")
	}
	s.Heading(v.title("Findings", h), note)
	for _, finding := range findings {
		panel.WriteFinding(s, finding)
		s.Paragraph(theme.Faint.Text("  →"), 4, theme.Faint, finding.Advice)
		s.Gap()
	}
	switch {
	case len(findings) > 0:
		return
	case h.HeardAt.IsZero():
		s.Line(theme.Faint.Text("Nothing has been read yet."))
	case h.View.Error != "":
		s.Failure(string(h.View.Error))
	default:
		s.Line(theme.Good.Text("✓ Nothing is slowing the GPUs down."))
	}
	s.Gap()
}

func (v *why) writeWaits(s *widget.Sheet) {
	if len(v.waits) == 0 {
		return
	}
	queued := text.Count(v.queues.Total().Counts[job.Queued], "job") + " queued"
	s.Heading(theme.Strong.Text("Why jobs wait"), theme.Faint.Text(queued))
	for _, wait := range v.waits {
		s.Paragraph(theme.Strong.Text(wait.ID), max(len(wait.ID)+1, 5), theme.Plain, wait.Name+": "+wait.Reason)
	}
	s.Gap()
}

func (v *why) writeRemarks(s *widget.Sheet, h *hosts.Host) {
	if len(h.Diagnosis.Remarks) == 0 {
		return
	}
	s.Heading(v.title("Remarks", h), nil)
	for _, remark := range h.Diagnosis.Remarks {
		s.Paragraph(theme.Faint.Text("·"), 2, theme.Faint, remark.Text)
	}
}
