package ui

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
)

// A jobRow is a job, or a sweep with a made-up job that sums it up.
type jobRow struct {
	*api.Job
	sweep            *api.Sweep
	nested, unfolded bool
}

func sweepRow(sweep *api.Sweep, members []jobRow) jobRow {
	sum := &api.Job{ID: sweep.FirstID, Sweep: sweep.ID, Name: sweep.Name, Reason: sweep.Reason, State: sweep.State()}
	for _, member := range members {
		if member.State == job.Running {
			sum.GPUs, sum.Priority = append(sum.GPUs, member.GPUs...), member.Priority
		}
		if member.EndedAt.Value.After(sum.EndedAt.Value) {
			sum.EndedAt = member.EndedAt
		}
	}
	slices.Sort(sum.GPUs)
	sum.GPUs = slices.Compact(sum.GPUs)
	return jobRow{Job: sum, sweep: sweep}
}

func (r jobRow) same(other jobRow) bool {
	return r.Job != nil && r.ID == other.ID && (r.sweep == nil) == (other.sweep == nil)
}

func (r jobRow) id() string {
	if r.sweep != nil {
		return "s" + strconv.Itoa(r.Sweep)
	}
	return strconv.Itoa(r.ID)
}

func (r jobRow) matches(words []string) bool {
	if len(words) == 0 {
		return true
	}
	var space [16]string // on the stack, for a filter over thousands of jobs
	return matches(words, append(append(space[:0], r.Name, string(r.State), r.id()), r.Command...)...)
}

func turn(state job.State) int {
	switch state {
	case job.Running:
		return 0
	case job.Queued:
		return 1
	case job.Held:
		return 2
	}
	return 3
}

// compareJobs puts the largest of any amount first.
func compareJobs(column int, a, b *api.Job, now time.Time) int {
	switch column {
	case byTurn:
		switch {
		case a.State.Ended() && b.State.Ended():
			return b.EndedAt.Value.Compare(a.EndedAt.Value)
		case a.State == b.State && a.State.Waiting():
			return cmp.Compare(b.Priority, a.Priority)
		}
		return turn(a.State) - turn(b.State)
	case byState:
		return cmp.Or(turn(a.State)-turn(b.State), cmp.Compare(a.State, b.State))
	case byName:
		return cmp.Compare(a.Name, b.Name)
	case byGPU:
		return cmp.Or(min(len(b.GPUs), 1)-min(len(a.GPUs), 1), slices.Compare(a.GPUs, b.GPUs))
	case byMemory:
		return cmp.Compare(b.Memory.Or(b.UsedMemory.Value), a.Memory.Or(a.UsedMemory.Value))
	case byPriority:
		return cmp.Compare(b.Priority, a.Priority)
	case byTime:
		return cmp.Compare(elapsed(b, now).Value, elapsed(a, now).Value)
	case byEnergy:
		return cmp.Compare(b.Energy.Value, a.Energy.Value)
	}
	return 0
}

// elapsed is how long a job has waited, has run, or ran.
func elapsed(j *api.Job, now time.Time) config.Maybe[time.Duration] {
	switch {
	case j.State.Waiting() && !j.SubmittedAt.IsZero():
		return config.Known(now.Sub(j.SubmittedAt))
	case j.StartedAt.Known && j.State == job.Running:
		return config.Known(now.Sub(j.StartedAt.Value))
	case j.StartedAt.Known && j.EndedAt.Known:
		return config.Known(j.EndedAt.Value.Sub(j.StartedAt.Value))
	}
	return config.Maybe[time.Duration]{}
}

func (r jobRow) cells(now time.Time, width int) []line {
	style := choose(r.State.Ended(), faint, plain)
	name := choose(r.nested, faint.Text("└ "), nil).Add(style, r.Name)
	var where, took, energy, priority string
	if r.Cluster != "" || !r.State.Waiting() {
		where = cmp.Or(r.Cluster, text.Numbers(r.GPUs))
	}
	if d := elapsed(r.Job, now); d.Known {
		took = span(d.Value)
	}
	if r.Energy.Known {
		energy = text.Energy(r.Energy.Value)
	}
	if r.Priority != 0 {
		priority = fmt.Sprintf("%+d", r.Priority)
	}
	memory, news := r.memory(style), r.news()
	if r.sweep != nil {
		name, memory, news = accent.Text(choose(r.unfolded, "▾ ", "▸ ")).Add(style, r.Name), r.progress(), r.sweepNews(now)
	}
	// A narrow table has no column for the priority.
	if priority != "" && width < jobColumns[byPriority].Needs+3 && r.State.Waiting() {
		news = accent.Text(priority).Then(" ", news)
	}
	return []line{
		style.Text(r.id()), stateStyle(r.State).Text(string(r.State)), name, style.Text(where), memory,
		style.Text(priority), choose(r.State == job.Running, plain, faint).Text(took), style.Text(energy), news,
	}
}

func (r jobRow) memory(style canvas.Style) line {
	asked := choose(r.Memory.Known, size(r.Memory), r.Asked)
	use := choose(r.State == job.Running, r.UsedMemory, r.PeakMemory)
	switch {
	case r.GPUCount == 0:
		return faint.Text("no GPU")
	case r.State.Waiting() || !use.Known:
		return style.Text(choose(r.GPUCount > 1, strconv.Itoa(r.GPUCount)+"×", "") + asked)
	case !r.Memory.Known:
		return style.Text(size(use))
	case use.Value > r.Memory.Value:
		style = warning
	}
	return style.Text(outOf(use, asked))
}

func (r jobRow) news() line {
	switch {
	case r.State == job.Running && r.Reason == "":
		return plain.Text(r.LastLine)
	case r.State == job.Running, r.State == job.Held:
		return warning.Text(r.Reason)
	case r.State == job.Failed:
		return bad.Text(r.Reason)
	}
	return faint.Text(r.Reason)
}

func (r jobRow) progress() line {
	const width = 6
	done := min(max(r.sweep.Ended()*width/max(r.sweep.Total, 1), min(r.sweep.Ended(), 1), 0), width)
	return choose(r.State.Ended(), faint, good).Text(strings.Repeat("■", done)).Add(faint, strings.Repeat("·", width-done))
}

func (r jobRow) sweepNews(now time.Time) line {
	sweep := r.sweep
	news := choose(r.State.Ended(), faint, plain).Text(fmt.Sprintf("%d/%d done", r.sweep.Ended(), sweep.Total))
	if n := sweep.Counts[job.Failed]; n > 0 {
		news = news.Then(", ", bad.Text(fmt.Sprintf("%d failed", n)))
	}
	if sweep.EstimatedEnd.Known {
		news = news.Then(", ", plain.Text("ends about "+text.Moment(sweep.EstimatedEnd.Value, now)))
	}
	if n := sweep.Counts[job.Running]; n > 0 {
		return news.Then(", ", faint.Text(fmt.Sprintf("%d running", n)+choose(sweep.Limit > 0, fmt.Sprintf(" of at most %d", sweep.Limit), "")))
	}
	return news.Then(choose(r.Reason == "", "", "; "), r.news())
}
