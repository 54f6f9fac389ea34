package views

import (
	"context"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/when"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/widget"
)

const (
	historyPause = 5 * time.Second
	// historyMargin is left of the charts, for the GPUs' labels and values.
	historyMargin = 11
)

// historyView charts what the daemon has recorded, and says who was there and what was wrong at the cursor.
type historyView struct {
	window *pane.Window
	paths  config.Paths

	span   span
	metric int // of hosts.GPUMetrics
	width  int
	// at is the cursor, and end the right edge. Either is zero while it keeps up with the clock.
	at, end time.Time

	charts       pastCharts
	chartsPoller pane.Poller
	err          error

	moment       history.Record
	momentFrom   time.Time // the column that it is of
	momentPoller pane.Poller
	scroller     widget.Scroller
}

// NewHistory gives the History view.
func NewHistory(window *pane.Window, paths config.Paths) pane.Pane {
	return &historyView{window: window, paths: paths, span: span{index: 1}}
}

func (v *historyView) axis() axis {
	columns := max(v.width-historyMargin-2, 1)
	step := max((v.span.duration() / time.Duration(columns)).Round(time.Second), time.Second)
	end := v.end
	if end.IsZero() {
		end = v.window.Now()
	}
	return axis{to: end.Truncate(step).Add(step), step: step, columns: columns}
}

func (v *historyView) cursor(x axis) int {
	if v.at.IsZero() {
		return x.columns - 1
	}
	return min(max(x.column(v.at), 0), x.columns-1)
}

// moveTo puts the cursor on a moment, and scrolls to keep it in view.
func (v *historyView) moveTo(at time.Time) {
	x := v.axis()
	now := v.window.Now()
	v.scroller.GotoTop()
	if !at.Before(now.Truncate(x.step)) {
		v.at = time.Time{}
		v.end = time.Time{}
		return
	}
	v.at = at
	if column := x.column(at); column < 0 || column >= x.columns {
		v.end = at.Add(x.step * time.Duration(x.columns/2))
	}
	if !v.end.Before(now) {
		v.end = time.Time{}
	}
}

func (v *historyView) askForTime() {
	v.window.Open(widget.NewPrompt(v.window, "Go to a time, such as 03:00 or 2h", func(typed string) error {
		at, err := when.Past(typed, v.window.Now())
		if err != nil {
			return err
		}
		v.moveTo(at)
		return nil
	}))
}

func (v *historyView) keepCursorInView() {
	if !v.at.IsZero() {
		v.moveTo(v.at)
	}
}

func (v *historyView) Actions() []pane.Action {
	x := v.axis()
	move := func(columns int) func() { return func() { v.moveTo(x.start(v.cursor(x) + columns)) } }
	actions := []pane.Action{
		pane.Bind("earlier, later", move(-1), "left", "h").Named("←/→").Hinted("move"),
		pane.Bind("", move(+1), "right", "l"),
		pane.Bind("much earlier, much later", move(-x.columns/3), "[", "pgup").Named("[/]").Hinted("far"),
		pane.Bind("", move(x.columns/3), "]", "pgdown"),
		pane.Bind("go to a time", v.askForTime, "g", "/").Hinted("go to"),
		pane.Bind("back to now", func() { v.moveTo(v.window.Now()) }, "n", "G", "end").HintedIf(!v.at.IsZero(), "now"),
		pane.Bind("chart something else", func() { v.metric = (v.metric + 1) % len(hosts.GPUMetrics) }, "c").Hinted("chart"),
	}
	upAndDown := v.scroller.Actions()[:2]
	return slices.Concat(actions, v.span.actions(v.keepCursorInView), upAndDown)
}

func (v *historyView) Refresh() {
	v.refreshCharts()
	v.refreshMoment()
}

func (v *historyView) refreshCharts() {
	x := v.axis()
	metric := v.metric
	if v.charts.axis != x || v.charts.metric != metric {
		v.chartsPoller.Hurry()
	}
	read := func(context.Context) (pastCharts, error) { return readCharts(v.paths, x, metric) }
	pane.Poll(v.window, &v.chartsPoller, read, func(charts pastCharts, err error) time.Duration {
		v.charts = charts
		v.err = err
		return max(historyPause, x.step/4)
	})
}

func (v *historyView) refreshMoment() {
	x := v.axis()
	from := x.start(v.cursor(x))
	live := v.at.IsZero()
	if !v.momentFrom.Equal(from) {
		v.momentPoller.Hurry()
	}
	read := func(context.Context) (history.Record, error) {
		if live {
			record, _, err := history.At(v.paths, time.Now())
			return record, err
		}
		records, err := history.Read(v.paths, from, from.Add(x.step), x.step)
		return history.Merge(records), err
	}
	pane.Poll(v.window, &v.momentPoller, read, func(moment history.Record, _ error) time.Duration { // the charts report the error
		v.moment = moment
		v.momentFrom = from
		return historyPause
	})
}
