package scheduler

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
)

const maxCandidates = 8

// turns shares out room between queues. Every queue ranks them all alike, from what is in the ledger,
// so the first one that has a job that fits yields to nobody.
type turns struct {
	// held is each user's claims, in thousandths of a GPU.
	held    map[string]int64
	own     standing
	rivals  []contender
	started []*Job // this queue's, as in Result.Starts
	first   Reason // tells of the first yield
}

type standing struct {
	id, user string
	since    time.Time
}

type contender struct {
	standing
	// left are the candidates still to be tried, and unfit those that have been.
	left, unfit []ask
}

func (t *turns) compare(a, b standing) int {
	return cmp.Or(cmp.Compare(t.held[a.user], t.held[b.user]), a.since.Compare(b.since), cmp.Compare(a.id, b.id))
}

// count adds a claim to what its user holds.
func (t *turns) count(user string, n *node, gpus []int, memory config.Bytes) {
	if n.Cluster != "" {
		return
	}
	for _, i := range gpus {
		if usable := n.gpus[i].Usable; memory == 0 || memory >= usable {
			t.held[user] += 1000
		} else {
			t.held[user] += max(1, int64(1000*memory/usable))
		}
	}
}

func (t *turns) noteStart(job *Job, n *node, gpus []int, memory config.Bytes) {
	if len(t.rivals) > 0 {
		t.started = append(t.started, job)
		t.count(t.own.user, n, gpus, memory)
	}
}

// competes reports whether a rival's need is one for this machine's GPUs. It comes from another user's file,
// and a negative amount would make room that is not there.
func (need *Need) competes() bool {
	return need.lane() == localGPUs && min(need.Memory.Bytes, need.RAM) >= 0 && min(need.Memory.Percent, need.Util, need.CPUs) >= 0
}

func earliest(jobs []Job) time.Time {
	if len(jobs) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(jobs, func(a, b Job) int { return a.Since.Compare(b.Since) }).Since
}

func (p *Planner) beginTurns() {
	p.turns = turns{}
	if len(p.state.Rivals) == 0 {
		return
	}
	t := &p.turns
	t.held = map[string]int64{}
	t.own = standing{p.state.ID, p.state.User, earliest(p.candidates(p.state.Served))}
	for i := range p.nodes {
		n := &p.nodes[i]
		for j := range n.gpus {
			for _, c := range n.gpus[j].claims {
				if c.Whole {
					c.Memory = 0
				}
				t.count(c.User, n, []int{j}, c.Memory)
			}
		}
	}
	for i := range p.state.Rivals {
		r := &p.state.Rivals[i]
		c := contender{standing: standing{r.ID, r.User, earliest(r.Candidates)}}
		for rank := range r.Candidates {
			if a := (ask{Job: &r.Candidates[rank], rival: r, rank: rank}); a.competes() {
				c.left = append(c.left, a)
			}
		}
		t.rivals = append(t.rivals, c)
	}
}

// yield leaves room for the rivals' candidates that go before this queue's next job, and fit now.
// One that is urgent, or owns the drain, goes first whatever its user holds.
func (p *Planner) yield() {
	t := &p.turns
	for {
		var next *contender
		for i := range t.rivals {
			c := &t.rivals[i]
			if len(c.left) > 0 && (c.left[0].Urgent || p.holdOf(c.left[0].Job) != nil || t.compare(c.standing, t.own) < 0) &&
				(next == nil || t.compare(c.standing, next.standing) < 0) {
				next = c
			}
		}
		if next == nil {
			return
		}
		a := next.left[0]
		next.left = next.left[1:]
		if n, _ := p.place(a, nil); n != nil {
			if t.first == nil {
				t.first = rivalsTurn{party{a.Name, next.user}, t.held[next.user] < t.held[t.own.user]}
			}
			gpus := p.gpusOn(n, a)
			t.count(next.user, n, gpus, n.take(a.Job, gpus, next.user, false))
			p.result.Yielded = append(p.result.Yielded, Yield{next.id, a.ID})
		} else {
			next.unfit = append(next.unfit, a)
		}
	}
}

// entitled reports whether one of this queue's jobs yields to nobody, because the rivals yield to it whatever its user holds.
func (p *Planner) entitled(a ask) bool {
	h := p.starved
	return a.Urgent || h != nil && h.node.hold == h && a.rank <= h.owner.rank && p.fits(h.node, h.owner)
}

// reconsider gives the candidates that did not fit another try.
func (t *turns) reconsider() {
	for i := range t.rivals {
		c := &t.rivals[i]
		c.left, c.unfit = append(c.unfit, c.left...), nil
	}
}

