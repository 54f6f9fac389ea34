package report

import (
	"cmp"
	"fmt"
	"slices"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/sweep"
)

const (
	// Beyond this many rows, the table of runs has one for each sweep or name.
	mostRows    = 20
	longestName = 48
)

func hasRun(j Job) bool { return j.Ran.Known }

func waitOf(j Job) config.Maybe[float64]    { return j.Wait }
func runTimeOf(j Job) config.Maybe[float64] { return j.Ran }
func joulesOf(j Job) config.Maybe[float64]  { return j.Energy }

func (r Report) runs() Section {
	s := Section{Topic: Runs, Title: "Runs", Columns: []Column{
		{Title: "ID"}, {Title: "NAME", Shrinks: true}, {Title: "RESULT"}, {Title: "WAITED"}, {Title: "RAN"}, {Title: "PEAK/CLAIM"}, {Title: "ENERGY"},
	}}
	jobs := where(r.Jobs, hasRun)
	groups := r.byJobOrTabledSweep(jobs)
	if len(groups) > mostRows {
		groups = fold(jobs, mostRows)
	}
	if len(groups) < len(jobs) || len(groups) > mostRows {
		s.Title = "Runs (of several: median times, highest peak, total energy)"
	}
	var rest []Job
	if len(groups) > mostRows {
		groups, rest = longest(groups, mostRows-1)
	}
	for _, group := range groups {
		s.Rows = append(s.Rows, runRow(idOf(group), text.Shorten(sharedName(group), longestName), group))
	}
	if len(rest) > 0 {
		s.Rows = append(s.Rows, runRow("", "(the others)", rest))
	}
	s.addMetrics(groups)
	return s
}

// byJobOrTabledSweep makes one group of each sweep that has a table of its own.
func (r Report) byJobOrTabledSweep(jobs []Job) [][]Job {
	groupOf := map[int]int{}
	for _, members := range r.tabledSweeps() {
		for _, j := range members {
			groupOf[j.ID] = members[0].ID
		}
	}
	return groupBy(jobs, func(j Job) int { return cmp.Or(groupOf[j.ID], j.ID) })
}

// addMetrics gives a column to each metric of the rows that are one job. The groups are those of the first rows.
func (s *Section) addMetrics(groups [][]Job) {
	const afterResult = 3
	var single []Job
	for _, group := range groups {
		if len(group) == 1 {
			single = append(single, group[0])
		}
	}
	columns := sweep.Columns{Metrics: sweep.ColumnsOf(listed(single)).Metrics}
	for i, name := range columns.Metrics {
		s.Columns = slices.Insert(s.Columns, afterResult+i, Column{Title: name})
	}
	for i := range s.Rows {
		j := &api.Job{}
		if i < len(groups) && len(groups[i]) == 1 {
			j = groups[i][0].listed
		}
		s.Rows[i] = slices.Insert(s.Rows[i], afterResult, columns.Cells(j)...)
	}
}

// longest keeps the groups that ran longest, in their order.
func longest(groups [][]Job, n int) (kept [][]Job, rest []Job) {
	ran := make(map[int]float64, len(groups)) // by the group's first id
	for _, group := range groups {
		ran[group[0].ID] = sum(known(group, runTimeOf)).Value
	}
	slices.SortStableFunc(groups, func(a, b []Job) int { return cmp.Compare(ran[b[0].ID], ran[a[0].ID]) })
	kept = groups[:n]
	slices.SortFunc(kept, func(a, b []Job) int { return cmp.Compare(a[0].ID, b[0].ID) })
	return kept, slices.Concat(groups[n:]...)
}

func idOf(group []Job) string {
	if isSweep(group) {
		return sweepOf(group[0])
	}
	return ranges(group, 1)
}

func runRow(id, name string, jobs []Job) []string {
	return []string{
		id,
		name,
		resultOf(jobs),
		seconds(median(known(jobs, waitOf))),
		seconds(median(known(jobs, runTimeOf))),
		peakAndClaim(jobs),
		joules(sum(known(jobs, joulesOf))),
	}
}

func resultOf(jobs []Job) string {
	if len(jobs) > 1 {
		succeeded := where(jobs, func(j Job) bool { return j.State == job.Succeeded })
		return fmt.Sprintf("%d/%d ok", len(succeeded), len(jobs))
	}
	if jobs[0].Attempts > 1 {
		return fmt.Sprintf("%s #%d", jobs[0].State, jobs[0].Attempts)
	}
	return string(jobs[0].State)
}

func peakAndClaim(jobs []Job) string {
	fullest := slices.MaxFunc(jobs, func(a, b Job) int { return cmp.Compare(a.PeakMemory.Value, b.PeakMemory.Value) })
	if len(fullest.GPUs) == 0 {
		return "-"
	}
	peak := orDash(fullest.PeakMemory, config.Bytes.String)
	if !fullest.Memory.Known {
		return peak + "/whole"
	}
	return peak + "/" + fullest.Memory.Value.String()
}

func known(jobs []Job, figureOf func(Job) config.Maybe[float64]) []float64 {
	var values []float64
	for _, j := range jobs {
		figure := figureOf(j)
		if figure.Known {
			values = append(values, figure.Value)
		}
	}
	return values
}

func median(values []float64) config.Maybe[float64] {
	n := len(values)
	if n == 0 {
		return config.Maybe[float64]{}
	}
	slices.Sort(values)
	return config.Known((values[(n-1)/2] + values[n/2]) / 2)
}

func sum(values []float64) config.Maybe[float64] {
	var total config.Maybe[float64]
	for _, value := range values {
		total = config.Known(total.Value + value)
	}
	return total
}
