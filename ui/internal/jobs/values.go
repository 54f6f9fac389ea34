package jobs

import (
	"strings"

	"cotenant/internal/job/api"
	"cotenant/internal/job/sweep"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

// valueColumns line up the parameters and metrics of an unfolded sweep's jobs, within the queue's last column.
type valueColumns struct {
	sweep.Columns
	widths []int
}

func newValueColumns(members []row) *valueColumns {
	jobs := make([]api.Job, len(members))
	for i, member := range members {
		jobs[i] = *member.Job
	}
	v := &valueColumns{Columns: sweep.ColumnsOf(jobs)}
	v.widths = make([]int, len(v.Titles()))
	for i := range jobs {
		for k, cell := range v.Cells(&jobs[i]) {
			v.widths[k] = max(v.widths[k], canvas.Width(cell))
		}
	}
	return v
}

func (v *valueColumns) line(r row) (line canvas.Line) {
	titles := v.Titles()
	for i, cell := range v.Cells(r.Job) {
		padding := strings.Repeat(" ", v.widths[i]-canvas.Width(cell))
		line = line.Then("  ", theme.Faint.Text(titles[i]+"=").Add(r.style(), cell+padding))
	}
	return line
}

// values are a nested row's parameters and metrics, and any other's metrics.
func (r row) values() canvas.Line {
	switch {
	case r.columns != nil:
		return r.columns.line(r)
	case len(r.Metrics) > 0:
		return newValueColumns([]row{r}).line(r)
	}
	return nil
}
