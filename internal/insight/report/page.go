package report

import (
	"time"

	"cotenant/internal/insight/usage"
)

// A Request says which report is wanted, and what its timeline is drawn for.
type Request struct {
	Since  time.Time
	ByUser bool
	Width  int // of the timeline
	ASCII  bool
	// Host is what the reader calls the machine, if that is another.
	Host string
}

// A Page is a report without the records behind it, which are many times its size.
type Page struct {
	Sections []Section
	// Timeline has no lanes if there is nothing to draw.
	Timeline Timeline
}

// Page has a timeline of some width, which ascii draws without block characters.
func (r Report) Page(width int, ascii bool) Page {
	timeline, _ := r.Timeline(width, ascii)
	return Page{Sections: r.Sections(), Timeline: timeline}
}

// PageOfUsers gives what `cotenant report --by user` prints.
func PageOfUsers(r usage.Report) Page {
	var summary Section
	for _, sentence := range r.Summary() {
		summary.Items = append(summary.Items, Item{Text: sentence})
	}
	if len(r.Users) == 0 {
		return Page{Sections: []Section{summary}}
	}
	table := Section{Title: "Who used what", Rows: r.Rows()}
	for _, title := range usage.Titles {
		table.Columns = append(table.Columns, Column{Title: title})
	}
	return Page{Sections: []Section{summary, table}}
}
