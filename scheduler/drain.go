package scheduler

import (
	"slices"
	"time"

	"cotenant/config"
)

// A drain is a Drain, worked out against a node for one plan.
type drain struct {
	owner waiter
	since time.Time
	now   time.Time
	node  *node
	gpus  []int
	ready config.Maybe[time.Time] // readyAt, once it has been needed
}

// covers is false for a nil drain.
func (d *drain) covers(gpu int) bool { return d != nil && slices.Contains(d.gpus, gpu) }

// setDrain puts a drain in force on the node, or none.
func (n *node) setDrain(d *drain) {
	n.drain = d
	for i := range n.gpus {
		n.gpus[i].drained = d.covers(i)
	}
}

// bars reports whether a drain keeps a job off some of the node.
func (n *node) bars(w waiter) bool { return n.drain != nil && n.drain.bars(w) }

// bars is false for the jobs that go before the drain's own, and for those that would end before it could start.
func (d *drain) bars(w waiter) bool {
	switch {
	case w.Urgent || w.GPUs == 0:
		return false
	case w.Preemptible && d.owner.preempts():
		return false
	case w.rival == d.owner.rival && w.rank <= d.owner.rank:
		return false
	case w.TimeLimit == 0:
		return true
	}
	if !d.ready.Known {
		d.ready = config.Known(d.readyAt())
	}
	return d.now.Add(w.TimeLimit).After(d.ready.Value)
}

// readyAt is when the running jobs' time limits will have made room for the drain's job, or zero if they never will.
func (d *drain) readyAt() time.Time {
	var times []time.Time
	for _, i := range d.gpus {
		if at, ok := d.node.fitsAt(&d.node.gpus[i], d.owner); ok {
			times = append(times, at)
		}
	}
	if len(times) < d.owner.GPUs {
		return time.Time{}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[d.owner.GPUs-1]
}

// fitsAt ends a GPU's claims at their deadlines until a job fits it. The time is zero if it fits already.
func (n *node) fitsAt(g *gpu, w waiter) (at time.Time, ok bool) {
	left := slices.DeleteFunc(slices.Clone(g.claims), func(c Claim) bool { return c.Preemptible && w.preempts() })
	for {
		then := g.without(left, n.rules)
		if n.gpuObstacle(&then, w) == none {
			return at, true
		}
		next := firstToEnd(left)
		if next < 0 {
			return time.Time{}, false
		}
		at = left[next].Deadline
		left = slices.Delete(left, next, next+1)
	}
}

// firstToEnd is -1 if no claim has a deadline.
func firstToEnd(claims []Claim) int {
	first := -1
	for i, c := range claims {
		if !c.Deadline.IsZero() && (first < 0 || c.Deadline.Before(claims[first].Deadline)) {
			first = i
		}
	}
	return first
}

// couldHost reports whether the end of other jobs could give a job its cores and RAM.
func (n *node) couldHost(w waiter) bool {
	ram := n.RAM
	if available, ok := n.RAMAvailable.Get(); ok {
		for _, t := range n.Tenants {
			available += max(t.RAM, t.RAMUse)
		}
		ram = min(ram, available)
	}
	switch {
	case n.RAM > 0 && w.RAM > ram:
		return false
	case n.CPUs > 0 && w.CPUs > n.CPUs+epsilon:
		return false
	case w.rival != nil:
		return true
	case n.limits.MaxGPUs != 0 && w.GPUs > n.limits.MaxGPUs:
		return false
	}
	return n.limits.CPUs == 0 || w.CPUs <= n.limits.CPUs+epsilon
}

// shortfall is the share of a GPU that must come free before a job fits it. Under max_gpus, a GPU that the queue has yet to
// take is further off than any that it has.
func (n *node) shortfall(i int, w waiter) float64 {
	g := &n.gpus[i]
	var short float64
	switch {
	case len(g.claims) == 0, g.lent() && w.preempts():
	case g.whole:
		short = 1
	case w.shares():
		memory := float64(g.claimFor(&w.Need)-g.room) / float64(g.size+1)
		util := (g.load + w.Util - n.rules.MaxUtil) / 100
		short = max(0, memory, util)
	default:
		short = 1 - float64(g.room)/float64(g.size+1)
	}
	if !g.own && w.rival == nil && n.limits.MaxGPUs > 0 {
		short++
	}
	return short
}

// leastShortfall is a quick lower bound on the shortfall of a job's GPUs together.
func (n *node) leastShortfall(w waiter) float64 {
	if w.shares() {
		return 0
	}
	return float64(w.GPUs) - n.spare
}
