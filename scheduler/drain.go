package scheduler

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"cotenant/config"
)

// A hold is a drain, worked out against a node.
type hold struct {
	owner ask
	since time.Time
	node  *node
	gpus  []int
	until config.Maybe[time.Time] // see ready
}

func (p *Planner) starves(since time.Time) bool {
	return p.state.Queue.StarveAfter > 0 && p.now.Sub(since) >= p.state.Queue.StarveAfter
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// bars reports whether a drain keeps a job off some of a node. It never holds back the jobs that go before its own.
func (p *Planner) bars(n *node, a ask) bool {
	h := n.hold
	switch {
	case h == nil || a.Urgent || a.GPUs == 0:
		return false
	case a.rival == h.owner.rival && a.rank <= h.owner.rank:
		return false
	}
	if a.TimeLimit > 0 && !h.until.Known {
		h.until = config.Known(h.ready())
	}
	return a.TimeLimit == 0 || p.now.Add(a.TimeLimit).After(h.until.Value)
}

// holdOf gives the drain in force for a job, or nil.
func (p *Planner) holdOf(job *Job) *hold {
	for _, h := range p.holds {
		if h.owner.Job == job {
			return h
		}
	}
	return nil
}

// guard puts the oldest drain of all queues in force, and those of the clusters.
func (p *Planner) guard() {
	for _, h := range p.holds {
		h.node.setHold(nil)
	}
	p.holds = p.holds[:0]
	oldest, id := p.starved, p.state.ID
	for i := range p.state.Rivals {
		r := &p.state.Rivals[i]
		h := p.rivalHold(r)
		if h != nil && (oldest == nil || cmp.Or(h.since.Compare(oldest.since), cmp.Compare(r.ID, id)) < 0 || oldest == p.starved && !p.honoured(oldest)) {
			oldest, id = h, r.ID
		}
	}
	if oldest != nil {
		p.enforce(oldest)
	}
	p.guardClusters()
}

func (p *Planner) enforce(h *hold) {
	h.node.setHold(h)
	p.holds = append(p.holds, h)
}

func (n *node) setHold(h *hold) {
	n.hold = h
	for i := range n.gpus {
		n.gpus[i].drained = h != nil && slices.Contains(h.gpus, i)
	}
}

// firstStarved gives the drain for this queue's first starving job from a rank on, or nil.
func (p *Planner) firstStarved(from int, served time.Time) *hold {
	for rank := from; rank < len(p.queue) && p.state.Queue.StarveAfter > 0; rank++ {
		e := &p.queue[rank]
		if e.started || e.lane() != localGPUs {
			continue
		}
		// Against other queues a job's wait counts from its queue's last turn, or a long sweep would always own the oldest drain.
		since := later(e.Since, served)
		if (p.starves(since) || len(p.state.Rivals) == 0 && p.starves(e.Since)) && p.drainable(rank) {
			return p.chooseHold(p.ask(rank), since)
		}
		if p.strict() {
			break
		}
	}
	return nil
}

// drainable reports whether a job would start if every claim ended: not so if outsiders or the queue's limits stop it.
func (p *Planner) drainable(rank int) bool {
	c, a := p.classOf(rank), p.ask(rank)
	if !c.drainable.Known {
		c.drainable = config.Known(false)
		for i := 0; i < len(p.nodes) && !c.drainable.Value; i++ {
			_, c.drainable.Value = p.clearable(&p.nodes[i], a)
		}
	}
	return c.drainable.Value
}

// clearable lists, in p.chosen, the GPUs that a job would fit if their claims ended, the nearest to that first.
func (p *Planner) clearable(n *node, a ask) (gpus []int, enough bool) {
	if !n.serves(&a.Need) || !n.couldHost(a) {
		return nil, false
	}
	for i := len(n.vacant); i < len(n.gpus); i++ {
		n.vacant = append(n.vacant, n.gpus[i].without(nil, n.rules))
	}
	host := node{rules: n.rules, ram: unlimited} // couldHost has seen to RAM
	p.chosen, p.costs = p.chosen[:0], slices.Grow(p.costs[:0], len(n.gpus))[:len(n.gpus)]
	for i := range n.gpus {
		if host.gpuObstacle(&n.vacant[i], a) == none {
			p.chosen, p.costs[i] = append(p.chosen, i), n.shortfall(i, a)
		}
	}
	slices.SortStableFunc(p.chosen, func(i, j int) int { return cmp.Compare(p.costs[i], p.costs[j]) })
	// max_gpus is met by holding back the queue's other jobs, but no drain makes up for keep_free.
	b := n.budget(a, false)
	if b.fresh = len(n.gpus); b.idle < 0 && !a.shares() {
		return nil, false
	}
	gpus = n.afford(p.chosen, len(p.chosen), b)
	return gpus, len(gpus) >= a.GPUs
}

// couldHost reports whether the end of other jobs could give a job its cores and RAM.
func (n *node) couldHost(a ask) bool {
	ram := n.RAM
	if available, ok := n.RAMAvailable.Get(); ok {
		for _, t := range n.Tenants {
			available += max(t.RAM, t.RAMUse)
		}
		ram = min(ram, available)
	}
	if n.RAM > 0 && a.RAM > ram || n.CPUs > 0 && a.CPUs > n.CPUs+epsilon {
		return false
	}
	return a.rival != nil || (n.limits.MaxGPUs == 0 || a.GPUs <= n.limits.MaxGPUs) && (n.limits.CPUs == 0 || a.CPUs <= n.limits.CPUs+epsilon)
}

// shortfall is the share of a GPU that must come free before a job fits it. Under max_gpus, a GPU that the queue has yet to
// take is further off than any that it has.
func (n *node) shortfall(i int, a ask) float64 {
	g := &n.gpus[i]
	var short float64
	switch {
	case len(g.claims) == 0:
	case g.whole:
		short = 1
	case a.shares():
		short = max(0, float64(g.claimFor(&a.Need)-g.room)/float64(g.size+1), (g.load+a.Util-n.rules.MaxUtil)/100)
	default:
		short = 1 - float64(g.room)/float64(g.size+1)
	}
	if !g.own && a.rival == nil && n.limits.MaxGPUs > 0 {
		short++
	}
	return short
}

// leastShortfall is a quick lower bound on the shortfall of a job's GPUs together.
func (n *node) leastShortfall(a ask) float64 {
	if a.shares() {
		return 0
	}
	return float64(a.GPUs) - n.spare
}

// chooseHold drains the GPUs that are nearest to fitting a job, or those that it drained before. Run times are unknown,
// and the choice may hold a job that runs for weeks, so the drain takes one more GPU each time that the wait doubles.
func (p *Planner) chooseHold(a ask, since time.Time) *hold {
	var before []string
	if d, ok := p.state.Drain.Get(); ok && d.Job == a.ID {
		before = d.GPUs
	}
	width := a.GPUs + max(0, bits.Len64(uint64(max(0, p.now.Sub(since))/p.state.Queue.StarveAfter))-1)
	var best *hold
	var least float64
	for i := range p.nodes {
		n := &p.nodes[i]
		if n.hold != nil && n.Cluster != "" || best != nil && before == nil && n.leastShortfall(a) >= least {
			continue
		}
		// At max_running the room could not be used. The drain begins when a job ends, and keeps that place too.
		gpus, enough := p.clearable(n, a)
		if !enough || n.limitObstacle(&a.Need, nil) == atMaxRunning {
			continue
		}
		if before != nil {
			position := func(i int) uint { return uint(slices.Index(before, n.gpus[i].UUID)) } // the others sort last
			slices.SortStableFunc(gpus, func(i, j int) int { return cmp.Compare(position(i), position(j)) })
		}
		var short float64
		for _, i := range gpus[:a.GPUs] {
			if !slices.Contains(before, n.gpus[i].UUID) {
				short += n.shortfall(i, a) + epsilon
			}
		}
		if best == nil || short < least {
			best, least = &hold{owner: a, since: since, node: n, gpus: slices.Clone(gpus[:min(width, len(gpus))])}, short
		}
	}
	return best
}

// rivalHold is nil unless the rival drains for one of its candidates, and the drain can help it.
func (p *Planner) rivalHold(r *Rival) *hold {
	d, ok := r.Drain.Get()
	at := slices.IndexFunc(r.Candidates, func(j Job) bool { return j.ID == d.Job && j.competes() })
	if !ok || at < 0 {
		return nil
	}
	a := ask{Job: &r.Candidates[at], rival: r, rank: at}
	for i := range p.nodes {
		n := &p.nodes[i]
		gpus, _ := p.clearable(n, a)
		gpus = slices.DeleteFunc(slices.Clone(gpus), func(i int) bool { return !slices.Contains(d.GPUs, n.gpus[i].UUID) })
		if len(gpus) >= a.GPUs {
			return &hold{owner: a, since: d.Since, node: n, gpus: gpus}
		}
	}
	return nil
}

// ready is when the running jobs' time limits will have made room for the hold's job, or zero if they never will.
func (h *hold) ready() time.Time {
	var times []time.Time
	for _, i := range h.gpus {
		if at, ok := h.node.readyAt(&h.node.gpus[i], h.owner); ok {
			times = append(times, at)
		}
	}
	if len(times) < h.owner.GPUs {
		return time.Time{}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[h.owner.GPUs-1]
}

func (n *node) readyAt(g *gpu, a ask) (at time.Time, ok bool) {
	left := slices.Clone(g.claims)
	for {
		if then := g.without(left, n.rules); n.gpuObstacle(&then, a) == none {
			return at, true
		}
		next := -1
		for i, c := range left {
			if !c.Deadline.IsZero() && (next < 0 || c.Deadline.Before(left[next].Deadline)) {
				next = i
			}
		}
		if next < 0 {
			return at, false
		}
		at = left[next].Deadline
		left = slices.Delete(left, next, next+1)
	}
}

func (p *Planner) publishDrain() {
	if h := p.starved; h != nil {
		d := Drain{Job: h.owner.ID, Since: later(h.since, p.result.Served)}
		for _, i := range h.gpus {
			d.GPUs = append(d.GPUs, h.node.gpus[i].UUID)
		}
		p.result.Drain = config.Known(d)
	}
}

// noteServed counts it as the queue's turn if a job started that did not pass one for which a drain could work.
func (p *Planner) noteServed() {
	for rank := 0; rank < len(p.queue) && len(p.result.Starts) > 0; rank++ {
		switch e := &p.queue[rank]; {
		case e.lane() != localGPUs:
		case e.started:
			p.result.Served = p.now
			return
		case p.drainable(rank):
			return
		}
	}
}
