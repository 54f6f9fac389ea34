// Package text turns values into words for a terminal.
package text

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// Clean makes untrusted text safe to print on one line of a terminal. Escape sequences go, other
// white space becomes a space, and what is left of control characters and broken UTF-8 becomes a question mark.
func Clean[S ~string](untrusted S) string {
	s := string(untrusted)
	if printableASCII(s) || !strings.ContainsFunc(s, unsafe) {
		return s
	}
	return strings.Map(func(r rune) rune {
		switch {
		case !unsafe(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return '?'
	}, ansi.Strip(strings.ToValidUTF8(s, "?")))
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

func unsafe(r rune) bool {
	if r < 0x7f {
		return r < ' '
	}
	return r == unicode.ReplacementChar || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Shorten cuts s to a width in terminal cells, and marks the cut.
func Shorten(s string, width int) string {
	if len(s) <= width {
		return s
	}
	const mark = "..."
	if printableASCII(s) && width >= len(mark) {
		return s[:width-len(mark)] + mark
	}
	return ansi.Truncate(s, width, mark)
}

// EscapeJSON escapes the characters above ASCII's controls that a terminal would act on, which JSON allows in a string.
func EscapeJSON(encoded []byte) []byte {
	acts := func(r rune) bool { return r >= 0x7f && unsafe(r) }
	var escaped []byte
	for {
		i := bytes.IndexFunc(encoded, acts)
		if i < 0 && escaped == nil {
			return encoded
		}
		if i < 0 {
			return append(escaped, encoded...)
		}
		r, size := utf8.DecodeRune(encoded[i:])
		escaped = fmt.Appendf(append(escaped, encoded[:i]...), `\u%04x`, r)
		encoded = encoded[i+size:]
	}
}
