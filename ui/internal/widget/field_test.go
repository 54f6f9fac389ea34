package widget

import (
	"flag"
	"strings"
	"testing"

	tea "github.com/charmbracelet/bubbletea"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a -rapid.seed flag still wins
		panic(err)
	}
	m.Run()
}

// bubbles writes to a key's runes, so the tests that share these do not run in parallel.
var editingKeys = []tea.KeyMsg{
	{Type: tea.KeyLeft}, {Type: tea.KeyRight}, {Type: tea.KeyCtrlLeft}, {Type: tea.KeyCtrlRight}, {Type: tea.KeyHome}, {Type: tea.KeyEnd},
	{Type: tea.KeyBackspace}, {Type: tea.KeyDelete}, {Type: tea.KeyCtrlW}, {Type: tea.KeyCtrlK}, {Type: tea.KeyCtrlU}, {Type: tea.KeyCtrlV},
	{Type: tea.KeyDelete, Alt: true}, {Type: tea.KeyUp},
	{Type: tea.KeyRunes, Runes: []rune("d"), Alt: true},
	{Type: tea.KeyRunes, Runes: []rune("x"), Alt: true},
	{Type: tea.KeyRunes, Runes: []rune("日")},
}

func TestEditingKeys(t *testing.T) {
	byName := map[string]tea.KeyMsg{}
	for _, key := range editingKeys {
		byName[key.String()] = key
	}
	for keys, want := range map[string]string{
		"ctrl+w":                      "one  two |",
		"ctrl+w ctrl+w ctrl+w ctrl+w": "|",
		"ctrl+left ctrl+left ctrl+k":  "one  |",
		"home ctrl+right ctrl+right":  "one  two| three",
		"left left backspace 日":       "one  two th日|ee",
		"right delete home left":      "|one  two three",
		"home delete right ctrl+u":    "|e  two three",
		"left alt+d":                  "one  two thre|",
		"alt+x ctrl+v":                "one  two three|",
	} {
		f := NewField("", "one  two three", "")
		for name := range strings.SplitSeq(keys, " ") {
			f.Press(byName[name])
		}
		text := []rune(f.Value())
		at := f.input.Position()
		if got := string(text[:at]) + "|" + string(text[at:]); got != want {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestAFieldKeepsAnyTextAndTakesAnyKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("a 日↵⇥\n\t\x1b\u009b")), 0, 6, -1).Draw(t, "text")
		f := NewField("", text, "")
		if f.Value() != text {
			t.Fatalf("%q became %q", text, f.Value())
		}
		for range 20 {
			before := f.Value()
			changed := f.Press(rapid.SampledFrom(editingKeys).Draw(t, "key"))
			if changed != (f.Value() != before) {
				t.Fatalf("from %q to %q, changed is %t", before, f.Value(), changed)
			}
		}
	})
}
