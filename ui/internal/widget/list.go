package widget

import (
	"fmt"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
)

// A List is the cursor, the order and the filter of a table.
// Bubbles' table cannot colour part of a cell or drop columns, and needs the text of every row, shown or not.
type List struct {
	// Columns begin with the pane's own order, which has no cells. The last does not sort.
	Columns  []canvas.Column
	Cursor   int
	SortedBy int
	Reversed bool
	Filter   Filter

	stack         *pane.Stack
	arrange, open func()
	rows          int
	top, height   int
	// pinned is whether the user has chosen a row, which the cursor then follows when rows move.
	pinned bool
}

// NewList calls arrange when the order or the filter changes, and open on a second click.
func NewList(stack *pane.Stack, columns []canvas.Column, arrange, open func()) List {
	return List{Columns: columns, stack: stack, arrange: arrange, open: open}
}

// Pin keeps the cursor on its row from now on.
func (l *List) Pin() { l.pinned = true }

// MoveTo chooses a row.
func (l *List) MoveTo(row int) {
	l.Cursor = max(min(row, l.rows-1), 0)
	l.Pin()
}

// Arranged says how many rows there are now, and where the cursor's row went, or -1.
func (l *List) Arranged(rows, moved int) {
	l.rows = rows
	if l.pinned && moved >= 0 {
		l.Cursor = moved
	}
	l.Cursor = max(min(l.Cursor, rows-1), 0)
}

// SetFilter also goes back to the first row.
func (l *List) SetFilter(filter Filter) {
	l.Filter = filter
	l.Cursor = 0
	l.pinned = false
	l.arrange()
}

// Actions move, filter and sort.
func (l *List) Actions() []pane.Action {
	askFilter := func() { l.stack.Open(NewFilterPrompt(l.stack, l.Filter, l.SetFilter)) }
	sortByNext := func() { l.sortBy((l.SortedBy + 1) % (len(l.Columns) - 1)) }
	actions := append(moveActions("move", l.height, func(rows int) { l.MoveTo(l.Cursor + rows) }),
		pane.Bind("filter", askFilter, "/").HintedIf(l.rows > 0, "filter"),
		pane.Bind("sort by the next column", sortByNext, "s").HintedIf(l.rows > 0, "sort"),
		pane.Bind("reverse the order", func() { l.sortBy(l.SortedBy) }, "S"),
	)
	if !l.Filter.Empty() {
		actions = append(actions, pane.Bind("", func() { l.SetFilter(Filter{}) }, "esc").Hinted("show all"))
	}
	return actions
}

// sortBy reverses the order when it is already by that column.
func (l *List) sortBy(column int) {
	l.Reversed = column == l.SortedBy && !l.Reversed
	l.SortedBy = column
	if !l.pinned {
		l.Cursor = 0
	}
	l.arrange()
}

// Draw asks for the cells of the visible rows only, so a long table costs no more than a short one.
func (l *List) Draw(a canvas.Area, cells func(row int) []canvas.Line) {
	l.height = max(a.Height-1, 1)
	l.top = min(l.top, l.Cursor, l.rows-l.height)
	l.top = max(l.top, l.Cursor-l.height+1, 0)
	visible := make([][]canvas.Line, min(l.height, l.rows-l.top))
	for y := range visible {
		row := l.top + y
		visible[y] = cells(row)
		a.Rows(y+1, 1).OnClick(func() { l.click(row) })
	}
	headings := DrawRows(a, l.Columns, visible, l.SortedBy)
	for i, heading := range headings[:len(headings)-1] {
		if heading.Width > 0 {
			heading.OnClick(func() { l.sortBy(i + 1) })
		}
	}
	if l.rows > 0 {
		selected := a.Rows(l.Cursor-l.top+1, 1)
		selected.Put(0, 0, theme.Plain, "▸")
		selected.Restyle(theme.Chosen)
	}
}

func (l *List) click(row int) {
	if l.pinned && l.Cursor == row {
		l.open()
		return
	}
	l.MoveTo(row)
}

// DrawRows draws a list's table with room for a cursor, and returns the headings of the columns after the first.
func DrawRows(a canvas.Area, columns []canvas.Column, rows [][]canvas.Line, sortedBy int) []canvas.Area {
	return a.Columns(2, a.Width-3).Table(columns[1:], rows, sortedBy-1)
}

// Note says what is hidden, and how the rest is sorted.
func (l *List) Note(height int) canvas.Line {
	note := l.Filter.Note()
	order := "by " + l.Columns[l.SortedBy].Title
	if l.Reversed {
		order += " reversed"
	}
	if l.SortedBy > 0 || l.Reversed {
		note = note.Then("  ", theme.Faint.Text(order))
	}
	if l.rows > max(height, 0) {
		note = note.Then("  ", theme.Faint.Text(fmt.Sprintf("%d/%d", l.Cursor+1, l.rows)))
	}
	return note
}
