package report

import (
	"fmt"
	"slices"

	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/sweep"
)

// The latest few sweeps get a table each, of their best jobs.
const (
	mostSweeps    = 3
	mostSweepRows = 12
)

// tabledSweeps gives the jobs that have run of the sweeps that get a table. A large one needs a metric to choose its rows by.
func (r Report) tabledSweeps() [][]Job {
	members := where(r.Jobs, func(j Job) bool { return j.Sweep.Known && hasRun(j) && len(j.Params)+len(j.Metrics) > 0 })
	sweeps := groupBy(members, func(j Job) int { return j.Sweep.Value })
	sweeps = slices.DeleteFunc(sweeps, func(jobs []Job) bool { return len(jobs) > mostRows && len(jobs[0].Metrics) == 0 })
	return sweeps[max(len(sweeps)-mostSweeps, 0):]
}

func (r Report) sweeps() (sections []Section) {
	for _, jobs := range r.tabledSweeps() {
		sections = append(sections, r.sweep(jobs))
	}
	return sections
}

func listed(jobs []Job) []api.Job {
	all := make([]api.Job, len(jobs))
	for i, j := range jobs {
		all[i] = *j.listed
	}
	return all
}

func (r Report) sweep(jobs []Job) Section {
	all := listed(jobs)
	columns := sweep.ColumnsOf(all)
	s := Section{Topic: Runs, Title: fmt.Sprintf("Sweep %s (%s)", sweepOf(jobs[0]), text.Shorten(sharedName(jobs), longestName))}
	order := sweep.Order{By: "id"}
	if len(columns.Metrics) > 0 {
		order = sweep.BestFirst(columns.Metrics[0])
		s.Title += ", " + order.Describe()
	}
	sorted, _ := order.Sort(all, r.Until) // they all have an id, and the metric is theirs
	if len(sorted) > mostRows {
		s.Title += fmt.Sprintf(": %d of %d", mostSweepRows, len(sorted))
		sorted = sorted[:mostSweepRows]
	}
	for _, title := range slices.Concat([]string{"ID", "RESULT"}, columns.Titles(), []string{"RAN", "PEAK/CLAIM"}) {
		s.Columns = append(s.Columns, Column{Title: text.Clean(title)})
	}
	for _, j := range sorted {
		one := []Job{summarise(j, r.Until)}
		row := []string{link.RefOf(jobs[0].host, j.ID), resultOf(one)}
		for _, cell := range columns.Cells(j) {
			row = append(row, text.Clean(cell))
		}
		s.Rows = append(s.Rows, append(row, seconds(one[0].Ran), peakAndClaim(one)))
	}
	return s
}
