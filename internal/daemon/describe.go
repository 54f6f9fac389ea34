package daemon

import (
	"maps"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/joblog"
)

// longestLine bounds a line of a log that is shown beside its job.
const longestLine = 300

func (d *daemon) describe(j *job.Job, detail bool, now time.Time) api.Job {
	r := d.runs[j.ID]
	if r != nil && j.State == job.Running {
		j = r.withUsage(j.Clone())
	}
	described := api.Job{
		ID: j.ID, Name: j.Spec.Name, State: j.State, Reason: d.reason(j, now), Command: j.Spec.Command, Shell: j.Spec.Shell,
		GPUs: []int{}, Priority: j.Spec.Priority, Attempts: len(j.Attempts), SubmittedAt: j.SubmittedAt, EndedAt: unlessZero(j.EndedAt),
		GPUCount: j.Spec.GPUs, Asked: j.Spec.Memory.String(), Sweep: j.Sweep, Cluster: j.Spec.Cluster,
	}
	for _, attempt := range j.Attempts {
		if attempt.Energy.Known {
			described.Energy = config.Known(described.Energy.Value + attempt.Energy.Value)
		}
	}
	last := j.Last()
	if last != nil {
		described.PeakMemory = last.Peak
	}
	if last == nil || j.State.Waiting() {
		described.Memory = unlessZero(d.nextClaim(j))
	} else {
		described.GPUs, described.Cluster = append(described.GPUs, last.GPUs...), last.Cluster
		described.Memory, described.ExitCode, described.StartedAt = unlessZero(last.Memory), last.ExitCode, config.Known(last.StartedAt)
		if j.State == job.Succeeded || j.State == job.Failed {
			described.EndedAt = unlessZero(last.EndedAt) // which is earlier than its recording, if no daemon ran
		}
	}
	if r != nil {
		described.UsedMemory = r.usage.Now
	}
	if detail {
		described.Detail = d.detail(j)
	}
	return described
}

func (d *daemon) reason(j *job.Job, now time.Time) string {
	switch r := d.runs[j.ID]; {
	case j.State == job.Queued:
		return d.whyQueued(j, now)
	case j.State != job.Running:
	case r != nil && r.ending != nil && d.problem != "":
		return "it has ended, and that will be recorded later: " + d.problem
	case r != nil && r.standing != "" && j.Stop != "":
		return "being stopped, " + r.standing
	case r != nil && r.standing != "":
		return r.standing
	case j.Stop == job.StopOverrun:
		return "being stopped, because " + j.Reason
	case j.Stop == job.StopToCancel:
		return "being cancelled"
	case j.Stop != "":
		return "being stopped, to be put back"
	}
	return j.Reason
}

// nextClaim is 0 for whole GPUs, and for a percentage, which depends on the GPU.
func (d *daemon) nextClaim(j *job.Job) config.Bytes {
	if j.RaisedClaim == 0 && !j.Spec.Memory.Auto {
		return j.Spec.Memory.Bytes
	}
	return d.gate.Need(d.request(j)).Memory.Bytes
}

func (d *daemon) detail(j *job.Job) *api.Detail {
	context, _ := d.queue.Context(j) // a damaged one shows when the job is launched
	detail := &api.Detail{
		Folder: string(context.Dir), Environment: context.Environment(), MemoryFrom: d.memoryFrom(j), After: append([]int{}, j.Spec.After...),
		Params: append([]job.Param{}, j.Spec.Params...), Notes: append([]string{}, j.Notes...),
		Flags: j.Spec.Flags(), CodeAtAdd: unlessNil(j.Code), History: make([]api.Attempt, len(j.Attempts)),
	}
	if last := j.Last(); last != nil && !j.State.Waiting() {
		detail.MemoryFrom, detail.Util, detail.CodeAtStart, detail.CodeChanged = last.MemoryFrom, last.Util, unlessNil(last.Code), last.CodeChanged
	}
	for i, a := range j.Attempts {
		detail.History[i] = api.Attempt{
			Number: i + 1, GPUs: append([]int{}, a.GPUs...), UUIDs: append([]string{}, a.UUIDs...),
			Memory: unlessZero(a.Memory), PeakMemory: a.Peak, Energy: a.Energy, StartedAt: a.StartedAt, EndedAt: unlessZero(a.EndedAt),
			ExitCode: a.ExitCode, Outcome: a.Outcome, Log: job.Path(runOf(j, i+1).Log(d.Paths)),
			Cluster: a.Cluster, SlurmID: a.SlurmID, Node: a.Node,
		}
	}
	return detail
}

// A page is described jobs whose last lines are still to be read, which is done off the loop.
type page struct {
	jobs []api.Job
	logs map[int]string // by index into jobs
}

func (d *daemon) describeAll(jobs []*job.Job, detail bool) page {
	p, now := page{jobs: make([]api.Job, len(jobs)), logs: map[int]string{}}, time.Now()
	for i, j := range jobs {
		p.jobs[i] = d.describe(j, detail, now)
		if j.State == job.Running {
			p.logs[i] = runOf(j, len(j.Attempts)).Log(d.Paths)
		}
	}
	return p
}

func (p page) read() []api.Job {
	for i, log := range p.logs {
		p.jobs[i].LastLine = text.Shorten(text.Clean(joblog.LastLine(log)), longestLine)
	}
	return p.jobs
}

func (d *daemon) describeSweeps(sweeps []*queue.Sweep) []api.Sweep {
	now := time.Now()
	next := map[int]*job.Job{}
	if len(sweeps) > 0 {
		for _, lane := range d.queue.Lanes() {
			if head := lane.Jobs[0]; next[head.Sweep] == nil {
				next[head.Sweep] = head
			}
		}
	}
	described := make([]api.Sweep, len(sweeps))
	for i, sweep := range sweeps {
		described[i] = api.Sweep{
			ID: sweep.ID, Name: sweep.Name, Limit: sweep.Limit, FirstID: sweep.FirstID, Total: sweep.Total(),
			Counts: maps.Clone(sweep.Counts), EstimatedEnd: d.estimateEnd(sweep, now),
		}
		maps.DeleteFunc(described[i].Counts, func(_ job.State, count int) bool { return count == 0 })
		if j := next[sweep.ID]; j != nil {
			described[i].Reason = d.whyQueued(j, now)
		}
	}
	return described
}

// estimateEnd supposes that the rest take as long as those that have ended, and run as many at once as now.
func (d *daemon) estimateEnd(sweep *queue.Sweep, now time.Time) config.Maybe[time.Time] {
	ended, running := sweep.Counts[job.Succeeded]+sweep.Counts[job.Failed], sweep.Counts[job.Running]
	if ended == 0 || running == 0 {
		return config.Maybe[time.Time]{}
	}
	each := sweep.RanFor / time.Duration(ended)
	work, longest := each*time.Duration(sweep.Counts[job.Queued]), time.Duration(0)
	for id, r := range d.runs {
		if d.queue.Live(id).Sweep == sweep.ID {
			left := max(each-now.Sub(r.started), 0)
			work, longest = work+left, max(longest, left)
		}
	}
	return config.Known(now.Add(max(work/time.Duration(running), longest)))
}

func unlessZero[T comparable](value T) config.Maybe[T] {
	var zero T
	return config.Maybe[T]{Value: value, Known: value != zero}
}

func unlessNil[T any](value *T) config.Maybe[T] {
	if value == nil {
		return config.Maybe[T]{}
	}
	return config.Known(*value)
}
