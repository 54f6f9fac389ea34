package ui

import (
	"strings"

	"github.com/charmbracelet/bubbles/cursor"
	"github.com/charmbracelet/bubbles/textinput"
	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// A field is a line of text with a shell's editing keys.
type field struct {
	label, initial, placeholder string
	editor                      textinput.Model
}

// The editor turns line breaks and tabs into spaces, which would change what a pasted command means.
// So it holds two of Unicode's noncharacters in their place.
const newlineMark, tabMark = "\ufdd0", "\ufdd1"

func marked(s string) string {
	return strings.NewReplacer("\r\n", newlineMark, "\r", newlineMark, "\n", newlineMark, "\t", tabMark).Replace(s)
}

func newField(label, initial, placeholder string) field {
	f := field{label: label, placeholder: placeholder, editor: textinput.New()}
	f.editor.KeyMap.Paste.SetEnabled(false) // it would read the clipboard of the machine that we were ssh'd into
	f.editor.Cursor.SetMode(cursor.CursorHide)
	f.editor.Focus()
	f.set(initial)
	f.initial = f.value()
	return f
}

func (f *field) set(value string) {
	f.editor.SetValue(marked(value))
	f.editor.CursorEnd()
}

func (f *field) value() string {
	return strings.ReplaceAll(strings.ReplaceAll(f.editor.Value(), newlineMark, "\n"), tabMark, "\t")
}

func (f *field) changed() bool { return f.value() != f.initial }

// press reports whether the key changed the text.
func (f *field) press(key tea.KeyMsg) bool {
	if key.Paste {
		key.Runes = []rune(marked(strings.TrimRight(string(key.Runes), "\r\n")))
	}
	before := f.editor.Value()
	f.editor, _ = f.editor.Update(key)
	return f.editor.Value() != before
}

// wrap breaks the text into rows of cells, and finds the cursor in them.
func (f *field) wrap(width int) (rows [][]rune, cursorX, cursorY int) {
	var row []rune
	x := 0
	for i, r := range []rune(f.editor.Value() + " ") {
		breaks := string(r) == newlineMark
		if breaks || string(r) == tabMark {
			r = choose(breaks, '↵', '⇥')
		}
		if x+canvas.RuneWidth(r) > width && x > 0 {
			rows, row, x = append(rows, row), nil, 0
		}
		if i == f.editor.Position() {
			cursorX, cursorY = x, len(rows)
		}
		row, x = append(row, r), x+canvas.RuneWidth(r)
		if breaks {
			x = width
		}
	}
	return append(rows, row), cursorX, cursorY
}

// draw shows the rows around the cursor.
func (f *field) draw(a canvas.Area, focused bool) {
	rows, cursorX, cursorY := f.wrap(a.Width)
	top := choose(focused, max(cursorY-a.Height+1, 0), 0)
	for y, row := range rows[min(top, len(rows)):min(top+a.Height, len(rows))] {
		a.Put(0, y, plain, string(row))
	}
	if f.editor.Value() == "" {
		a.Put(0, 0, faint, f.placeholder)
	}
	if focused {
		a.Sub(cursorX, cursorY-top, 1, 1).Restyle(canvas.Reverse)
	}
}

// A fieldset is fields, one of which has the keys.
type fieldset struct {
	fields []field
	focus  int
}

func (s *fieldset) moveFocus(by int) { s.focus = (s.focus + by + len(s.fields)) % len(s.fields) }

// drawField puts the label before the text.
func (s *fieldset) drawField(m *model, a canvas.Area, index, labelWidth int) {
	f, focused := &s.fields[index], index == s.focus
	a.Put(0, 0, choose(focused, accent|strong, faint), f.label)
	f.draw(a.Columns(labelWidth, a.Width-labelWidth), focused)
	m.onClick(a, just(func() { s.focus = index }))
}
