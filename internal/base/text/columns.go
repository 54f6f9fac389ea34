package text

import "slices"

// DropColumns takes columns out of a table, by the titles in its first row and in the order given, until it fits a width.
// The last cell of a row always stays, and is given at most lastWidth, since Table can cut it. A width of 0 drops none.
func DropColumns(rows [][]string, width, lastWidth int, titles ...string) {
	if width <= 0 {
		return
	}
	const gap = 2
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			if i < len(row)-1 || len(row) == len(widths) {
				widths[i] = max(widths[i], cells(Clean(cell)))
			}
		}
	}
	needed := min(widths[len(widths)-1], lastWidth)
	if needed == 0 {
		needed = -gap
	}
	for _, w := range widths[:len(widths)-1] {
		needed += w + gap
	}
	for _, title := range titles {
		column := slices.Index(rows[0], title)
		if needed <= width || column < 0 {
			continue
		}
		needed -= widths[column] + gap
		widths = slices.Delete(widths, column, column+1)
		for i, row := range rows {
			if column < len(row)-1 {
				rows[i] = slices.Delete(row, column, column+1)
			}
		}
	}
}
