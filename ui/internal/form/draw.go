package form

import (
	"cmp"
	"strings"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

const (
	labelWidth   = 10
	verdictLines = 4
)

func (f *jobForm) Draw(a canvas.Area) {
	width := min(max(a.Width*3/5, 74), a.Width-4)
	commandLines := max(f.Fields[commandField].Rows(width-2-labelWidth), 2)
	commandLines = min(commandLines, max(a.Height-9-len(f.Fields), 1))
	widget.DrawDialog(a, f.title, width, theme.Accent, func(s *widget.Sheet) {
		f.DrawField(s.Take(commandLines), commandField, labelWidth)
		for i := memoryField; i < len(f.Fields); i++ {
			f.DrawField(s.Take(1), i, labelWidth)
		}
		s.Gap()
		s.Line(f.whereItRuns())
		// The dialog keeps its size while the verdict changes.
		end := s.Used + verdictLines
		f.writeVerdict(s)
		s.Used = max(s.Used, end)
	})
}

func (f *jobForm) whereItRuns() canvas.Line {
	context := f.source.Context
	folder := string(context.Dir)
	// Another machine's home may be elsewhere.
	if f.typedHost() == "" {
		folder = tildePath(folder, context.Getenv("HOME"))
	}
	line := theme.Faint.Text("Runs in   ").Add(theme.Plain, cmp.Or(f.typedFolder(), folder))
	if host := cmp.Or(f.typedHost(), f.queue.Host); host != "" {
		line = line.Add(theme.Faint, "  on ").Add(theme.Plain, host)
	}
	if environment := context.Environment(); environment != "" {
		line = line.Add(theme.Faint, "  with ").Add(theme.Plain, environment)
	}
	return line
}

func (f *jobForm) writeVerdict(s *widget.Sheet) {
	say := func(style canvas.Style, label, sentence string) {
		s.Paragraph(theme.Faint.Text(label), labelWidth, style, sentence)
	}
	v := f.verdict
	problem := cmp.Or(f.rejection, v.problem)
	switch {
	case problem != nil:
		say(theme.Bad, "Error", "✗ "+problem.Error())
	case v.Refused:
		say(theme.Bad, "Preview", "✗ "+v.Sentence)
	case v.Sentence == "" && f.typedHost() != "" && f.Fields[commandField].Value() != "":
		say(theme.Faint, "Preview", "asking…")
	case v.Sentence == "":
	case f.queue.Listing.Paused && f.queue.Local() && f.typedHost() == "":
		say(theme.Warning, "Preview", "○ the queue is paused; otherwise it "+v.Sentence)
	case v.Starts:
		say(theme.Good, "Preview", "● "+v.Sentence)
	default:
		say(theme.Warning, "Preview", "○ "+v.Sentence)
	}
	if f.suggests() {
		say(theme.Accent, "Suggested", v.Suggested.Value.String()+": "+v.SuggestedFrom)
	}
	for _, remark := range v.remarks {
		say(theme.Warning, "Note", remark)
	}
}

func tildePath(path, home string) string {
	rest, inside := strings.CutPrefix(path+"/", home+"/")
	if !inside || home == "" {
		return path
	}
	return strings.TrimSuffix("~/"+rest, "/")
}
