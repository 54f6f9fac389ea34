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
	line, gap := first, ""
	for word := range strings.FieldsSeq(s) {
		if gap != "" && ansi.StringWidth(line+gap+word) > width {
			lines, line, gap = append(lines, line), rest, ""
		}
		for ansi.StringWidth(line+word) > width {
			head := ansi.Truncate(word, width-ansi.StringWidth(line), "")
			if head == "" || !strings.HasPrefix(word, head) {
				break
			}
			lines, line, word = append(lines, line+head), rest, word[len(head):]
		}
		line, gap = line+gap+word, " "
	}
	return append(lines, line)
}
