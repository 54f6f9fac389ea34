package panel

import (
	"cotenant/internal/insight/diagnose"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

func severityMark(severity diagnose.Severity) (canvas.Style, string) {
	switch severity {
	case diagnose.Critical:
		return theme.Bad, "✗"
	case diagnose.Warning:
		return theme.Warning, "!"
	}
	return theme.Accent, "?"
}

func shortFinding(finding diagnose.Finding) canvas.Line {
	style, mark := severityMark(finding.Severity)
	return style.Text(mark + " " + finding.Short)
}

// WriteFinding says where a finding is, what it is, and its evidence.
func WriteFinding(s *widget.Sheet, finding diagnose.Finding) {
	style, mark := severityMark(finding.Severity)
	where := "This machine"
	if finding.Label != "" {
		where = "GPU " + string(finding.Label)
	}
	s.Line(style.Bold().Text(mark+" "+where+": "+finding.Short).Add(theme.Faint, "  "+string(finding.Kind)))
	s.Paragraph(nil, 2, theme.Plain, finding.Summary)
}

// WriteEvidence gives the evidence of findings, until about so many lines are used.
func WriteEvidence(s *widget.Sheet, findings []diagnose.Finding, lines int) {
	end := s.Used + lines
	for _, finding := range findings {
		if s.Used >= end {
			return
		}
		style, mark := severityMark(finding.Severity)
		s.Paragraph(style.Bold().Text(mark), 2, style, finding.Summary)
	}
}
