package api

import (
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

// A row is a Job in a Compact listing. A long listing is mostly of jobs that have yet to run, so those go without what they
// cannot have, and without the nested structs and times that gob is slow with. A zero number is an unknown one.
type row struct {
	// Whole is any other job, and then nothing else is set.
	Whole *Job `json:",omitzero"`

	ID, Priority, GPUCount, Sweep, Position int    `json:",omitzero"`
	Name, Reason, Asked, Cluster            string `json:",omitzero"`
	// SameReason stands for the Reason of the job before.
	SameReason bool         `json:",omitzero"`
	State      job.State    `json:",omitzero"`
	Command    []string     `json:",omitzero"`
	Shell      bool         `json:",omitzero"`
	Params     []job.Param  `json:",omitzero"`
	Memory     config.Bytes `json:",omitzero"`

	SubmittedNanos, WaitingNanos, ExpectedSeconds int64 `json:",omitzero"`
}

// CompactJSON is the media type of a RowListing. It is for another machine, since gob is not for untrusted input.
const CompactJSON = "application/json; jobs=rows"

// A RowListing has rows in place of its jobs, unless it is from a daemon that does not know CompactJSON.
type RowListing struct {
	Listing
	Rows []row `json:"rows"`
}

// InRows is undone by Expand.
func (l Listing) InRows() RowListing {
	rows := appendRows(make([]row, 0, len(l.Jobs)), l.Jobs)
	l.Jobs = nil
	return RowListing{l, rows}
}

// Expand gives the listing with its jobs.
func (l RowListing) Expand() Listing {
	if l.Rows != nil {
		l.Jobs = make([]Job, len(l.Rows))
		fillFromRows(l.Jobs, l.Rows)
	}
	return l.Listing
}

func (j *Job) fitsRow() bool {
	return j.Attempts == 0 && j.WaitingSince.Known && j.Metrics == nil && j.Detail == nil
}

func appendRows(rows []row, jobs []Job) []row {
	for i := range jobs {
		r := rowOf(&jobs[i])
		if i > 0 && r.Whole == nil && r.Reason == jobs[i-1].Reason {
			r.Reason = ""
			r.SameReason = true
		}
		rows = append(rows, r)
	}
	return rows
}

func rowOf(j *Job) row {
	if !j.fitsRow() {
		return row{Whole: j}
	}
	r := row{
		ID: j.ID, Priority: j.Priority, GPUCount: j.GPUCount, Sweep: j.Sweep, Position: j.Position.Value,
		Name: j.Name, Reason: j.Reason, Asked: j.Asked, Cluster: j.Cluster,
		State: j.State, Command: j.Command, Shell: j.Shell, Params: j.Params, Memory: j.Memory.Value,
		SubmittedNanos: j.SubmittedAt.UnixNano(), WaitingNanos: j.WaitingSince.Value.UnixNano(),
	}
	if j.ExpectedStart.Known {
		r.ExpectedSeconds = j.ExpectedStart.Value.Unix()
	}
	return r
}

func fillFromRows(jobs []Job, rows []row) {
	for i := range rows {
		jobs[i] = rows[i].job()
		if i > 0 && rows[i].SameReason {
			jobs[i].Reason = jobs[i-1].Reason
		}
	}
}

func (r *row) job() Job {
	if r.Whole != nil {
		return *r.Whole
	}
	j := Job{
		ID: r.ID, Priority: r.Priority, GPUCount: r.GPUCount, Sweep: r.Sweep,
		Name: r.Name, Reason: r.Reason, Asked: r.Asked, Cluster: r.Cluster,
		State: r.State, Command: r.Command, Shell: r.Shell, Params: r.Params,
		Position:     config.Maybe[int]{Value: r.Position, Known: r.Position != 0},
		Memory:       config.Maybe[config.Bytes]{Value: r.Memory, Known: r.Memory != 0},
		SubmittedAt:  time.Unix(0, r.SubmittedNanos),
		WaitingSince: config.Known(time.Unix(0, r.WaitingNanos)),
	}
	if r.ExpectedSeconds != 0 {
		j.ExpectedStart = config.Known(time.Unix(r.ExpectedSeconds, 0))
	}
	return j
}
