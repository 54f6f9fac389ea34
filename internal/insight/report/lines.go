package report

import (
	"cmp"
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

const (
	indent = "  "
	// A name gets what the table's other columns leave, but no less than shortestName.
	otherColumns = 66
	shortestName = 12
	// The timeline needs a width even where nothing is cut.
	widthWithoutTerminal = 100
)

// Lines lays the report out as plain text for a width, or with no line cut when that is 0.
// With ascii, the timeline is drawn without block characters.
func (r Report) Lines(width int, ascii bool) []string {
	p := page{width: width}
	for _, section := range r.Sections() {
		p.section(section)
	}
	timeline, ok := r.Timeline(cmp.Or(width, widthWithoutTerminal)-len(indent), ascii)
	if ok {
		p.heading(timeline.Title)
		for _, lane := range timeline.Lanes {
			p.line(indent + lane.Margin + lane.Cells)
		}
	}
	return p.lines
}

// A page collects lines that fit its width, or lines of any length when that is 0.
type page struct {
	width int
	lines []string
}

func (p *page) section(s Section) {
	margin := ""
	if s.Title != "" {
		p.heading(s.Title)
		margin = indent
	}
	for _, item := range s.Items {
		p.prose(margin, margin+indent, item.Text)
		for _, quote := range item.Quotes {
			p.prose(margin+indent+"| ", margin+indent+"|   ", quote)
		}
	}
	if len(s.Rows) > 0 {
		p.table(s.Columns, s.Rows)
	}
}

func (p *page) line(s string) {
	if p.width > 0 {
		s = text.Shorten(s, p.width)
	}
	p.lines = append(p.lines, strings.TrimRight(s, " "))
}

func (p *page) heading(title string) {
	p.line("")
	p.line(title)
}

func (p *page) prose(first, rest, s string) {
	for _, line := range text.Wrap(s, first, rest, p.width) {
		p.line(line)
	}
}

func (p *page) table(columns []Column, rows [][]string) {
	var titles []string
	for _, column := range columns {
		titles = append(titles, column.Title)
	}
	cells := [][]string{titles}
	for _, row := range rows {
		cells = append(cells, p.shrunk(columns, row))
	}
	var table strings.Builder
	_ = text.Table(&table, cells, 0) // a Builder never fails
	for line := range strings.Lines(table.String()) {
		p.line(indent + strings.TrimSuffix(line, "\n"))
	}
}

func (p *page) shrunk(columns []Column, row []string) []string {
	row = slices.Clone(row)
	for i, column := range columns {
		if column.Shrinks && p.width > 0 {
			row[i] = text.Shorten(row[i], max(p.width-otherColumns, shortestName))
		}
	}
	return row
}
