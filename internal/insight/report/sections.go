package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/job"
)

const (
	// A section has this many items, and counts the rest.
	mostItems    = 10
	longestQuote = 300
)

// A Topic is what a section is about.
type Topic int

// The topics, in the order of the report.
const (
	Overview   Topic = iota
	Failed           // the ways in which jobs failed
	Unfinished       // jobs that were skipped, held or cancelled, or still wait
	Runs
	Findings
	GPUs
)

// A Section is one part of the report, for the command and the dashboard to lay out. It has items or a table.
type Section struct {
	Topic Topic
	Title string // empty for the overview
	Items []Item
	// Each row has a cell for each column.
	Columns []Column
	Rows    [][]string
}

// An Item is a sentence, and the lines of a log that go with it.
type Item struct {
	Text   string
	Quotes []string
}

// A Column heads a table.
type Column struct {
	Title string
	// Shrinks marks the column of names, which is cut first where the table does not fit.
	Shrinks bool
}

// Sections gives all that the report has to say, but for its Timeline. A night of any size is folded to a few screens.
func (r Report) Sections() []Section {
	sections := []Section{
		r.overview(),
		r.failed(),
		r.unfinished(job.Skipped, "Skipped"),
		r.unfinished(job.Held, "Held"),
		r.unfinished(job.Cancelled, "Cancelled"),
		r.unfinished(job.Queued, "Still waiting"),
		r.runs(),
		r.foreground(),
	}
	sections = append(sections, r.sweeps()...)
	sections = append(sections, r.findings(), r.usage())
	return slices.DeleteFunc(sections, func(s Section) bool { return len(s.Items) == 0 && len(s.Rows) == 0 })
}

func (s *Section) sayf(format string, args ...any) {
	s.Items = append(s.Items, Item{Text: fmt.Sprintf(format, args...)})
}

func (r Report) overview() Section {
	s := Section{Topic: Overview}
	s.sayf("Since %s: %s.", text.Moment(r.Since, r.Until), SpellCounts(r.Counts))
	doubted := where(r.Jobs, func(j Job) bool { return job.InDoubt(j.State, j.Reason) })
	for _, group := range groupBy(doubted, func(j Job) string { return j.Reason }) {
		s.sayf("Check %s: %s.", describe(group), group[0].Reason)
	}

	ran := where(r.Jobs, hasRun)
	if len(ran) > 1 {
		waits := known(ran, waitOf)
		s.sayf("Waits to start: %s at the median, %s at most.", seconds(median(waits)), seconds(config.Known(slices.Max(waits))))
	}
	if r.Total.Known {
		s.sayf("The GPUs drew %s: %s.", joules(r.Total), r.energyUses())
	}
	changed := where(r.Jobs, func(j Job) bool { return j.CodeChanged })
	if len(changed) > 0 {
		s.sayf("The code changed between add and start for %s.", describe(changed))
	}
	r.saySharing(&s)
	if r.Sparse > 0 {
		s.sayf("For %s no GPU was in use, and the daemon looked only now and then, so short processes and some energy may be missing.", seconds(config.Known(r.Sparse)))
	}
	for _, remark := range r.Remarks {
		s.sayf("%s", remark)
	}
	return s
}

// SpellCounts gives "3 succeeded, 1 failed".
func SpellCounts(byState map[job.State]int) string {
	var counts []string
	for _, state := range states {
		if byState[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", byState[state], state))
		}
	}
	if len(counts) == 0 {
		return "no job ended, and none runs or waits"
	}
	return strings.Join(counts, ", ")
}

func (e Energy) energyUses() string {
	parts := []string{joules(e.Jobs) + " for jobs"}
	if e.Outsiders.Value > 0 {
		parts = append(parts, joules(e.Outsiders)+" for other processes")
	}
	parts = append(parts, joules(e.Idle)+" idling")
	return text.List(parts)
}

func (r Report) failed() Section {
	s := Section{Topic: Failed, Title: "Failed"}
	rest := r.Counts[job.Failed]
	for _, f := range firstOf(r.Failures, mostItems) {
		rest -= len(f.jobs)
		who := describe(f.jobs)
		if len(f.jobs) == 1 && f.jobs[0].EndedAt.Known {
			who += " at " + text.Moment(f.jobs[0].EndedAt.Value, r.Until)
		}
		item := Item{Text: withReason(who, f.Reason)}
		for _, line := range f.LastLines {
			item.Quotes = append(item.Quotes, text.Shorten(line, longestQuote))
		}
		s.Items = append(s.Items, item)
	}
	if rest > 0 {
		s.sayf("%s failed in other ways, which --json lists.", text.Count(rest, "more job"))
	}
	return s
}

// unfinished gives the jobs in one state, by their reasons.
func (r Report) unfinished(state job.State, title string) Section {
	jobs := where(r.Jobs, func(j Job) bool { return j.State == state })
	groups := groupBy(jobs, func(j Job) string {
		if len(jobs) <= fewJobs {
			return j.Reason
		}
		return withoutNumbers(j.Reason)
	})
	s := Section{Topic: Unfinished, Title: title}
	rest := len(jobs)
	for _, group := range firstOf(largestFirst(groups), mostItems) {
		rest -= len(group)
		first := group[0]
		who := describe(group)
		if first.State == job.Queued && !hasRun(first) {
			who += ", for " + seconds(first.Wait)
		}
		s.sayf("%s", withReason(who, first.Reason))
	}
	if rest > 0 {
		s.sayf("%s for other reasons, which --json lists.", text.Count(rest, "more job"))
	}
	return s
}

func (r Report) findings() Section {
	s := Section{Topic: Findings, Title: "What was wrong"}
	for _, f := range firstOf(r.Findings, mostItems) {
		kind := string(f.Kind)
		if f.Severity == diagnose.Hint {
			kind += " (a hint)"
		}
		s.sayf("%s, for %s: %s", kind, seconds(config.Known(f.Lasted)), f.Summary)
	}
	rest := len(r.Findings) - mostItems
	if rest > 0 {
		s.sayf("%s, which --json lists.", text.Count(rest, "lesser finding"))
	}
	return s
}

func (r Report) usage() Section {
	s := Section{Topic: GPUs, Columns: []Column{
		{Title: "GPU"}, {Title: "RUNS"}, {Title: "BUSY"}, {Title: "MEAN UTIL"}, {Title: "ENERGY"}, {Title: "OF THAT IDLE"},
	}}
	if len(r.records) == 0 {
		return s
	}
	var watched float64
	for _, gpu := range r.GPUs {
		watched = max(watched, gpu.Watched)
		s.Rows = append(s.Rows, []string{
			gpu.Label, strconv.Itoa(len(gpu.Timeline)), percent(gpu.Busy), percent(gpu.Util), joules(gpu.Total), joules(gpu.Idle),
		})
	}
	s.Title = "GPUs, over the " + seconds(config.Known(watched)) + " that the daemon watched"
	return s
}
