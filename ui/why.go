package ui

import (
	"fmt"

	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/job"
	"cotenant/ui/internal/canvas"
)

// whyTab gives the findings in full, and the reasons of the jobs that are next.
type whyTab struct {
	scroller
}

func (t *whyTab) actions(*model) []action {
	actions := t.scrollActions()
	actions[0] = actions[0].named("↑/↓").hinted("scroll", true)
	return actions
}

func (t *whyTab) draw(m *model, a canvas.Area) {
	if a.Height > 30 {
		a = m.drawPanel(a)
	}
	t.show(a, func(s *sheet) {
		for _, h := range m.hosts {
			writeDiagnosis(s, h, len(m.hosts) > 1)
		}
		writeWaits(m, s)
		for _, h := range m.hosts {
			if len(h.diagnosis.Remarks) > 0 {
				s.heading(strong.Text("Remarks"+choose(len(m.hosts) > 1, " on "+h.title(), "")), nil)
			}
			for _, remark := range h.diagnosis.Remarks {
				s.paragraph(faint.Text("·"), 2, faint, remark.Text)
			}
		}
	})
}

func writeDiagnosis(s *sheet, h *host, named bool) {
	findings := h.diagnosis.Findings
	s.heading(strong.Text("Findings"+choose(named, " on "+h.title(), "")), choose(len(findings) > 1, faint.Text("worst first"), nil))
	switch {
	case h.heardAt.IsZero():
		s.line(faint.Text("Nothing has been read yet."))
		s.gap()
	case len(findings) == 0 && h.view.Error != "":
		s.paragraph((bad | strong).Text("✗"), 2, bad, string(h.view.Error))
		s.gap()
	case len(findings) == 0:
		s.line(good.Text("✓ Nothing is slowing the GPUs down."))
		s.gap()
	}
	for _, finding := range findings {
		s.line(findingHeading(finding))
		s.paragraph(nil, 2, plain, finding.Summary)
		s.paragraph(faint.Text("  →"), 4, faint, finding.Advice)
		s.gap()
	}
}

func writeWaits(m *model, s *sheet) {
	const most = 10
	shown := 0
	for _, row := range m.jobs.rows {
		if !row.has(job.Queued) || row.nested || row.Reason == "" {
			continue
		}
		if shown++; shown == 1 {
			s.heading(strong.Text("Why jobs wait"), faint.Text(text.Count(m.queue.listing.Counts[job.Queued], "job")+" queued"))
		} else if shown > most {
			break
		}
		s.paragraph(strong.Text(fmt.Sprintf("%-4s", row.id())), max(len(row.id())+1, 5), plain, row.Name+": "+row.Reason)
	}
	if shown > 0 {
		s.gap()
	}
}

func severityMark(severity diagnose.Severity) (canvas.Style, string) {
	switch severity {
	case diagnose.Critical:
		return bad, "✗"
	case diagnose.Warning:
		return warning, "!"
	}
	return accent, "?"
}

func findingHeading(finding diagnose.Finding) line {
	style, mark := severityMark(finding.Severity)
	where := choose(finding.Label == "", "This machine", "GPU "+string(finding.Label))
	return (style | strong).Text(mark+" "+where+": "+finding.Short).Add(faint, "  "+string(finding.Kind))
}

func briefly(finding diagnose.Finding) line {
	style, mark := severityMark(finding.Severity)
	return style.Text(mark + " " + finding.Short)
}

// writeBriefly gives findings with their evidence, until about so many lines are used.
func writeBriefly(s *sheet, diagnosis diagnose.Diagnosis, lines int) {
	end := s.y + lines
	for _, finding := range diagnosis.Findings {
		if s.y < end {
			style, mark := severityMark(finding.Severity)
			s.paragraph((style | strong).Text(mark), 2, style, finding.Summary)
		}
	}
}
