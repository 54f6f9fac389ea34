package joblog

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"cotenant/internal/base/text"
)

// forTerminal keeps a row's colours and tabs, and makes the rest harmless.
func forTerminal(row []byte) (safe []byte) {
	coloured := false
	for {
		i := bytes.IndexAny(row, "\t\x1b")
		if i < 0 {
			break
		}
		n := max(1, escapeLength(row[i:]))
		safe = append(safe, text.Clean(string(row[:i]))...)
		control := row[i : i+n]
		if control[0] == '\t' || isColour(control) {
			safe = append(safe, control...)
			coloured = coloured || n > 1
		}
		row = row[i+n:]
	}
	safe = append(safe, text.Clean(string(row))...)
	if coloured {
		safe = append(safe, "\x1b[m"...)
	}
	return safe
}

// forPipe leaves a row's text as it is, in whatever encoding. A pipe often ends at a terminal, so of the
// escape sequences only colours pass, and controls that a terminal acts on become question marks.
func forPipe(row []byte) []byte {
	if !slices.ContainsFunc(row, func(b byte) bool { return b < ' ' || b > '~' }) {
		return row
	}
	safe := make([]byte, 0, len(row))
	for len(row) > 0 {
		r, n := utf8.DecodeRune(row)
		if n == 1 {
			r = rune(row[0]) // to a terminal of 8 bits, a stray byte can be a control
		}
		switch {
		case r == escape:
			n = max(1, escapeLength(row))
			if isColour(row[:n]) {
				safe = append(safe, row[:n]...)
			}
		case r < ' ' && r != '\t' && r != '\f' && r != 0, 0x80 <= r && r <= 0x9f:
			safe = append(safe, '?')
		default:
			safe = append(safe, row[:n]...)
		}
		row = row[n:]
	}
	return safe
}

func isColour(sequence []byte) bool {
	start, ends := bytes.CutSuffix(sequence, []byte("m"))
	return ends && string(bytes.TrimRight(start, "0123456789;:")) == "\x1b["
}
