package views

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/report"
	"cotenant/internal/insight/usage"
	"cotenant/internal/job/api"
	"cotenant/internal/study/replay"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// A Reporter gathers one machine's reports.
type Reporter struct {
	Host   string // empty for this machine
	Gather func(context.Context, report.Request) (report.Page, error)
}

// ReporterHere reads this machine's history.
func ReporterHere(paths config.Paths, list func(context.Context, api.Query) (api.Listing, error)) Reporter {
	gather := func(ctx context.Context, request report.Request) (report.Page, error) {
		if request.ByUser {
			r, err := usage.Gather(paths, request.Since, time.Now())
			return report.PageOfUsers(r), err
		}
		listing, err := list(ctx, report.Query(request.Since))
		if err != nil {
			return report.Page{}, err
		}
		return replay.Report(paths, listing, request.Since, time.Now()).Page(request.Width, request.ASCII), nil
	}
	return Reporter{Gather: gather}
}

// reportView shows what `cotenant report` prints, for one machine at a time.
type reportView struct {
	window   *pane.Window
	machines []reported
	shown    *reported

	span   span
	byUser bool
	width  int
}

// reported is the last report of a machine.
type reported struct {
	Reporter
	page     report.Page
	err      error
	poller   pane.Poller
	scroller widget.Scroller
}

// NewReport gives the Report view.
func NewReport(window *pane.Window, reporters []Reporter) pane.Pane {
	v := &reportView{window: window, span: span{index: 2}}
	for _, reporter := range reporters {
		v.machines = append(v.machines, reported{Reporter: reporter})
	}
	v.shown = &v.machines[0]
	return v
}

func (v *reportView) Actions() []pane.Action {
	toggle := pane.Bind("by user, or by job", v.toggleByUser, "u").HintedIf(!v.byUser, "by user").HintedIf(v.byUser, "by job")
	actions := slices.Concat(v.shown.scroller.Actions(), v.span.actions(v.shown.poller.Hurry), []pane.Action{toggle})
	if len(v.machines) == 1 {
		return actions
	}
	return append(actions,
		pane.Bind("another machine", func() { v.turn(-1) }, "left").Named("←/→").Hinted("machine"),
		pane.Bind("", func() { v.turn(+1) }, "right"),
	)
}

func (v *reportView) toggleByUser() {
	v.byUser = !v.byUser
	v.shown.poller.Hurry()
}

func (v *reportView) turn(by int) {
	at := slices.IndexFunc(v.machines, func(m reported) bool { return m.Host == v.shown.Host })
	v.shown = &v.machines[(at+by+len(v.machines))%len(v.machines)]
	v.shown.page = report.Page{} // which may be of another span
	v.shown.poller.Hurry()
}

func (v *reportView) Refresh() {
	now := v.window.Now()
	shown := v.shown
	request := report.Request{Since: now.Add(-v.span.duration()), ByUser: v.byUser, Width: v.width, ASCII: !text.InUTF8(os.Getenv)}
	gather := func(ctx context.Context) (report.Page, error) { return shown.Gather(ctx, request) }
	pane.Poll(v.window, &shown.poller, gather, func(page report.Page, err error) time.Duration {
		shown.page = page
		shown.err = err
		if err != nil {
			shown.page = report.Page{}
		}
		// A report on many jobs is dear, so it gets a hundredth of the time at most.
		took := v.window.Now().Sub(now)
		return max(3*time.Second, min(100*took, time.Minute))
	})
}

func (v *reportView) Draw(a canvas.Area) {
	shown := v.shown
	if width := a.Width - 2; width != v.width {
		v.width = width
		shown.poller.Hurry()
	}
	title := "Report"
	if len(v.machines) > 1 {
		title += " of " + cmp.Or(shown.Host, "this machine")
	}
	a.Rule(theme.Strong.Text(title), theme.Faint.Text("the last "+config.FormatDuration(v.span.duration())))
	shown.scroller.Show(a.Below(1), func(s *widget.Sheet) {
		switch {
		case errors.Is(shown.err, api.ErrNoDaemon):
			s.Line(theme.Plain.Text("The daemon is not running, so there are no jobs to report on."))
		case shown.err != nil:
			s.Failure(shown.err.Error())
		case shown.page.Sections == nil:
			s.Line(theme.Faint.Text("Gathering…"))
		}
		for _, section := range shown.page.Sections {
			writeSection(s, section)
		}
		writeTimeline(s, shown.page.Timeline)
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
