package text

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Wrap breaks a sentence into lines of a width, the first after one prefix and the rest after another.
// It breaks only at spaces, so that flags and paths stay whole, unless a word is wider than a line. Width 0 gives one line.
func Wrap(s, first, rest string, width int) []string {
	if width <= max(cells(first), cells(rest))+1 || cells(first)+cells(s) <= width {
		return []string{first + s}
	}
	var lines []string
	line := []byte(first)
	used := cells(first)
	hasWords := false
	breakLine := func() {
		lines = append(lines, string(line))
		line = append(line[:0], rest...)
		used = cells(rest)
	}
	for word := range strings.FieldsSeq(s) {
		if hasWords && used+1+cells(word) > width {
			breakLine()
		} else if hasWords {
			line = append(line, ' ')
			used++
		}
		for used+cells(word) > width {
			head := ansi.Truncate(word, width-used, "")
			if head == "" || !strings.HasPrefix(word, head) {
				break
			}
			line = append(line, head...)
			breakLine()
			word = word[len(head):]
		}
		line = append(line, word...)
		used += cells(word)
		hasWords = true
	}
	return append(lines, string(line))
}
