package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

const (
	// Beyond this many rows, the table of runs has one for each sweep or name.
	mostRows = 20
	// The name gets what the other columns leave, within these bounds.
	otherColumns, shortestName, longestName = 66, 12, 48
)

func hasRun(j Job) bool { return j.Ran.Known }

func (r Report) runs(p *page) {
	jobs := where(r.Jobs, hasRun)
	if len(jobs) == 0 {
		return
	}
	groups := groupBy(jobs, func(j Job) int { return j.ID })
	title := "Runs"
	if len(jobs) > mostRows {
		groups, title = fold(jobs, mostRows), "Runs (of several: median times, highest peak, total energy)"
	}
	var rest []Job
	if len(groups) > mostRows {
		groups, rest = longest(groups, mostRows-1)
	}
	nameWidth := longestName
	if p.width > 0 {
		nameWidth = min(max(p.width-otherColumns, shortestName), longestName)
	}
	rows := [][]string{{"ID", "NAME", "RESULT", "WAITED", "RAN", "PEAK/CLAIM", "ENERGY"}}
	for _, group := range groups {
		id := ranges(ids(group), 1)
		if sweep, ok := group[0].Sweep.Get(); ok && len(group) > 1 {
			id = "s" + strconv.Itoa(sweep)
		}
		rows = append(rows, row(id, text.Shorten(sharedName(group), nameWidth), group))
	}
	if len(rest) > 0 {
		rows = append(rows, row("", "(the others)", rest))
	}
	p.heading(title)
	p.table(rows)
}

// longest keeps the groups that ran longest, in their order.
func longest(groups [][]Job, n int) (kept [][]Job, rest []Job) {
	ran := make(map[int]float64, len(groups))
	for _, group := range groups {
		ran[group[0].ID] = sum(known(group, func(j Job) config.Maybe[float64] { return j.Ran })).Value
	}
	slices.SortStableFunc(groups, func(a, b []Job) int { return cmp.Compare(ran[b[0].ID], ran[a[0].ID]) })
	kept = groups[:n]
	slices.SortFunc(kept, func(a, b []Job) int { return cmp.Compare(a[0].ID, b[0].ID) })
	return kept, slices.Concat(groups[n:]...)
}

func row(id, name string, jobs []Job) []string {
	result := string(jobs[0].State)
	if len(jobs) > 1 {
		result = fmt.Sprintf("%d/%d ok", len(where(jobs, func(j Job) bool { return j.State == job.Succeeded })), len(jobs))
	} else if jobs[0].Attempts > 1 {
		result += fmt.Sprintf(" #%d", jobs[0].Attempts)
	}
	fullest := slices.MaxFunc(jobs, func(a, b Job) int { return cmp.Compare(a.PeakMemory.Value, b.PeakMemory.Value) })
	memory := "-"
	if len(fullest.GPUs) > 0 {
		claim := "whole"
		if fullest.Memory.Known {
			claim = fullest.Memory.Value.String()
		}
		memory = show(fullest.PeakMemory, config.Bytes.String) + "/" + claim
	}
	return []string{
		id, name, result,
		seconds(median(known(jobs, func(j Job) config.Maybe[float64] { return j.Wait }))),
		seconds(median(known(jobs, func(j Job) config.Maybe[float64] { return j.Ran }))),
		memory,
		joules(sum(known(jobs, func(j Job) config.Maybe[float64] { return j.Energy }))),
	}
}

func known(jobs []Job, figure func(Job) config.Maybe[float64]) (values []float64) {
	for _, j := range jobs {
		if value, ok := figure(j).Get(); ok {
			values = append(values, value)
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

func sum(values []float64) (total config.Maybe[float64]) {
	for _, value := range values {
		total = config.Known(total.Value + value)
	}
	return total
}
