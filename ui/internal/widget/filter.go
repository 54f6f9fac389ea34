package widget

import (
	"slices"
	"strings"

	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

// A Filter is words that a row must have, in any order and letter case.
type Filter struct {
	typed string
	words []string
}

// NewFilter reads what the user has typed.
func NewFilter(typed string) Filter {
	return Filter{typed: typed, words: strings.Fields(strings.ToLower(typed))}
}

// Empty is whether all rows pass.
func (f Filter) Empty() bool { return len(f.words) == 0 }

// Matches reports whether each word is in one of the texts.
func (f Filter) Matches(texts ...string) bool {
	for _, word := range f.words {
		has := func(s string) bool { return strings.Contains(strings.ToLower(s), word) }
		if !slices.ContainsFunc(texts, has) {
			return false
		}
	}
	return true
}

// Note warns that rows are hidden.
func (f Filter) Note() canvas.Line {
	if f.Empty() {
		return nil
	}
	return theme.Warning.Text("filter: " + f.typed)
}
