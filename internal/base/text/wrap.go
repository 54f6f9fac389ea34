package text

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Wrap breaks a sentence into lines of a width, the first after one prefix and the rest after another.
// It breaks only at spaces, so that flags and paths stay whole, unless a word is wider than a line. Width 0 gives one line.
func Wrap(s, first, rest string, width int) []string {
	if width <= max(ansi.StringWidth(first), ansi.StringWidth(rest))+1 || ansi.StringWidth(first+s) <= width {
		return []string{first + s}
	}
	var lines []string
	line := first
	gap := ""
	for word := range strings.FieldsSeq(s) {
		if gap != "" && ansi.StringWidth(line+gap+word) > width {
			lines = append(lines, line)
			line = rest
			gap = ""
		}
		for ansi.StringWidth(line+word) > width {
			head := ansi.Truncate(word, width-ansi.StringWidth(line), "")
			if head == "" || !strings.HasPrefix(word, head) {
				break
			}
			lines = append(lines, line+head)
			line = rest
			word = word[len(head):]
		}
		line += gap + word
		gap = " "
	}
	return append(lines, line)
}
