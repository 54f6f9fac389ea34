package daemon

import (
	"fmt"
	"math"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/internal/daemon/queue"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

const (
	// The planner sees the head of the first lanes, and then as many jobs again, one from each further lane.
	plannedPerLane = 64
	plannedAtMost  = 1000
)

// A lineUp is the choice of queued jobs that the planner sees: those that wait for nothing but room.
type lineUp struct {
	ready []*job.Job // in order of arrival
	// limited says why no more of a lane's jobs may start.
	limited map[*queue.Lane]scheduler.Reason
	// behind maps a lane that was left out to an earlier one that asks for the same.
	behind map[*queue.Lane]*queue.Lane
	// until is when the passing of time alone changes the choice, or zero.
	until time.Time
}

// A chooser makes one lineUp.
type chooser struct {
	lineUp
	queue     *queue.Queue
	estimates *estimates
	urgent    map[int]bool
	now       time.Time

	sweeps  map[int]quota
	counted map[jobGroup]int
	alike   map[likeness][]plannedLane
}

// Jobs without a GPU, those for a cluster and preemptible ones are counted apart, so that no group hides another.
type jobGroup struct{ usesGPU, forCluster, preemptible bool }

// A laneNeed is the same for lanes that the planner cannot tell apart.
type laneNeed struct {
	asks  queue.Asks
	claim config.Bytes
	util  config.Maybe[float64]
}

func chooseLineUp(q *queue.Queue, estimates *estimates, urgent map[int]bool, now time.Time) lineUp {
	c := chooser{
		lineUp: lineUp{limited: map[*queue.Lane]scheduler.Reason{}, behind: map[*queue.Lane]*queue.Lane{}},
		queue:  q, estimates: estimates, urgent: urgent, now: now,
		sweeps: map[int]quota{}, counted: map[jobGroup]int{}, alike: map[likeness][]plannedLane{},
	}
	for id := range urgent {
		j := q.Live(id)
		if j != nil && j.State.Waiting() {
			c.ready = append(c.ready, j)
		}
	}
	if !q.Paused() {
		for _, lane := range q.Lanes() {
			c.visit(lane)
		}
	}
	slices.SortFunc(c.ready, func(a, b *job.Job) int { return a.Turn - b.Turn })
	return c.lineUp
}

func (c *chooser) visit(lane *queue.Lane) {
	head := lane.Jobs[0]
	group := jobGroup{usesGPU: head.Spec.GPUs > 0, forCluster: forCluster(head), preemptible: head.Spec.Preemptible}
	most := plannedPerLane
	switch counted := c.counted[group]; {
	case counted >= 2*plannedAtMost:
		return
	case counted >= plannedAtMost:
		most = 1
	}
	need := c.needOf(lane)
	if c.leaveOut(lane, need) {
		c.counted[group]++
		return
	}
	taken := c.take(lane, most)
	if taken > 0 {
		c.notePlanned(lane, need, taken)
		c.counted[group] += taken
	}
}

func (c *chooser) needOf(lane *queue.Lane) laneNeed {
	need := laneNeed{asks: lane.Asks()}
	head := lane.Jobs[0]
	if !queue.Learns(&head.Spec) {
		return need
	}
	estimate, _ := c.estimates.of(head.Kind)
	need.util = estimate.Util
	if head.Spec.Memory.Auto {
		need.claim = estimate.Claim
	}
	return need
}

// take adds as many of a lane's jobs as its sweep allows, and returns their number.
func (c *chooser) take(lane *queue.Lane, most int) int {
	head := lane.Jobs[0]
	ofSweep, known := c.sweeps[head.Sweep]
	if !known {
		ofSweep = c.sweepQuota(head.Sweep)
	}
	taken := c.readyIn(lane, min(ofSweep.jobs, most))
	if len(taken) == ofSweep.jobs {
		c.limited[lane] = ofSweep.reason
	}
	ofSweep.jobs -= len(taken)
	c.sweeps[head.Sweep] = ofSweep
	c.ready = append(c.ready, taken...)
	return len(taken)
}

func (c *chooser) readyIn(lane *queue.Lane, most int) (ready []*job.Job) {
	for _, j := range lane.Jobs {
		if len(ready) == most {
			break
		}
		from := queue.ReadyFrom(j, c.now)
		if from.After(c.now) {
			c.until = earliest(c.until, from)
		} else if !c.urgent[j.ID] && c.queue.Blocker(j) == nil && !c.queue.Stalled(j) {
			ready = append(ready, j)
		}
	}
	return ready
}

func (c *chooser) sweepQuota(id int) quota {
	sweep := c.queue.Sweep(id)
	if sweep == nil {
		return unlimited
	}
	allowed := unlimited
	if sweep.Limit > 0 {
		allowed = quotaf(max(sweep.Limit-sweep.Counts[job.Running], 0), "its sweep runs at most %d at once", sweep.Limit)
	}
	if sweep.Stagger <= 0 {
		return allowed
	}
	staggered := quotaf(1, "its sweep starts a job every %s", text.Duration(sweep.Stagger))
	next := sweep.LastStart.Add(sweep.Stagger)
	if next.After(c.now) && !sweep.LastStart.After(c.now) {
		staggered.jobs = 0
		c.until = earliest(c.until, next)
	}
	return allowed.atMost(staggered)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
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
