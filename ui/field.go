package ui

import (
	"slices"
	"strings"
	"unicode"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
)

// A field is text with a shell's editing keys. It is not Bubbles' text input, which turns the line breaks and tabs
// of a pasted command into spaces, and searches the PATH for a clipboard at the start of every command.
type field struct {
	label, initial, placeholder string
	text                        []rune
	cursor                      int
}

func newField(label, initial, placeholder string) field {
	f := field{label: label, placeholder: placeholder}
	f.set(initial)
	f.initial = f.value()
	return f
}

func (f *field) set(value string) {
	f.text = []rune(value)
	f.cursor = len(f.text)
}

func (f *field) value() string { return string(f.text) }

func (f *field) changed() bool { return f.value() != f.initial }

// press reports whether the key changed the text.
func (f *field) press(key tea.KeyMsg) bool {
	if key.Paste {
		pasted := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(key.Runes))
		return f.replace(f.cursor, f.cursor, []rune(strings.TrimRight(pasted, "\n")))
	}
	previous, next := max(f.cursor-1, 0), min(f.cursor+1, len(f.text))
	switch key.String() {
	case "left", "ctrl+b":
		f.cursor = previous
	case "right", "ctrl+f":
		f.cursor = next
	case "ctrl+left", "alt+left", "alt+b":
		f.cursor = f.wordStart()
	case "ctrl+right", "alt+right", "alt+f":
		f.cursor = f.wordEnd()
	case "home", "ctrl+a":
		f.cursor = 0
	case "end", "ctrl+e":
		f.cursor = len(f.text)
	case "backspace", "ctrl+h":
		return f.replace(previous, f.cursor, nil)
	case "delete", "ctrl+d":
		return f.replace(f.cursor, next, nil)
	case "ctrl+w", "alt+backspace":
		return f.replace(f.wordStart(), f.cursor, nil)
	case "alt+d":
		return f.replace(f.cursor, f.wordEnd(), nil)
	case "ctrl+u":
		return f.replace(0, f.cursor, nil)
	case "ctrl+k":
		return f.replace(f.cursor, len(f.text), nil)
	default:
		return !key.Alt && f.replace(f.cursor, f.cursor, key.Runes)
	}
	return false
}

func (f *field) replace(from, to int, with []rune) bool {
	f.text, f.cursor = slices.Replace(f.text, from, to, with...), from+len(with)
	return to > from || len(with) > 0
}

func (f *field) wordStart() int {
	i := max(f.cursor-1, 0)
	for i > 0 && (unicode.IsSpace(f.text[i]) || !unicode.IsSpace(f.text[i-1])) {
		i--
	}
	return i
}

func (f *field) wordEnd() int {
	i := min(f.cursor+1, len(f.text))
	for i < len(f.text) && (unicode.IsSpace(f.text[i-1]) || !unicode.IsSpace(f.text[i])) {
		i++
	}
	return i
}

// wrap breaks the text into rows of cells, and finds the cursor in them.
func (f *field) wrap(width int) (rows [][]rune, cursorX, cursorY int) {
	var row []rune
	x := 0
	for i, r := range append(slices.Clip(f.text), ' ') {
		breaks := r == '\n'
		if breaks || r == '\t' {
			r = choose(breaks, '↵', '⇥')
		} else if unicode.IsControl(r) {
			r = '?'
		}
		if x+canvas.RuneWidth(r) > width && x > 0 {
			rows, row, x = append(rows, row), nil, 0
		}
		if i == f.cursor {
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
	if len(f.text) == 0 {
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
