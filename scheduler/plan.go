package scheduler

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
)

// Plan decides which waiting jobs start where. The same arguments always give the same result.
//
// It goes down the queue once, in the policy's order. Before each job, the rivals whose turn it is get their room (rivals.go).
// A job starts if the admission rule lets it (fit.go) and no drain is in its way (drain.go), on the GPUs that the placement
// likes best (place.go). Then each job that is left gets its reason (explain.go).
func Plan(s State, now time.Time) Result {
	p := NewPlanner(&s)
	p.Plan(now)
	p.result.Waits = p.explain()
	p.result.Candidates = p.candidates(p.result.Served)
	return p.result
}

// A Planner plans again and again over thousands of GPUs, of which few change in between. It decides as Plan does, but
// remembers what it has worked out. Between plans the caller may change the state's Waiting, Drain and Served freely,
// and its Nodes and History if it says so.
type Planner struct {
	state   *State
	nodes   []node
	classes map[uint64]*class
	quotes  int // in all classes
	demand  demand
	balance balance

	// The rest is for one plan.
	plan int
	now  time.Time
	// queue has the waiting jobs in the policy's order.
	queue []entry
	// round goes up when a drain lifts. Within a round room only shrinks, so a job that failed would fail again.
	round int
	// heads has the jobs that the rest of their lanes wait behind.
	heads []head
	// starved is this queue's drain on this machine; holds are the drains in force anywhere.
	starved *hold
	holds   []*hold
	turns   turns
	result  Result

	chosen []int
	costs  []float64
	gaps   []int
}

// An entry is a waiting job.
type entry struct {
	*Job
	class   *class
	arrival int
	started bool
}

type head struct {
	lane
	rank int
}

// NewPlanner reads a state, and keeps the pointer.
func NewPlanner(s *State) *Planner {
	p := &Planner{state: s, nodes: make([]node, len(s.Nodes)), classes: map[uint64]*class{}}
	for i := range p.nodes {
		p.NodeChanged(i)
	}
	return p
}

// NodeChanged reads a node's claims and tenants again. Call it also for each node on which a plan has started a job.
func (p *Planner) NodeChanged(i int) { p.nodes[i].load(p.state, i) }

// HistoryChanged reads the history again.
func (p *Planner) HistoryChanged() { p.demand.lasting = false }

// Plan gives all of a Result but its Waits and Candidates.
func (p *Planner) Plan(now time.Time) Result {
	p.begin(now)
	p.starved = p.firstStarved(0, p.state.Served)
	p.guard()
	p.beginTurns()
	for rank := range p.queue {
		if _, blocked := p.behind(rank); blocked || p.queue[rank].started || p.try(rank) {
			continue
		}
		// A job without a GPU has nothing to drain, so once it starves it stops those behind it instead.
		if e := &p.queue[rank]; p.strict() || e.GPUs == 0 && p.starves(e.Since) && p.drainable(rank) {
			p.heads = append(p.heads, head{e.lane(), rank})
		}
	}
	p.noteServed()
	p.publishDrain()
	p.dropYields()
	return p.result
}

func (p *Planner) begin(now time.Time) {
	p.plan++
	p.now, p.round, p.heads = now, 1, p.heads[:0]
	p.result = Result{Served: p.state.Served}
	waiting := p.state.Waiting
	p.queue = slices.Grow(p.queue[:0], len(waiting))[:len(waiting)]
	sorted := true
	for i := range waiting {
		p.queue[i] = entry{Job: &waiting[i], arrival: i}
		sorted = sorted && (i == 0 || p.precedence(&waiting[i-1], &waiting[i]) <= 0)
	}
	if !sorted {
		slices.SortFunc(p.queue, func(a, b entry) int { return cmp.Or(p.precedence(a.Job, b.Job), a.arrival-b.arrival) })
	}
}

func (p *Planner) precedence(a, b *Job) int {
	switch policy := p.state.Queue.Policy; {
	case a.Urgent && !b.Urgent:
		return -1
	case b.Urgent && !a.Urgent:
		return 1
	case a.Priority == b.Priority || policy == config.FIFO || policy == config.MMU:
		return 0
	}
	return cmp.Compare(b.Priority, a.Priority)
}

// strict reports whether the policy lets no job pass one that does not fit.
func (p *Planner) strict() bool {
	return p.state.Queue.Policy == config.FIFO || p.state.Queue.Policy == config.PriorityFIFO
}

func (p *Planner) ask(rank int) ask { return ask{Job: p.queue[rank].Job, rank: rank} }

// behind gives the rank of the job that one must wait behind, if any.
func (p *Planner) behind(rank int) (int, bool) {
	e := &p.queue[rank]
	for _, h := range p.heads {
		if h.lane == e.lane() {
			return h.rank, h.rank < rank && !e.Urgent
		}
	}
	return 0, false
}

// try starts a job if it fits. Over several clusters, jobs a little behind it that suit the free room better start first.
func (p *Planner) try(rank int) bool {
	for {
		n, cost := p.find(rank)
		if n == nil {
			return false
		}
		best, n := p.lookAhead(rank, n, cost)
		if p.start(best, n); best == rank {
			return true
		}
	}
}

// find gives the best node for one of this queue's jobs, or nil.
func (p *Planner) find(rank int) (*node, float64) {
	c, a := p.classOf(rank), p.ask(rank)
	if c.failedIn == p.round {
		return nil, 0
	}
	if a.lane() == localGPUs && !p.entitled(a) {
		p.yield()
	}
	n, cost := p.place(a, c)
	if n == nil {
		c.failedIn = p.round
	}
	return n, cost
}

func (p *Planner) start(rank int, n *node) {
	e := &p.queue[rank]
	e.started = true
	gpus := p.gpusOn(n, p.ask(rank))
	memory := n.take(e.Job, gpus, p.state.User, true)
	p.result.Starts = append(p.result.Starts, Start{Job: e.ID, Node: n.index, GPUs: gpus, Memory: memory})
	p.turns.noteStart(e.Job, n, gpus, memory)
	switch {
	case p.starved != nil && p.starved.owner.Job == e.Job:
		p.starved = p.firstStarved(rank+1, p.now)
	case p.holdOf(e.Job) == nil:
		return
	}
	// Its drain is over.
	p.round++
	p.turns.reconsider()
	p.guard()
}
