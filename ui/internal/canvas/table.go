package canvas

// A Column of a table is as wide as its widest cell, up to Most. The last column takes what is left.
type Column struct {
	Title       string
	Least, Most int
	Right       bool
	// Needs is the narrowest table that has the column.
	Needs int
}

const gutter = 2

// Table draws a heading and the rows below it, and returns each column's heading, which is empty for one left out.
// The column `marked` is the one that the rows are sorted by.
func (a Area) Table(columns []Column, rows [][]Line, marked int) []Area {
	headings := make([]Area, len(columns))
	x := 0
	for i, column := range columns {
		if a.Width < column.Needs {
			continue
		}
		width := a.Width - x
		if i < len(columns)-1 {
			width = column.width(rows, i)
		}
		cells := a.Columns(x, width)
		style := faint
		if i == marked {
			style = bold | underline
		}
		column.write(cells, 0, style.Text(column.Title))
		for y, row := range rows {
			if i < len(row) {
				column.write(cells, y+1, row[i])
			}
		}
		headings[i] = cells.Rows(0, 1)
		x += width + gutter
	}
	return headings
}

func (c Column) width(rows [][]Line, index int) int {
	width := max(len(c.Title), c.Least)
	for _, row := range rows {
		if index < len(row) {
			width = max(width, row[index].Width())
		}
	}
	if c.Most > 0 {
		return min(width, c.Most)
	}
	return width
}

func (c Column) write(a Area, y int, line Line) {
	if c.Right {
		a.WriteRight(y, line)
	} else {
		a.Write(0, y, line)
	}
}
