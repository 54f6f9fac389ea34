package jobs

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
	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/queue"
	"cotenant/ui/internal/spell"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// A row is a job, or a sweep with a made-up job that sums it up. The zero row is no job at all.
type row struct {
	*api.Job
	queue            *queue.Queue
	sweep            *api.Sweep
	nested, unfolded bool
	columns          *valueColumns // of a row beneath its sweep
}

func sweepRow(q *queue.Queue, sweep *api.Sweep, members []row) row {
	sum := &api.Job{ID: sweep.FirstID, Sweep: sweep.ID, Name: sweep.Name, Reason: sweep.Reason, State: sweep.State()}
	sum.SubmittedAt = sweep.SubmittedAt.Value
	sum.StartedAt = sweep.SubmittedAt
	sum.EndedAt = sweep.EndedAt
	for _, member := range members {
		if member.State == job.Running {
			sum.GPUs = append(sum.GPUs, member.GPUs...)
			sum.Priority = member.Priority
		}
	}
	slices.Sort(sum.GPUs)
	sum.GPUs = slices.Compact(sum.GPUs)
	return row{Job: sum, queue: q, sweep: sweep}
}

func (r row) same(other row) bool {
	return r.Job != nil && r.queue == other.queue && r.ID == other.ID && (r.sweep == nil) == (other.sweep == nil)
}

// sumsUp reports whether the row is that of the sweep to which another belongs.
func (r row) sumsUp(other row) bool {
	return r.sweep != nil && r.queue == other.queue && r.Sweep == other.Sweep
}

func (r row) id() string {
	if r.sweep != nil {
		return r.queue.SweepID(r.Sweep)
	}
	return r.queue.JobID(r.ID)
}

func (r row) title() string {
	kind := "job"
	if r.sweep != nil {
		kind = "sweep"
	}
	return fmt.Sprintf("%s %s (%s)", kind, r.id(), text.Shorten(r.Name, 40))
}

func (r row) has(state job.State) bool {
	if r.sweep != nil {
		return r.sweep.Counts[state] > 0
	}
	return r.Job != nil && r.State == state
}

func (r row) targets() api.Targets {
	if r.sweep != nil {
		return api.SweepTarget(r.Sweep)
	}
	return api.JobTarget(r.ID)
}

func (r row) matches(filter widget.Filter) bool {
	if filter.Empty() {
		return true
	}
	var space [16]string // on the stack, for a filter over thousands of jobs
	texts := append(space[:0], r.Name, string(r.State), r.id())
	return filter.Matches(append(texts, r.Command...)...)
}

// elapsed is how long a job has waited, has run, or ran.
func elapsed(j *api.Job, now time.Time) config.Maybe[time.Duration] {
	switch {
	case j.State.Waiting() && !j.SubmittedAt.IsZero():
		return config.Known(now.Sub(j.WaitingSince.Or(j.SubmittedAt)))
	case j.StartedAt.Known && j.State == job.Running:
		return config.Known(now.Sub(j.StartedAt.Value))
	case j.StartedAt.Known && j.EndedAt.Known:
		return config.Known(j.EndedAt.Value.Sub(j.StartedAt.Value))
	}
	return config.Maybe[time.Duration]{}
}

// outOfDate is true of an unfinished job on a host that has stopped answering.
func (r row) outOfDate() bool { return !r.State.Ended() && r.queue.Unknown() }

func (r row) state() canvas.Line {
	if r.outOfDate() {
		return theme.Warning.Text("unknown")
	}
	return theme.State(r.State).Text(string(r.State))
}

func (r row) style() canvas.Style {
	if r.State.Ended() || r.outOfDate() {
		return theme.Faint
	}
	return theme.Plain
}

func (r row) cells(now time.Time, width int) []canvas.Line {
	style := r.style()
	timeStyle := theme.Faint
	if r.State == job.Running {
		timeStyle = theme.Plain
	}
	var where, priority string
	if r.Cluster != "" || !r.State.Waiting() {
		where = cmp.Or(r.Cluster, text.Numbers(r.GPUs))
	}
	if r.Priority != 0 {
		priority = fmt.Sprintf("%+d", r.Priority)
	}
	news := r.values().Then("  ", r.news(now))
	// A narrow table has no column for the priority.
	if priority != "" && width < columns[byPriority].Needs+3 && r.State.Waiting() {
		news = theme.Accent.Text(priority).Then(" ", news)
	}
	return []canvas.Line{
		style.Text(r.id()),
		r.state(),
		r.name(),
		style.Text(where),
		r.memory(),
		style.Text(priority),
		timeStyle.Text(text.IfKnown(elapsed(r.Job, now), spell.Duration)),
		style.Text(text.IfKnown(r.Energy, text.Energy)),
		news,
	}
}

