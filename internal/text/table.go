package text

import (
	"bufio"
	"io"
	"strings"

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
				widths[i] = max(widths[i], ansi.StringWidth(row[i]))
			}
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell)
			if i < len(row)-1 {
				line.WriteString(strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2))
			}
		}
		trimmed := strings.TrimRight(line.String(), " ")
		if width > 0 {
			trimmed = Shorten(trimmed, width)
		}
		_, _ = out.WriteString(trimmed + "\n") // Flush reports it
	}
	return out.Flush()
}
