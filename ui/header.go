package ui

import (
	"strconv"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

// The least widths of the header that have room for its parts.
const (
	widthForAllTitles = 57
	widthForName      = 67
	widthForClock     = 78
	widthForDigits    = 91
)

func (m *model) drawHeader(a canvas.Area) {
	a = a.Inset(1)
	var right canvas.Line
	if m.label != "" {
		right = theme.Warning.Bold().Text(m.label)
	}
	if m.label == "" || a.Width >= widthForClock+right.Width() {
		right = right.Then("  ", theme.Faint.Text(m.window.Now().Format("15:04")))
	}
	rightAt := a.WriteRight(0, right)
	a = a.Columns(0, rightAt-1)
	x := 0
	if a.Width >= widthForName {
		x = a.Put(0, 0, theme.Strong, "cotenant") + 1
	}
	for i, v := range m.views {
		shown := v.Pane == m.window.View()
		if !shown && a.Width < widthForAllTitles {
			continue
		}
		end := a.Write(x, 0, viewTitle(v.title, i+1, shown, a.Width >= widthForDigits))
		a.Columns(x, end-x).OnClick(func() { m.window.Show(v.Pane) })
		x = end
	}
}

func viewTitle(title string, digit int, shown, withDigit bool) (line canvas.Line) {
	digitStyle := theme.Faint
	titleStyle := theme.Plain
	if shown {
		digitStyle = theme.Chosen
		titleStyle = theme.Chosen.Bold()
	}
	if withDigit {
		line = theme.Plain.Text(" ").Add(digitStyle, " "+strconv.Itoa(digit))
	}
	return line.Add(titleStyle, " "+title+" ")
}
