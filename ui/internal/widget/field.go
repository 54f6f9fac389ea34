package widget

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/bubbles/cursor"
	"github.com/charmbracelet/bubbles/key"
	"github.com/charmbracelet/bubbles/textinput"
	tea "github.com/charmbracelet/bubbletea"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

// A Field is labelled text with a shell's editing keys.
type Field struct {
	Label       string
	Placeholder string

	input   textinput.Model
	initial string
}

// NewField starts with the cursor after the text.
func NewField(label, initial, placeholder string) Field {
	f := Field{Label: label, Placeholder: placeholder, input: textinput.New()}
	f.input.KeyMap.Paste.Unbind() // it would run a program to read the clipboard of this machine, not the user's
	f.input.Cursor.SetMode(cursor.CursorStatic)
	f.input.Focus()
	f.Set(initial)
	f.initial = f.Value()
	return f
}

// The input drops control characters, and a command needs its line breaks and tabs.
// So it holds each as the character that lies this much higher, in the last block for private use.
const controlShift = 0x10ff00

func shiftControl(r rune) rune {
	if unicode.IsControl(r) {
		return r + controlShift
	}
	return r
}

func unshiftControl(r rune) rune {
	if r >= controlShift && unicode.IsControl(r-controlShift) {
		return r - controlShift
	}
	return r
}

// Set replaces the text.
func (f *Field) Set(value string) {
	f.input.SetValue(strings.Map(shiftControl, value))
	f.input.CursorEnd()
}

// Value is the text.
func (f *Field) Value() string { return strings.Map(unshiftControl, f.input.Value()) }

// Changed is whether the text differs from the first.
func (f *Field) Changed() bool { return f.Value() != f.initial }

// Press reports whether the key changed the text.
func (f *Field) Press(pressed tea.KeyMsg) bool {
	before := f.input.Value()
	keys := &f.input.KeyMap
	onLast := f.input.Position() == len([]rune(before))-1
	switch {
	case pressed.Paste:
		pasted := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(pressed.Runes))
		pressed.Runes = []rune(strings.Map(shiftControl, strings.TrimRight(pasted, "\n")))
	case onLast && key.Matches(pressed, keys.DeleteWordForward):
		pressed = tea.KeyMsg{Type: tea.KeyDelete} // Bubbles 1.0 would read past the end
	case pressed.Alt && !key.Matches(pressed, keys.WordBackward, keys.WordForward, keys.DeleteWordBackward, keys.DeleteWordForward):
		return false
	}
	f.input, _ = f.input.Update(pressed)
	return f.input.Value() != before
}

func visible(r rune) rune {
	switch {
	case r == '\n':
		return '↵'
	case r == '\t':
		return '⇥'
	case unicode.IsControl(r):
		return '?'
	}
	return r
}

// wrap breaks the text into rows of cells, and finds the cursor in them. The input's own View cannot wrap.
func (f *Field) wrap(width int) (rows [][]rune, cursorX, cursorY int) {
	var row []rune
	x := 0
	for i, r := range []rune(f.Value() + " ") {
		shown := visible(r)
		if x > 0 && x+canvas.RuneWidth(shown) > width {
			rows = append(rows, row)
			row = nil
			x = 0
		}
		if i == f.input.Position() {
			cursorX, cursorY = x, len(rows)
		}
		row = append(row, shown)
		x += canvas.RuneWidth(shown)
		if r == '\n' {
			x = width
		}
	}
	return append(rows, row), cursorX, cursorY
}

// Rows is how many lines the text takes at a width.
func (f *Field) Rows(width int) int {
	rows, _, _ := f.wrap(width)
	return len(rows)
}

// draw shows the rows around the cursor.
func (f *Field) draw(a canvas.Area, focused bool) {
	rows, cursorX, cursorY := f.wrap(a.Width)
	top := 0
	if focused {
		top = max(cursorY-a.Height+1, 0)
	}
	for y := top; y < min(top+a.Height, len(rows)); y++ {
		a.Put(0, y-top, theme.Plain, string(rows[y]))
	}
	if f.input.Value() == "" {
		a.Put(0, 0, theme.Faint, f.Placeholder)
	}
	if focused {
		a.Sub(cursorX, cursorY-top, 1, 1).Restyle(theme.Cursor)
	}
}

// A Fieldset is fields, one of which has the keys.
type Fieldset struct {
	Fields []Field
	Focus  int
}

// Next moves the keys to the next field.
func (s *Fieldset) Next() { s.Focus = (s.Focus + 1) % len(s.Fields) }

// Previous moves the keys to the field before.
func (s *Fieldset) Previous() { s.Focus = (s.Focus + len(s.Fields) - 1) % len(s.Fields) }

// DrawField puts the label before the text.
func (s *Fieldset) DrawField(a canvas.Area, index, labelWidth int) {
	field := &s.Fields[index]
	style := theme.Faint
	if index == s.Focus {
		style = theme.Key
	}
	a.Put(0, 0, style, field.Label)
	field.draw(a.Columns(labelWidth, a.Width-labelWidth), index == s.Focus)
	a.OnClick(func() { s.Focus = index })
}
