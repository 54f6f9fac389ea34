// Package theme is how the dashboard looks.
package theme

import (
	"github.com/charmbracelet/bubbles/help"
	"github.com/charmbracelet/lipgloss"

	"cotenant/internal/job"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/spell"
)

// The colours are the terminal's own, so they suit its background without our asking what that is.
const (
	red lipgloss.ANSIColor = iota + 1
	green
	yellow
	blue
	magenta
	cyan
)

var base = canvas.Plain.Look()

// A colour has one meaning, and only ever repeats what a word or a glyph says.
var (
	Plain   = canvas.Pack(base)
	Faint   = canvas.Pack(base.Faint(true))
	Strong  = canvas.Pack(base.Bold(true))
	Accent  = canvas.Pack(base.Foreground(cyan))
	Key     = canvas.Pack(base.Foreground(cyan).Bold(true))
	Chosen  = canvas.Pack(base.Foreground(cyan).Reverse(true))
	Cursor  = canvas.Pack(base.Reverse(true))
	Good    = canvas.Pack(base.Foreground(green))
	Warning = canvas.Pack(base.Foreground(yellow))
	Banner  = canvas.Pack(base.Foreground(yellow).Bold(true).Reverse(true))
	Bad     = canvas.Pack(base.Foreground(red))

	Yours   = canvas.Pack(base.Foreground(green))
	Others  = canvas.Pack(base.Foreground(blue))
	Claimed = canvas.Pack(base.Foreground(yellow))
	Memory  = canvas.Pack(base.Foreground(blue))
	Heat    = canvas.Pack(base.Foreground(magenta))
)

// The parts of a bar of memory. Unlike full blocks, these leave a gap to the bar below.
const (
	UsedGlyph    = '■'
	ClaimedGlyph = '□'
	KeptGlyph    = '╌'
	RoomGlyph    = '·'
)

// Dialog is the frame of a dialog, in the colour of a style.
func Dialog(style canvas.Style) lipgloss.Style {
	return base.Border(lipgloss.RoundedBorder()).BorderForeground(style.Look().GetForeground()).Padding(0, 1).Margin(0, 1)
}

// HelpColumn is the width of a column of the help page.
const HelpColumn = 39

// Help lays out keys. Bubbles' default colours would ask the terminal for its background.
func Help() help.Model {
	const keyWidth = 9
	return help.Model{
		ShortSeparator: "  ",
		Styles: help.Styles{
			ShortKey:       Key.Look(),
			ShortDesc:      base,
			ShortSeparator: base,
			FullKey:        Key.Look().Width(keyWidth),
			FullDesc:       base.Width(HelpColumn - keyWidth - 1),
			FullSeparator:  base,
		},
	}
}

// Value dims what is unknown.
func Value(s string) canvas.Line {
	if s == spell.Unknown {
		return Faint.Text(s)
	}
	return Plain.Text(s)
}

// Labelled is a value after its label.
func Labelled(label, s string) canvas.Line { return append(Faint.Text(label+" "), Value(s)...) }

// Owner tells what is the viewer's from what is other people's.
func Owner(own bool) canvas.Style {
	if own {
		return Yours
	}
	return Others
}

// State is the style of a job's state.
func State(state job.State) canvas.Style {
	switch state {
	case job.Running:
		return Good
	case job.Queued:
		return Plain
	case job.Held:
		return Warning
	case job.Failed:
		return Bad
	}
	return Faint
}
