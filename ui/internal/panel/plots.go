package panel

import (
	"time"

	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/widget"
)

// A Zoom says how many samples a column of a live chart stands for.
type Zoom struct{ level int }

func (z Zoom) samples() int { return 1 << z.level }

// Actions zoom in and out.
func (z *Zoom) Actions() []pane.Action { return widget.ZoomActions(&z.level, 4, func() {}) }

// Across is the time that so many columns stand for.
func (z Zoom) Across(columns int, h *hosts.Host) time.Duration {
	return time.Duration(columns*z.samples()) * h.Interval
}

// Plots charts a trace, which may be nil, and names the metrics that the subject does not report.
func Plots[T any](metrics []hosts.Metric[T], subject *T, trace *hosts.Trace, zoom Zoom) (plots []widget.Plot, missing []string) {
	for i, metric := range metrics {
		if trace == nil || !trace.Has(i) {
			missing = append(missing, metric.Title)
			continue
		}
		plots = append(plots, widget.Plot{
			Title: metric.Title,
			Style: metric.Style,
			Spell: metric.Spell,
			Now:   metric.Read(subject),
			Full:  metric.Full(subject),
			At:    func(back int) float64 { return trace.Mean(i, back, zoom.samples()) },
		})
	}
	return plots, missing
}
