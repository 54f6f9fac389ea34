package text

import (
	"bufio"
	"bytes"
	"io"

	"github.com/charmbracelet/x/ansi"
)

// Table writes rows in aligned columns, and cleans every cell. With a width above zero, lines are cut to it.
func Table(w io.Writer, rows [][]string, width int) error {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i] = Clean(row[i])
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if i < len(row)-1 {
				widths[i] = max(widths[i], cells(row[i]))
			}
		}
	}
	out := bufio.NewWriterSize(w, 64<<10)
	var line []byte
	for _, row := range rows {
		line = line[:0]
		for i, cell := range row {
			line = append(line, cell...)
			for pad := widths[i] + 2 - cells(cell); pad > 0 && i < len(row)-1; pad-- {
				line = append(line, ' ')
			}
		}
		line = bytes.TrimRight(line, " ")
		if width > 0 && len(line) > width {
			line = append(line[:0], Shorten(string(line), width)...)
		}
		line = append(line, '\n')
		_, _ = out.Write(line) // Flush reports it
	}
	return out.Flush()
}

// cells is the width of clean text.
func cells(s string) int {
	if printableASCII(s) {
		return len(s)
	}
	return ansi.StringWidth(s)
}
