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
	"cotenant/internal/job/progress"
	"cotenant/internal/runner"
)

// longestLine bounds a line of a log that is shown beside its job.
const longestLine = 300

// A describer turns records into what clients see, as of one moment. It changes nothing.
type describer struct {
	paths     config.Paths
	queue     *queue.Queue
	waitlist  *waitlist
	estimates *estimates
	meter     meter
	running   map[int]*attempt
	now       time.Time
	// unplanned is why no plan can be made, and unwritten why the queue cannot be written to.
	unplanned, unwritten string
	capsByDefault        bool
}

func (d *daemon) describer() describer {
	return describer{
		paths: d.options.Paths, queue: d.queue, waitlist: d.waitlist, estimates: d.estimates, meter: d.gate, running: d.attempts.byJob,
		now: d.now(), unplanned: d.whyUnplanned(), unwritten: d.writer.problem, capsByDefault: d.settings.Queue.Cap,
	}
}

func (r describer) jobs(jobs []*job.Job, detail bool) []api.Job {
	described := make([]api.Job, len(jobs))
	for i, j := range jobs {
		described[i] = r.job(j, detail)
	}
	return described
}

func (r describer) job(j *job.Job, detail bool) api.Job {
	running := r.running[j.ID]
	if running != nil && j.State == job.Running {
		j = running.withUsage(j.Clone())
	}
	described := api.Job{
		ID: j.ID, Name: j.Spec.Name, State: j.State, Reason: r.reason(j), Command: j.Spec.Command, Shell: j.Spec.Shell,
		GPUs: []int{}, Priority: j.Spec.Priority, Attempts: len(j.Attempts), SubmittedAt: j.SubmittedAt, EndedAt: api.UnlessZero(j.EndedAt),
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
		described.Memory = api.UnlessZero(r.nextClaim(j))
	} else {
		addLastAttempt(&described, last)
	}
	described.Metrics = recordedMetrics(j)
	described.Params = j.Spec.Params
	if j.State.Waiting() {
		described.WaitingSince = config.Known(waitingSince(j, r.now))
	}
	if running != nil {
		described.UsedMemory = running.tracker.Usage.Now
	}
	if detail {
		described.Detail = r.detail(j)
		described.Params = append([]job.Param{}, j.Spec.Params...)
	}
	return described
}

// waitingSince leaves out the time that a job ran, and counts that of a back-off.
func waitingSince(j *job.Job, now time.Time) time.Time {
	last := j.Last()
	if last != nil && (last.EndedAt.After(j.ReadyAt) || j.ReadyAt.After(now)) {
		return last.EndedAt
	}
	return j.ReadyAt
}

func addLastAttempt(described *api.Job, last *job.Attempt) {
	described.GPUs = append(described.GPUs, last.GPUs...)
	described.Cluster = last.Cluster
	described.Memory = api.UnlessZero(last.Memory)
	described.ExitCode = last.ExitCode
	described.StartedAt = config.Known(last.StartedAt)
	if described.State == job.Succeeded || described.State == job.Failed {
		described.EndedAt = api.UnlessZero(last.EndedAt) // which is earlier than its recording, if no daemon ran
	}
}

func (r describer) reason(j *job.Job) string {
	if j.State == job.Queued {
		return r.waitlist.why(j, r.unplanned, r.now)
	}
	running := r.running[j.ID]
	if j.State != job.Running || running == nil {
		return j.Reason
	}
	switch {
	case running.ending != nil && r.unwritten != "":
		return "it has ended, and that will be recorded later: " + r.unwritten
	case running.standing != "" && j.Stop != "":
		return "being stopped, " + running.standing
	case running.standing != "":
		return running.standing
	case j.Stop == job.StopOverrun || j.Stop == job.StopTrial || j.Stop == job.StopToMakeWay || j.Stop == job.StopPreempted || j.Stop == job.StopIdle:
		return "being stopped, because " + j.Reason
	case j.Stop == job.StopToCancel:
		return "being cancelled"
	case j.Stop != "":
		return "being stopped, to be put back"
	}
	return j.Reason
}

// nextClaim is 0 for whole GPUs, and for a percentage, which depends on the GPU.
func (r describer) nextClaim(j *job.Job) config.Bytes {
	if j.RaisedClaim == 0 && !j.Spec.Memory.Auto {
		return j.Spec.Memory.Bytes
	}
	return r.meter.Need(r.estimates.request(j, false)).Memory.Bytes
}