// dropYields takes the rivals' candidates off the nodes again, so that reasons speak only of jobs that run.
func (p *Planner) dropYields() {
	if len(p.result.Yielded) == 0 {
		return
	}
	for i := range p.nodes {
		p.NodeChanged(i)
	}
	for i, s := range p.result.Starts {
		p.nodes[s.Node].take(p.turns.started[i], s.GPUs, p.state.User, true)
	}
	// A yield that cost nothing is no reason to lose patience with a rival.
	hindered := slices.ContainsFunc(p.holds, func(h *hold) bool { return h.owner.rival != nil })
	waiting := false
	for rank := 0; rank < len(p.queue) && (!waiting || !hindered); rank++ {
		if _, blocked := p.behind(rank); blocked || p.queue[rank].started || p.queue[rank].lane() != localGPUs {
			continue
		}
		waiting = true
		if c := p.classOf(rank); !c.retried {
			n, _ := p.place(p.ask(rank), nil)
			c.retried, hindered = true, hindered || n != nil
		}
	}
	if !waiting || !hindered {
		p.result.Yielded = nil
	}
}

// candidates lists the next jobs that only a lack of room stops. One of each need comes before a second of any.
func (p *Planner) candidates(served time.Time) []Job {
	for _, e := range p.queue {
		if e.class != nil {
			e.class.offered, e.class.candidate = false, nil
		}
	}
	var ranks, seconds []int
	if p.starved != nil {
		if c := p.classOf(p.starved.owner.rank); p.offerAsCandidate(c, p.starved.owner) {
			ranks = append(ranks, p.starved.owner.rank)
		}
	}
	for rank := 0; rank < len(p.queue) && len(ranks) < maxCandidates; rank++ {
		if e := &p.queue[rank]; e.started || e.lane() != localGPUs {
			continue
		}
		switch c := p.classOf(rank); {
		case !c.offered && p.offerAsCandidate(c, p.ask(rank)):
			ranks = append(ranks, rank)
		case c.candidate != nil && len(seconds) < maxCandidates && !slices.Contains(ranks, rank):
			seconds = append(seconds, rank)
		}
		if p.strict() {
			break
		}
	}
	ranks = append(ranks, seconds[:min(len(seconds), maxCandidates-len(ranks))]...)
	slices.Sort(ranks)
	var jobs []Job
	for _, rank := range ranks {
		job := *p.queue[rank].Job
		job.Need, job.Since = *p.classOf(rank).candidate, later(job.Since, served)
		jobs = append(jobs, job)
	}
	return jobs
}

// offerAsCandidate notes a class's need as rivals should see it, unless the queue's own limits stop it.
func (p *Planner) offerAsCandidate(c *class, a ask) bool {
	c.offered = true
	for i := range p.nodes {
		n := &p.nodes[i]
		if gpus := p.permitted(n, a); len(gpus) >= a.GPUs {
			need := a.Need
			if len(gpus) < len(n.gpus) {
				need.On = nil
				for _, j := range gpus {
					need.On = append(need.On, n.gpus[j].UUID)
				}
			}
			c.candidate = &need
			return true
		}
	}
	return false
}

// permitted lists GPUs of which the queue's limits would let a job take any that it fits.
func (p *Planner) permitted(n *node, a ask) (gpus []int) {
	barred := p.bars(n, a)
	if o := n.hostObstacle(a, barred); !n.serves(&a.Need) || o == atMaxRunning || o == atCoreLimit || o == heldForDrain {
		return nil
	}
	b := n.budget(a, barred)
	for i := range n.gpus {
		if g := &n.gpus[i]; n.suits(g, a) && b.allows(g) && (!barred || !g.drained || n.hold != p.starved) {
			gpus = append(gpus, i)
		}
	}
	if a.GPUs == 1 {
		return gpus
	}
	// The budget may not cover them all together, so keep those being drained for it, and then the nearest.
	distance := func(i int) float64 {
		if h := p.starved; h != nil && h.owner.Job == a.Job && slices.Contains(h.gpus, i) {
			return -1
		}
		return n.shortfall(i, a)
	}
	slices.SortStableFunc(gpus, func(i, j int) int { return cmp.Compare(distance(i), distance(j)) })
	gpus = n.afford(gpus, len(gpus), b)
	slices.Sort(gpus)
	return gpus
}

// honoured reports whether rivals will keep to this queue's drain. They will not while max_gpus stops its job anyway.
func (p *Planner) honoured(h *hold) bool {
	return len(slices.DeleteFunc(p.permitted(h.node, h.owner), func(i int) bool { return !slices.Contains(h.gpus, i) })) >= h.owner.GPUs
}
