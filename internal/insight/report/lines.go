package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

const (
	indent = "  "
	// A section shows this many groups, and a list this many ranges or names. The rest are counted.
	mostGroups = 10
	mostRanges = 5
	mostNames  = 3
)

// A page collects lines that fit its width, or lines of any length when that is 0.
type page struct {
	width int
	lines []string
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

func (p *page) item(s string) { p.prose(indent, indent+indent, s) }

func (p *page) table(rows [][]string) {
	var table strings.Builder
	_ = text.Table(&table, rows, 0) // a Builder never fails
	for line := range strings.Lines(table.String()) {
		p.line(indent + strings.TrimSuffix(line, "\n"))
	}
}

// Lines renders the report for a width, or with no line cut when that is 0. A section's heading
// is a line that follows an empty one. With ascii, the timeline is drawn without block characters.
func (r Report) Lines(width int, ascii bool) []string {
	p := &page{width: width}
	r.overview(p)
	r.failed(p)
	r.unfinished(p)
	r.runs(p)
	r.troubles(p)
	r.usage(p)
	r.timeline(p, ascii)
	return p.lines
}

func (r Report) overview(p *page) {
	var counts []string
	for _, state := range states {
		if n := r.Counts[state]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	if len(counts) == 0 {
		counts = []string{"no job ended, and none runs or waits"}
	}
	p.prose("", indent, fmt.Sprintf("Since %s: %s.", text.Moment(r.Since, r.Until), strings.Join(counts, ", ")))
	if ran := where(r.Jobs, hasRun); len(ran) > 1 {
		waits := known(ran, func(j Job) config.Maybe[float64] { return j.Wait })
		p.prose("", indent, fmt.Sprintf("Waits to start: %s at the median, %s at most.", seconds(median(waits)), seconds(config.Known(slices.Max(waits)))))
	}
	if r.Total.Known {
		parts := []string{joules(r.Energy.Jobs) + " for jobs", joules(r.Idle) + " idling"}
		if r.Outsiders.Value > 0 {
			parts = slices.Insert(parts, 1, joules(r.Outsiders)+" for other processes")
		}
		p.prose("", indent, fmt.Sprintf("The GPUs drew %s: %s.", joules(r.Total), text.List(parts)))
	}
	if changed := where(r.Jobs, func(j Job) bool { return j.CodeChanged }); len(changed) > 0 {
		p.prose("", indent, "The code changed between add and start for "+describe(changed)+".")
	}
	for _, remark := range r.Remarks {
		p.prose("", indent, remark)
	}
}

func (r Report) failed(p *page) {
	if len(r.Failures) == 0 {
		return
	}
	p.heading("Failed")
	rest := r.Counts[job.Failed]
	for _, f := range r.Failures[:min(len(r.Failures), mostGroups)] {
		rest -= len(f.jobs)
		last, when := f.jobs[len(f.jobs)-1], ""
		if ended, ok := last.EndedAt.Get(); ok && len(f.jobs) == 1 {
			when = " at " + text.Moment(ended, r.Until)
		}
		p.item(withReason(describe(f.jobs)+when, f.Reason))
		for _, line := range f.LastLines {
			p.prose(indent+indent+"| ", indent+indent+"|   ", text.Shorten(line, 300))
		}
	}
	if rest > 0 {
		p.item(fmt.Sprintf("%s failed in other ways, which --json lists.", text.Count(rest, "more job")))
	}
}

// unfinished has a section for each state that needs a reason.
func (r Report) unfinished(p *page) {
	for _, section := range []struct {
		state job.State
		title string
	}{{job.Skipped, "Skipped"}, {job.Held, "Held"}, {job.Cancelled, "Cancelled"}, {job.Queued, "Still waiting"}} {
		jobs := where(r.Jobs, func(j Job) bool { return j.State == section.state })
		if len(jobs) == 0 {
			continue
		}
		p.heading(section.title)
		groups := largestFirst(groupBy(jobs, func(j Job) string {
			if len(jobs) <= fewJobs {
				return j.Reason
			}
			return gist(j.Reason)
		}))
		for _, group := range groups[:min(len(groups), mostGroups)] {
			who := describe(group)
			if first := group[0]; first.State == job.Queued && !hasRun(first) {
				who += ", for " + seconds(first.Wait)
			}
			p.item(withReason(who, group[0].Reason))
		}
		if len(groups) > mostGroups {
			p.item(fmt.Sprintf("%s for other reasons, which --json lists.", text.Count(len(slices.Concat(groups[mostGroups:]...)), "more job")))
		}
	}
}

func (r Report) troubles(p *page) {
	if len(r.Findings) == 0 {
		return
	}
	p.heading("What was wrong")
	for _, f := range r.Findings[:min(len(r.Findings), mostGroups)] {
		p.item(fmt.Sprintf("%s, for %s: %s", f.Kind, seconds(config.Known(f.Lasted)), f.Summary))
	}
	if rest := len(r.Findings) - mostGroups; rest > 0 {
		p.item(fmt.Sprintf("%s, which --json lists.", text.Count(rest, "lesser finding")))
	}
}

func (r Report) usage(p *page) {
	if len(r.records) == 0 || len(r.GPUs) == 0 {
		return
	}
	var watched float64
	rows := [][]string{{"GPU", "RUNS", "BUSY", "MEAN UTIL", "ENERGY", "OF THAT IDLE"}}
	for _, gpu := range r.GPUs {
		watched = max(watched, gpu.Watched)
		rows = append(rows, []string{gpu.Label, strconv.Itoa(len(gpu.Timeline)), percent(gpu.Busy), percent(gpu.Util), joules(gpu.Total), joules(gpu.Idle)})
	}
	p.heading("GPUs, over the " + seconds(config.Known(watched)) + " that the daemon watched")
	p.table(rows)
}

func withReason(who, reason string) string {
	if reason == "" {
		return who
	}
	return who + ": " + reason
}

// describe gives "job 7 (train.py)" or "12 jobs (4-9, 13, ...: train.py and eval.py)".
func describe(jobs []Job) string {
	if len(jobs) == 1 {
		return fmt.Sprintf("job %d (%s)", jobs[0].ID, jobs[0].Name)
	}
	families := fold(jobs, mostNames)
	var names []string
	for _, members := range families[:min(len(families), mostNames)] {
		names = append(names, nameOf(members))
	}
	if rest := len(families) - len(names); rest > 0 {
		names = append(names, fmt.Sprintf("%d more", rest))
	}
	return fmt.Sprintf("%d jobs of %s (%s)", len(jobs), text.List(names), ranges(ids(jobs), mostRanges))
}

// fold groups jobs by sweep or else by name. When that leaves too many groups, names may differ in their numbers.
func fold(jobs []Job, most int) [][]Job {
	type family struct {
		sweep int
		name  string
	}
	by := func(simplify func(string) string) [][]Job {
		return groupBy(jobs, func(j Job) family {
			if j.Sweep.Known {
				return family{sweep: j.Sweep.Value}
			}
			return family{name: simplify(j.Name)}
		})
	}
	if groups := by(strings.TrimSpace); len(groups) <= most {
		return groups
	}
	return by(gist)
}

// sharedName gives "tune-*" for tune-1 and tune-2.
func sharedName(jobs []Job) string {
	name, differ := []rune(jobs[0].Name), false
	for _, j := range jobs[1:] {
		differ = differ || j.Name != jobs[0].Name
		for !strings.HasPrefix(j.Name, string(name)) {
			name = name[:len(name)-1]
		}
	}
	if differ {
		return strings.TrimRight(string(name), "0123456789") + "*"
	}
	return string(name)
}

func nameOf(members []Job) string {
	if sweep, ok := members[0].Sweep.Get(); ok && len(members) > 1 {
		return fmt.Sprintf("sweep s%d", sweep)
	}
	return sharedName(members)
}

// ranges spells the first few ranges of ascending ids.
func ranges(ids []int, most int) string {
	words := text.Ranges(ids)
	if len(words) > most {
		words = append(words[:most], "...")
	}
	return strings.Join(words, ",")
}

// show gives a dash for what is unknown.
func show[T any](value config.Maybe[T], spell func(T) string) string {
	return cmp.Or(text.IfKnown(value, spell), "-")
}

func joules(value config.Maybe[float64]) string { return show(value, text.Energy) }

func percent(value config.Maybe[float64]) string {
	return show(value, func(p float64) string { return fmt.Sprintf("%.0f%%", p) })
}

func seconds(value config.Maybe[float64]) string {
	return show(value, func(s float64) string { return text.Duration(time.Duration(s * float64(time.Second))) })
}
