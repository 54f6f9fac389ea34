package views

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/report"
	"cotenant/internal/job/api"
	"cotenant/internal/study/replay"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// reportView shows what `cotenant report` prints.
type reportView struct {
	window *pane.Window
	paths  config.Paths
	list   func(context.Context, api.Query) (api.Listing, error)

	span     span
	byUser   bool
	width    int
	gathered gathered
	err      error
	poller   pane.Poller
	scroller widget.Scroller
}

// gathered is a report without the records behind it, which are many times its size.
type gathered struct {
	sections []report.Section
	timeline report.Timeline
}

// NewReport gives the Report view.
func NewReport(window *pane.Window, paths config.Paths, list func(context.Context, api.Query) (api.Listing, error)) pane.Pane {
	return &reportView{window: window, paths: paths, list: list, span: span{index: 2}}
}

func (v *reportView) Actions() []pane.Action {
	toggle := pane.Bind("by user, or by job", v.toggleByUser, "u").HintedIf(!v.byUser, "by user").HintedIf(v.byUser, "by job")
	return slices.Concat(v.scroller.Actions(), v.span.actions(v.poller.Hurry), []pane.Action{toggle})
}

func (v *reportView) toggleByUser() {
	v.byUser = !v.byUser
	v.poller.Hurry()
}

func (v *reportView) Refresh() {
	now := v.window.Now()
	since := now.Add(-v.span.duration())
	width := v.width
	byUser := v.byUser
	gather := func(ctx context.Context) (gathered, error) {
		if byUser {
			return gatherByUser(v.paths, since, now)
		}
		listing, err := v.list(ctx, report.Query(since))
		if err != nil {
			return gathered{}, err
		}
		r := report.Gather(v.paths, listing, since, now)
		if settings, err := config.Load(v.paths); err == nil { // a bad file is among the report's remarks
			r.SetSoonerWithAuto(replay.SoonerWithAuto(listing, r.GPUSizes(), settings))
		}
		timeline, _ := r.Timeline(width, !text.InUTF8(os.Getenv))
		return gathered{r.Sections(), timeline}, nil
	}
	pane.Poll(v.window, &v.poller, gather, func(g gathered, err error) time.Duration {
		v.gathered = g
		v.err = err
		// A report on many jobs is dear, so it gets a hundredth of the time at most.
		took := v.window.Now().Sub(now)
		return max(3*time.Second, min(100*took, time.Minute))
	})
}

func (v *reportView) Draw(a canvas.Area) {
	if width := a.Width - 2; width != v.width {
		v.width = width
		v.poller.Hurry()
	}
	a.Rule(theme.Strong.Text("Report"), theme.Faint.Text("the last "+config.FormatDuration(v.span.duration())))
	v.scroller.Show(a.Below(1), func(s *widget.Sheet) {
		switch {
		case errors.Is(v.err, api.ErrNoDaemon):
			s.Line(theme.Plain.Text("The daemon is not running, so there are no jobs to report on."))
		case v.err != nil:
			s.Failure(v.err.Error())
		case v.gathered.sections == nil:
			s.Line(theme.Faint.Text("Gathering…"))
		}
		for _, section := range v.gathered.sections {
			writeSection(s, section)
		}
		writeTimeline(s, v.gathered.timeline)
	})
}

func writeSection(s *widget.Sheet, section report.Section) {
	if section.Title != "" {
		style := theme.Strong
		if section.Topic == report.Failed {
			style = theme.Bad.Bold()
		}
		s.Gap()
		s.Heading(style.Text(section.Title), nil)
	}
	for _, item := range section.Items {
		s.Hanging(item.Text)
		for _, quote := range item.Quotes {
			s.Paragraph(theme.Faint.Text("  │"), 4, theme.Faint, quote)
		}
	}
	if len(section.Rows) > 0 {
		writeReportTable(s, section)
	}
}

func writeReportTable(s *widget.Sheet, section report.Section) {
	columns := make([]canvas.Column, len(section.Columns))
	for i, column := range section.Columns {
		columns[i].Title = column.Title
		if column.Shrinks {
			columns[i].Most = max(s.Area.Width/4-8, 12)
		}
	}
	rows := make([][]canvas.Line, len(section.Rows))
	for i, cells := range section.Rows {
		for _, cell := range cells {
			rows[i] = append(rows[i], theme.Value(cell))
		}
	}
	s.Table(columns, rows)
}

func writeTimeline(s *widget.Sheet, timeline report.Timeline) {
	if len(timeline.Lanes) == 0 {
		return
	}
	s.Gap()
	s.Heading(theme.Strong.Text(timeline.Title), nil)
	styles := map[report.LaneKind]canvas.Style{report.UtilLane: theme.Accent, report.JobsLane: theme.Plain, report.ScaleLane: theme.Faint}
	for _, lane := range timeline.Lanes {
		s.Line(theme.Plain.Text(lane.Margin).Add(styles[lane.Kind], lane.Cells))
	}
}
