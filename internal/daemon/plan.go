package daemon

import (
	"fmt"
	"math"
	"slices"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

const (
	// The planner sees the head of the first lanes, and then as many jobs again, one from each further lane.
	// Jobs without a GPU, and those for a cluster, are counted apart, so that they never wait behind the rest.
	plannedPerLane = 64
	plannedAtMost  = 1000
	// Jobs of a kind wait this long for the first to settle. After that they take whole GPUs too.
	longestProbe = 10 * time.Minute
	// A first of its kind is sampled faster at its start, so that even a short one teaches something.
	probeEvery, probeFor = 100 * time.Millisecond, 10 * time.Second
)

// A plan keeps why the queued jobs did not start.
type plan struct {
	reasons map[int]scheduler.Reason
	// lanes has the reason for the jobs that stand behind those that were planned.
	lanes map[*queue.Lane]scheduler.Reason
	// next is when the passing of time alone lets a job start.
	next time.Time
}

func (p *plan) wakeBy(t time.Time) {
	if p.next.IsZero() || t.Before(p.next) {
		p.next = t
	}
}

func (d *daemon) makePlan() {
	now := time.Now()
	d.plan = plan{reasons: map[int]scheduler.Reason{}, lanes: map[*queue.Lane]scheduler.Reason{}}
	ready := d.lineUp(now)
	sent, clusterWaits := d.planClusters(ready, now)
	ready = slices.DeleteFunc(ready, forCluster)
	requests := make([]admit.Request, len(ready))
	for i, j := range ready {
		requests[i] = d.request(j)
	}
	outcome := d.gate.Admit(requests)
	outcome.Waits = append(outcome.Waits, clusterWaits...)
	for _, wait := range outcome.Waits {
		d.plan.reasons[wait.Job] = wait.Reason
		if lane := d.queue.LaneOf(d.queue.Live(wait.Job)); d.plan.lanes[lane] == nil {
			d.plan.lanes[lane] = wait.Reason
		}
	}
	if outcome.RetryAfter > 0 {
		d.plan.wakeBy(now.Add(outcome.RetryAfter))
	}
	// A start can bring another job to the head of its lane, or start a sweep's stagger.
	if (d.launch(outcome.Grants) || sent) && d.queue.Count(job.Queued) > len(outcome.Waits) {
		d.plan.wakeBy(now)
	}
	for _, r := range d.runs {
		if r.probe && now.Sub(r.started) < probeFor {
			d.plan.wakeBy(now.Add(probeEvery))
		}
	}
	if d.wake.Stop(); !d.plan.next.IsZero() {
		d.wake.Reset(time.Until(d.plan.next))
	}
}

// lineUp gives the jobs that wait for nothing but room, in order of arrival.
func (d *daemon) lineUp(now time.Time) (ready []*job.Job) {
	for id := range d.urgent {
		if j := d.queue.Live(id); j != nil && j.State.Waiting() {
			ready = append(ready, j)
		}
	}
	if d.queue.Paused() || !d.settings.loaded {
		return ready
	}
	quotas, probes := map[int]quota{}, d.probes(now)
	type group struct{ usesGPU, forCluster bool }
	planned := map[group]int{}
	for _, lane := range d.queue.Lanes() {
		head := lane.Jobs[0]
		in := group{head.Spec.GPUs > 0, forCluster(head)}
		most := plannedPerLane
		if planned[in] >= 2*plannedAtMost {
			continue
		} else if planned[in] >= plannedAtMost {
			most = 1
		}
		if _, known := quotas[head.Sweep]; !known {
			quotas[head.Sweep] = d.sweepQuota(head.Sweep, now)
		}
		allowed, first := quotas[head.Sweep], d.isFirstOfKind(head)
		if first {
			allowed = allowed.atMost(probes.quota(head.Kind))
		}
		taken := d.readyIn(lane, min(allowed.jobs, most), now)
		if len(taken) == allowed.jobs {
			d.plan.lanes[lane] = allowed.reason
		}
		if first && len(taken) > 0 {
			probes.plan(taken[0])
		}
		quotas[head.Sweep] = quota{quotas[head.Sweep].jobs - len(taken), quotas[head.Sweep].reason}
		planned[in] += len(taken)
		ready = append(ready, taken...)
	}
	slices.SortFunc(ready, func(a, b *job.Job) int { return a.Turn - b.Turn })
	return ready
}

func (d *daemon) readyIn(lane *queue.Lane, most int, now time.Time) (ready []*job.Job) {
	for _, j := range lane.Jobs {
		if len(ready) == most {
			break
		}
		if from := queue.ReadyFrom(j, now); from.After(now) {
			d.plan.wakeBy(from)
		} else if !d.urgent[j.ID] && d.queue.Blocker(j) == nil {
			ready = append(ready, j)
		}
	}
	return ready
}

// A quota is how many jobs may start now, and why no more may.
type quota struct {
	jobs   int
	reason scheduler.Reason
}

var unlimited = quota{jobs: math.MaxInt}

func quotaf(jobs int, format string, args ...any) quota {
	return quota{jobs, admit.Sentence(fmt.Sprintf(format, args...))}
}

func (q quota) atMost(other quota) quota {
	if other.jobs < q.jobs {
		return other
	}
	return q
}

func (d *daemon) sweepQuota(id int, now time.Time) quota {
	allowed, sweep := unlimited, d.queue.Sweep(id)
	if sweep == nil {
		return allowed
	}
	if sweep.Limit > 0 {
		allowed = quotaf(max(sweep.Limit-sweep.Counts[job.Running], 0), "its sweep runs at most %d at once", sweep.Limit)
	}
	if sweep.Stagger > 0 {
		staggered := quotaf(1, "its sweep starts a job every %s", text.Duration(sweep.Stagger))
		if next := sweep.LastStart.Add(sweep.Stagger); next.After(now) && !sweep.LastStart.After(now) {
			staggered.jobs = 0
			d.plan.wakeBy(next)
		}
		allowed = allowed.atMost(staggered)
	}
	return allowed
}

// probes maps each kind that is being measured to its first job, or to 0 once that has taken too long.
type probes map[string]int

func (d *daemon) probes(now time.Time) probes {
	all := probes{}
	for id, r := range d.runs {
		kind := d.queue.Live(id).Kind.Memory
		if first, known := all[kind]; r.probe && now.Sub(r.started) > longestProbe {
			all[kind] = 0
		} else if r.probe && (!known || id < first) {
			all[kind] = id
		}
	}
	return all
}

func (p probes) quota(kind job.Kind) quota {
	const reason = "waits to see how much memory %s needs, the first of its kind"
	switch first, known := p[kind.Memory]; {
	case !known:
		return quotaf(1, reason, "another job")
	case first > 0:
		return quotaf(0, reason, fmt.Sprintf("job %d", first))
	}
	return unlimited
}

func (p probes) plan(j *job.Job) {
	if _, known := p[j.Kind.Memory]; !known {
		p[j.Kind.Memory] = j.ID
	}
}

func (d *daemon) isFirstOfKind(j *job.Job) bool {
	if !j.Spec.Memory.Auto || j.RaisedClaim > 0 || j.Spec.Cluster != "" || d.lessons.unmeasured[j.Kind.Memory] {
		return false
	}
	_, known := d.lessons.recall(j.Kind)
	return !known
}

func (d *daemon) request(j *job.Job) admit.Request {
	request := admit.Request{ID: j.ID, Spec: j.Spec, Since: j.ReadyAt, Urgent: d.urgent[j.ID], Estimate: j.RaisedClaim}
	if j.Spec.NotBefore.After(request.Since) && !request.Urgent {
		request.Since = j.Spec.NotBefore
	}
	if j.Spec.GPUs > 0 && (j.Spec.Memory.Auto || !j.Spec.Util.Known) {
		if lesson, known := d.lessons.recall(j.Kind); known {
			request = request.Taught(lesson)
		}
	}
	return request
}

// recallDemand tells a new daemon's planner what has lately been asked of the machine.
func (d *daemon) recallDemand() {
	const recent = 100
	jobs, _, _ := d.queue.List(api.Query{Ended: recent}) // a placement can do without
	for _, j := range jobs {
		if len(j.Attempts) > 0 && j.Spec.Cluster == "" {
			d.gate.Remember(admit.Request{Spec: j.Spec, Estimate: j.Last().Memory})
		}
	}
}

// whyQueued says why a queued job has not started.
func (d *daemon) whyQueued(j *job.Job, now time.Time) string {
	if reason := d.plan.reasons[j.ID]; reason != nil {
		return reason.String()
	}
	if blocker := d.queue.Blocker(j); blocker != nil {
		return fmt.Sprintf("waits for job %d (%s), which is %s", blocker.ID, blocker.Spec.Name, blocker.State)
	}
	switch from := queue.ReadyFrom(j, now); {
	case from.After(now) && from.Equal(j.Spec.NotBefore):
		return "not before " + text.Moment(from, now)
	case from.After(now):
		return fmt.Sprintf("backs off for %s: %s", text.Duration(from.Sub(now)), j.Reason)
	case d.queue.Paused():
		return "the queue is paused: `cotenant resume` goes on"
	case !d.settings.loaded:
		return d.settings.err.Error()
	case !d.observed:
		return "waits for the first reading of the GPUs"
	}
	if lane := d.queue.LaneOf(j); d.plan.lanes[lane] != nil {
		// It is spelled once, for the thousands of jobs that may share it.
		if _, spelled := d.plan.lanes[lane].(admit.Sentence); !spelled {
			d.plan.lanes[lane] = admit.Sentence(d.plan.lanes[lane].String())
		}
		return d.plan.lanes[lane].String()
	}
	return "waits for its turn"
}
