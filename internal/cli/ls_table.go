package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/internal/job/sweep"
)

const (
	longestListedName = 28
	// A terminal's columns are dropped to leave this much for why a job waits.
	roomForNote = 20
)

// A jobTable is what `ls` prints. The parameters and metrics stand between the fixed columns and the note.
type jobTable struct {
	columns sweep.Columns
	width   int
	now     time.Time
	rows    [][]string
}

func newJobTable(columns sweep.Columns, width int, now time.Time) *jobTable {
	t := &jobTable{columns: columns, width: width, now: now}
	t.rows = [][]string{slices.Concat([]string{"ID", "STATE", "NAME", "GPU", "MEMORY", "TIME"}, t.columns.Titles(), []string{""})}
	return t
}

// addInTurn puts each sweep where its first job belongs.
func (t *jobTable) addInTurn(jobs []api.Job, sweeps []api.Sweep) {
	t.rows = slices.Grow(t.rows, len(jobs)+len(sweeps))
	addSweepsUpTo := func(id int) {
		for ; len(sweeps) > 0 && sweeps[0].FirstID <= id; sweeps = sweeps[1:] {
			t.addSweep(sweeps[0])
		}
	}
	for i := range jobs {
		addSweepsUpTo(jobs[i].ID)
		t.addJob(&jobs[i])
	}
	addSweepsUpTo(math.MaxInt)
}

func (t *jobTable) shorten(name string) string {
	if t.width > 0 {
		return text.Shorten(name, min(t.width/3, longestListedName))
	}
	return text.Shorten(name, longestListedName)
}

func (t *jobTable) addJob(j *api.Job) {
	row := make([]string, 0, len(t.rows[0]))
	row = append(row, link.RefOf(j.Host, j.ID), string(j.State), t.shorten(j.Name), placeOf(*j), memoryOf(*j), text.Duration(timeOf(*j, t.now)))
	row = append(row, t.columns.Cells(j)...)
	t.rows = append(t.rows, append(row, noteOf(j, t.now)))
}

func (t *jobTable) addSweep(s api.Sweep) {
	took := "-"
	if s.SubmittedAt.Known {
		took = text.Duration(s.EndedAt.Or(t.now).Sub(s.SubmittedAt.Value))
	}
	row := []string{link.SweepRef(s.Host, s.ID), string(s.State()), t.shorten(s.Name), "-", "-", took}
	row = append(row, make([]string, len(t.columns.Titles()))...)
	t.rows = append(t.rows, append(row, sweepNote(s, t.now)))
}

// addUnknown stands in for the jobs of a host that could not be asked.
func (t *jobTable) addUnknown(host string, why error) {
	row := append([]string{link.Ref(host, "?"), "unknown", "-", "-", "-", "-"}, make([]string, len(t.columns.Titles()))...)
	t.rows = append(t.rows, append(row, why.Error()))
}

// fit drops what a narrow terminal has no room for. Parameters and metrics go last, and never the one that is sorted by.
func (t *jobTable) fit(sortedBy string) {
	lesser := []string{"MEMORY", "GPU", "TIME"}
	if len(t.columns.Params) > 0 {
		lesser = []string{"MEMORY", "GPU", "NAME", "TIME"}
	}
	first := min(len(t.columns.Metrics), 1)
	own := slices.Concat(t.columns.Metrics[:first], t.columns.Params, t.columns.Metrics[first:])
	slices.Reverse(own)
	isSortedBy := func(title string) bool { return strings.EqualFold(title, sortedBy) }
	text.DropColumns(t.rows, t.width, roomForNote, slices.DeleteFunc(lesser, isSortedBy)...)
	text.DropColumns(t.rows, t.width-len("  ..."), 0, slices.DeleteFunc(own, isSortedBy)...)
}

func noteOf(j *api.Job, now time.Time) string {
	switch {
	case j.State == job.Succeeded && !job.InDoubt(j.State, j.Reason):
		return ""
	case j.ExpectedStart.Known:
		return j.Outlook(now) + "; " + j.Reason
	case j.Reason == "" && j.Progress.Known:
		return j.Progress.Value.Describe(now) + "; " + j.LastLine
	}
	return cmp.Or(j.Reason, j.LastLine)
}

func placeOf(j api.Job) string {
	switch {
	case j.Cluster != "":
		return j.Cluster
	case j.GPUCount == 0:
		return "none"
	}
	return cmp.Or(text.Numbers(j.GPUs), "-")
}

// memoryOf gives what a job uses, or used at its peak, and what it claims.
func memoryOf(j api.Job) string {
	claim := j.Asked
	switch {
	case j.GPUCount == 0:
		return "-"
	case j.Memory.Known:
		claim = j.Memory.Value.String()
	case j.StartedAt.Known && (j.Cluster == "" || !strings.HasSuffix(claim, "%")):
		claim = config.Memory{}.String()
	}
	if j.GPUCount > 1 {
		claim += fmt.Sprintf(" x%d", j.GPUCount)
	}
	use := j.UsedMemory
	if j.State.Ended() {
		use = j.PeakMemory
	}
	if use.Known {
		return use.Value.String() + " / " + claim
	}
	return claim
}

// timeOf is how long a job has run, or else how long it has waited.
func timeOf(j api.Job, now time.Time) time.Duration {
	return j.EndedAt.Or(now).Sub(j.WaitingSince.Or(j.StartedAt.Or(j.SubmittedAt)))
}

func sweepNote(s api.Sweep, now time.Time) string {
	note := fmt.Sprintf("%d/%d done", s.Counts[job.Succeeded], s.Total)
	for _, state := range []job.State{job.Running, job.Held, job.Failed, job.Cancelled, job.Skipped} {
		if count := s.Counts[state]; count > 0 {
			note += fmt.Sprintf(", %d %s", count, state)
		}
	}
	if end, known := s.EstimatedEnd.Get(); known {
		note += fmt.Sprintf("; ends in about %s (%s)", text.Duration(end.Sub(now)), text.Moment(end, now))
	}
	if s.Reason != "" && (!s.EstimatedEnd.Known || s.Counts[job.Running] == 0) {
		note += "; " + s.Reason
	}
	return note
}