func (r row) name() canvas.Line {
	var mark canvas.Line
	switch {
	case r.unfolded:
		mark = theme.Accent.Text("▾ ")
	case r.sweep != nil:
		mark = theme.Accent.Text("▸ ")
	case r.nested:
		mark = theme.Faint.Text("└ ")
	}
	return mark.Add(r.style(), r.Name)
}

// claimed is the memory that a job has claimed, or else what it asks for.
func claimed(j *api.Job) string {
	if j.Memory.Known {
		return spell.Size(j.Memory)
	}
	return j.Asked
}

func (r row) memory() canvas.Line {
	use := r.PeakMemory
	if r.State == job.Running {
		use = r.UsedMemory
	}
	unused := r.State.Waiting() || !use.Known
	switch {
	case r.sweep != nil:
		return r.progress()
	case r.GPUCount == 0:
		return theme.Faint.Text("no GPU")
	case unused && r.GPUCount > 1:
		return r.style().Text(strconv.Itoa(r.GPUCount) + "×" + claimed(r.Job))
	case unused:
		return r.style().Text(claimed(r.Job))
	case !r.Memory.Known:
		return r.style().Text(spell.Size(use))
	case use.Value > r.Memory.Value:
		return theme.Warning.Text(spell.OutOf(use, claimed(r.Job)))
	}
	return r.style().Text(spell.OutOf(use, claimed(r.Job)))
}

func (r row) progress() canvas.Line {
	const width = 6
	cellsFor := func(jobs int) int { return min(max(jobs*width/max(r.sweep.Total, 1), min(jobs, 1), 0), width) }
	done := cellsFor(r.sweep.Counts[job.Succeeded])
	lost := max(cellsFor(r.sweep.Ended())-done, 0)
	style := theme.Good
	if r.State.Ended() {
		style = theme.Faint
	}
	return style.Text(strings.Repeat("■", done)).Add(theme.Faint, strings.Repeat("×", lost)+strings.Repeat("·", width-done-lost))
}

// news is a job's last line of output or its reason, or how far a sweep has come.
func (r row) news(now time.Time) canvas.Line {
	if r.outOfDate() {
		return theme.Faint.Text("it was " + string(r.State) + " when " + r.queue.Host + " last answered")
	}
	if r.sweep != nil {
		return r.sweepNews(now)
	}
	if r.State == job.Running && r.Reason == "" {
		return r.barNews(now).Then("  ", theme.Plain.Text(r.LastLine))
	}
	if r.ExpectedStart.Known {
		return theme.Plain.Text(r.Outlook(now)).Then("; ", r.reason())
	}
	return r.reason()
}

func (r row) barNews(now time.Time) canvas.Line {
	if !r.Progress.Known {
		return nil
	}
	return theme.Accent.Text(r.Progress.Value.Describe(now))
}

func (r row) reason() canvas.Line {
	switch {
	case r.Reason == "":
		return nil
	case r.State == job.Running, r.State == job.Held, job.InDoubt(r.State, r.Reason):
		return theme.Warning.Text(r.Reason)
	case r.State == job.Failed:
		return theme.Bad.Text(r.Reason)
	}
	return theme.Faint.Text(r.Reason)
}

func (r row) sweepNews(now time.Time) canvas.Line {
	sweep := r.sweep
	news := r.style().Text(fmt.Sprintf("%d/%d done", sweep.Counts[job.Succeeded], sweep.Total))
	if failed := sweep.Counts[job.Failed]; failed > 0 {
		news = news.Then(", ", theme.Bad.Text(fmt.Sprintf("%d failed", failed)))
	}
	if cancelled := sweep.Counts[job.Cancelled]; cancelled > 0 {
		news = news.Add(theme.Faint, fmt.Sprintf(", %d cancelled", cancelled))
	}
	if sweep.EstimatedEnd.Known {
		news = news.Then(", ", theme.Plain.Text("ends about "+text.Moment(sweep.EstimatedEnd.Value, now)))
	}
	running := sweep.Counts[job.Running]
	if running == 0 {
		return news.Then("; ", r.reason())
	}
	news = news.Add(theme.Faint, fmt.Sprintf(", %d running", running))
	if sweep.Limit > 0 {
		news = news.Add(theme.Faint, fmt.Sprintf(" of at most %d", sweep.Limit))
	}
	return news
}
