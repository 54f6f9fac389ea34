package views

import (
	"time"

	"cotenant/config"
	"cotenant/internal/insight/report"
	"cotenant/internal/insight/usage"
)

// gatherByUser gives what `cotenant report --by user` prints, as a section of a report.
func gatherByUser(paths config.Paths, since, until time.Time) (gathered, error) {
	r, err := usage.Gather(paths, since, until)
	if err != nil {
		return gathered{}, err
	}
	var summary report.Section
	for _, sentence := range r.Summary() {
		summary.Items = append(summary.Items, report.Item{Text: sentence})
	}
	if len(r.Users) == 0 {
		return gathered{sections: []report.Section{summary}}, nil
	}
	table := report.Section{Title: "Who used what", Rows: r.Rows()}
	for _, title := range usage.Titles {
		table.Columns = append(table.Columns, report.Column{Title: title})
	}
	return gathered{sections: []report.Section{summary, table}}, nil
}
