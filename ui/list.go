package ui

import (
	"fmt"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// A list is the cursor, the order and the filter of a table.
type list struct {
	cursor, top, page int
	// pinned is whether the user has chosen a row, which the cursor then follows when rows move.
	pinned   bool
	sortedBy int // a column, or 0 for the pane's own order
	reversed bool
	filter   string
}

func (l *list) moveTo(row, rows int) { l.cursor, l.pinned = max(min(row, rows-1), 0), true }

// follow puts the cursor on the row that it was on before the rows were made anew, if that is still there.
func (l *list) follow(row, rows int) {
	if l.pinned && row >= 0 {
		l.cursor = row
	}
	l.cursor = max(min(l.cursor, rows-1), 0)
}

// scrollActions are the keys that move through anything long.
func scrollActions(verb string, page int, by func(lines int)) []action {
	const far = 1 << 30
	move := func(lines int) func() tea.Cmd { return just(func() { by(lines) }) }
	page = max(page, 1)
	return []action{
		bind(verb, move(-1), "up", "k").named("↑/↓ k/j"),
		bind("", move(+1), "down", "j"),
		bind(verb+" by a page", move(-page), "pgup", "ctrl+b").named("pgup/pgdn"),
		bind("", move(+page), "pgdown", "ctrl+f"),
		bind("first, last", move(-far), "g", "home").named("g/G"),
		bind("", move(+far), "G", "end"),
	}
}

// actions call arrange when the order or the filter changes. The first and last of the columns do not sort.
func (l *list) actions(m *model, rows int, columns []canvas.Column, arrange func()) []action {
	setFilter := func(filter string) {
		l.filter, l.cursor, l.pinned = filter, 0, false
		arrange()
	}
	actions := append(scrollActions("move", l.page, func(by int) { l.moveTo(l.cursor+by, rows) }),
		bind("filter", func() tea.Cmd { return m.open(newFilter(l.filter, setFilter)) }, "/").hinted("filter", rows > 0),
		bind("sort by the next column", just(func() { l.sortBy((l.sortedBy+1)%(len(columns)-1), arrange) }), "s").hinted("sort", rows > 0),
		bind("reverse the order", just(func() { l.sortBy(l.sortedBy, arrange) }), "S"),
	)
	if l.filter != "" {
		actions = append(actions, bind("", just(func() { setFilter("") }), "esc").hinted("show all", true))
	}
	return actions
}

// sortBy reverses the order when it is already by that column.
func (l *list) sortBy(column int, arrange func()) {
	l.sortedBy, l.reversed = column, column == l.sortedBy && !l.reversed
	if !l.pinned {
		l.cursor = 0
	}
	arrange()
}

// A table is what a list shows. Its first column is for the cursor.
type table struct {
	columns []canvas.Column
	rows    int
	cells   func(row int) []line
	arrange func()
	open    func() tea.Cmd
}

// draw makes cells for the visible rows only, so a long table costs no more than a short one.
func (l *list) draw(m *model, a canvas.Area, t table) {
	l.page = max(a.Height-1, 1)
	l.top = max(min(l.top, l.cursor, t.rows-l.page), l.cursor-l.page+1, 0)
	visible := make([][]line, min(l.page, t.rows-l.top))
	for y := range visible {
		row := l.top + y
		visible[y] = t.cells(row)
		m.onClick(a.Rows(y+1, 1), func() tea.Cmd {
			if l.pinned && l.cursor == row {
				return t.open()
			}
			l.moveTo(row, t.rows)
			return nil
		})
	}
	for i, heading := range drawTable(a, t.columns, visible, choose(l.sortedBy > 0, l.sortedBy, -1)) {
		if i > 0 && i < len(t.columns)-1 {
			m.onClick(heading, just(func() { l.sortBy(i, t.arrange) }))
		}
	}
	if t.rows > 0 {
		selected := a.Rows(l.cursor-l.top+1, 1)
		selected.Put(0, 0, plain, "▸")
		selected.Restyle(chosen)
	}
}

// drawTable leaves the first column, which is the pane's own order and has no cells, to the cursor.
func drawTable(a canvas.Area, columns []canvas.Column, rows [][]line, sortedBy int) []canvas.Area {
	return append([]canvas.Area{{}}, a.Columns(2, a.Width-3).Table(columns[1:], rows, sortedBy-1)...)
}

// note says what is hidden, and how the rest is sorted.
func (l *list) note(rows, height int, columns []canvas.Column) (note line) {
	if l.filter != "" {
		note = warning.Text("filter: " + l.filter)
	}
	if l.sortedBy > 0 || l.reversed {
		note = note.Then("  ", faint.Text("by "+columns[l.sortedBy].Title+choose(l.reversed, " reversed", "")))
	}
	if rows > max(height, 0) {
		note = note.Then("  ", faint.Text(fmt.Sprintf("%d/%d", l.cursor+1, rows)))
	}
	return note
}
