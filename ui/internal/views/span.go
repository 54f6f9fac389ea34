// Package views has the views that are one pane each, and the help.
package views

import (
	"time"

	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/widget"
)

// spans are the lengths of time that the report and the history can cover.
var spans = [...]time.Duration{10 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour, 30 * 24 * time.Hour}

// A span is one of spans.
type span struct{ index int }

func (s *span) duration() time.Duration { return spans[s.index] }

func (s *span) actions(changed func()) []pane.Action {
	return widget.ZoomActions(&s.index, len(spans)-1, changed)
}
