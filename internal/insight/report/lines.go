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

// TimelineWidth is what Lines of some width leave for the timeline.
func TimelineWidth(width int) int { return cmp.Or(width, widthWithoutTerminal) - len(indent) }

// Lines lays the page out as plain text for a width, or with no line cut when that is 0.
func (pg Page) Lines(width int) []string {
	p := layout{width: width}
	for _, section := range pg.Sections {
		p.section(section)
	}
	if len(pg.Timeline.Lanes) > 0 {
		p.heading(pg.Timeline.Title)
		for _, lane := range pg.Timeline.Lanes {
			p.line(indent + lane.Margin + lane.Cells)
		}
	}
	return p.lines
}

// A layout collects lines that fit its width, or lines of any length when that is 0.
type layout struct {
	width int
	lines []string
}

func (p *layout) section(s Section) {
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

func (p *layout) line(s string) {
	if p.width > 0 {
		s = text.Shorten(s, p.width)
	}
	p.lines = append(p.lines, strings.TrimRight(s, " "))
}

func (p *layout) heading(title string) {
	p.line("")
	p.line(title)
}

func (p *layout) prose(first, rest, s string) {
	for _, line := range text.Wrap(s, first, rest, p.width) {
		p.line(line)
	}
}

func (p *layout) table(columns []Column, rows [][]string) {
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

func (p *layout) shrunk(columns []Column, row []string) []string {
	row = slices.Clone(row)
	for i, column := range columns {
		if column.Shrinks && p.width > 0 && i < len(row) {
			row[i] = text.Shorten(row[i], max(p.width-otherColumns, shortestName))
		}
	}
	return row
}