func (r describer) detail(j *job.Job) *api.Detail {
	context, _ := r.queue.Context(j) // a damaged one shows when the job is launched
	detail := &api.Detail{
		Folder: string(context.Dir), Environment: context.Environment(), MemoryFrom: r.estimates.memoryFrom(j), After: append([]int{}, j.Spec.After...),
		AfterAny: j.Spec.AfterAny,
		Notes:    append([]string{}, j.Notes...),
		Flags:    j.Spec.Flags(), CodeAtAdd: unlessNil(j.Code), History: make([]api.Attempt, len(j.Attempts)),
	}
	detail.Cap = r.describeCap(j)
	last := j.Last()
	if last != nil && !j.State.Waiting() {
		detail.MemoryFrom = last.MemoryFrom
		detail.Util = last.Util
		detail.Port = api.UnlessZero(last.Port)
		detail.OnTrial = last.OnTrial && j.State == job.Running
		detail.CodeAtStart = unlessNil(last.Code)
		detail.CodeChanged = last.CodeChanged
	}
	for i, a := range j.Attempts {
		if a.Setback == job.TrialUndone {
			detail.TrialsUndone++
		}
		detail.History[i] = api.Attempt{
			Number: i + 1, GPUs: append([]int{}, a.GPUs...), UUIDs: append([]string{}, a.UUIDs...),
			Memory: api.UnlessZero(a.Memory), PeakMemory: a.Peak, Energy: a.Energy, StartedAt: a.StartedAt, EndedAt: api.UnlessZero(a.EndedAt),
			ExitCode: a.ExitCode, Outcome: a.Outcome, Log: job.Path(runner.IDOf(j, i+1).Log(r.paths)),
			Cluster: a.Cluster, SlurmID: a.SlurmID, Node: a.Node, Setback: a.Setback,
		}
	}
	return detail
}

// runningLogs has the logs of a listing's running jobs, by their place in it, to be read off the loop.
type runningLogs map[int]string

func (r describer) logs(jobs []*job.Job) runningLogs {
	logs := runningLogs{}
	for i, j := range jobs {
		if j.State == job.Running {
			logs[i] = runner.IDOf(j, len(j.Attempts)).Log(r.paths)
		}
	}
	return logs
}

// addEnds gives the jobs their last lines and their progress.
func (logs runningLogs) addEnds(jobs []api.Job, now time.Time) {
	for i, log := range logs {
		jobs[i].LastLine = text.Shorten(text.Clean(joblog.LastLine(log)), longestLine)
		jobs[i].Progress = progress.Read(log, jobs[i].StartedAt.Value, now)
	}
}

func (r describer) sweeps(sweeps []*queue.Sweep) []api.Sweep {
	described := make([]api.Sweep, len(sweeps))
	if len(sweeps) == 0 {
		return described
	}
	next := map[int]*job.Job{}
	for _, lane := range r.queue.Lanes() {
		head := lane.Jobs[0]
		if next[head.Sweep] == nil {
			next[head.Sweep] = head
		}
	}
	for i, sweep := range sweeps {
		described[i] = api.Sweep{
			ID: sweep.ID, Name: sweep.Name, Limit: sweep.Limit, FirstID: sweep.FirstID, Total: sweep.Total(),
			Counts: maps.Clone(sweep.Counts), EstimatedEnd: r.estimateEnd(sweep),
		}
		described[i].SubmittedAt = api.UnlessZero(sweep.SubmittedAt)
		if sweep.Unfinished() == 0 {
			described[i].EndedAt = api.UnlessZero(sweep.LastEnd)
		}
		maps.DeleteFunc(described[i].Counts, func(_ job.State, count int) bool { return count == 0 })
		if j := next[sweep.ID]; j != nil {
			described[i].Reason = r.reason(j)
		}
	}
	return described
}

// estimateEnd supposes that the rest take as long as those that have ended, and run as many at once as now.
// It stands where the forecast has no answer, as on a cluster.
func (r describer) estimateEnd(sweep *queue.Sweep) config.Maybe[time.Time] {
	ended := sweep.Counts[job.Succeeded] + sweep.Counts[job.Failed]
	atOnce := sweep.Counts[job.Running]
	if ended == 0 || atOnce == 0 {
		return config.Maybe[time.Time]{}
	}
	each := sweep.RanFor / time.Duration(ended)
	work := each * time.Duration(sweep.Counts[job.Queued])
	var longest time.Duration
	for id, running := range r.running {
		if r.queue.Live(id).Sweep == sweep.ID {
			left := max(each-r.now.Sub(running.tracker.Started), 0)
			work += left
			longest = max(longest, left)
		}
	}
	return config.Known(r.now.Add(max(work/time.Duration(atOnce), longest)))
}

func unlessNil[T any](value *T) config.Maybe[T] {
	if value == nil {
		return config.Maybe[T]{}
	}
	return config.Known(*value)
}
