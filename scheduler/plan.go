package scheduler

import (
	"slices"
	"sort"
	"time"
)

// Plan decides which waiting jobs start where. The same arguments always give the same result.
//
// It goes down the queue once, in the policy's order (queue.go). Before each job, the rivals whose turn it is get their
// room (turns.go). A job starts if the admission rule lets it (fit.go) and no drain is in its way (drain.go), on the GPUs
// that the placement likes best (place.go). Where preemptible jobs are in the way, room is made (clearing.go).
// Then each job that is left gets its reason (explain.go).
func Plan(s State, now time.Time) Result {
	p := NewPlanner(&s)
	result := p.Plan(now)
	explainer := explainer{nodes: p.nodes, queue: &p.queue, drains: &p.drains, clearer: &p.clearer, firstYield: p.turns.firstYield}
	result.Waits = explainer.waits()
	result.Candidates = candidates(&p.queue, p.nodes, p.drains.own, result.Served)
	// The first release would leave room for a preemptible job, which in turn waits for it.
	if slices.ContainsFunc(s.Rivals, Rival.waitsOnFirstRelease) {
		result.Candidates = slices.DeleteFunc(result.Candidates, func(j Job) bool { return j.Preemptible })
	}
	return result
}

// A Planner plans again and again over thousands of GPUs, of which few change in between. It decides as Plan does, but
// remembers what it has worked out. Between plans the caller may change the state's Waiting, Drain and Served freely,
// and its Nodes and History if it says so.
type Planner struct {
	state *State

	// Each part uses only those above it. Only the planner starts a job.
	nodes   []node  // what there is room for
	queue   queue   // who comes next
	placer  placer  // where a job is best put
	drains  drains  // which GPUs are kept for whom
	turns   turns   // which rivals go first
	clearer clearer // which preemptible jobs make way

	starts  []Start
	started []*Job // as in starts
}

// NewPlanner reads a state, and keeps the pointer.
func NewPlanner(s *State) *Planner {
	p := &Planner{state: s, nodes: loadNodes(s)}
	p.placer = newPlacer(s, p.nodes, &p.queue)
	p.drains = drains{state: s, nodes: p.nodes, queue: &p.queue}
	p.turns = turns{state: s, placer: &p.placer, drains: &p.drains}
	p.clearer = clearer{state: s, queue: &p.queue}
	return p
}

// NodeChanged reads a node's claims and tenants again. Call it also for each node on which a plan has started a job.
func (p *Planner) NodeChanged(i int) { p.nodes[i].load(p.state, i) }

// HistoryChanged reads the history again.
func (p *Planner) HistoryChanged() { p.placer.demand.fromHistoryAlone = false }

// Plan gives all of a Result but its Waits and Candidates.
func (p *Planner) Plan(now time.Time) Result {
	p.starts = nil
	p.started = p.started[:0]
	p.queue.begin(p.state, now)
	p.clearer.begin(p.nodes)
	p.drains.begin()
	p.turns.begin(&p.queue, p.nodes)
	entries := p.queue.entries
	firstPreemptible := sort.Search(len(entries), func(rank int) bool { return entries[rank].Preemptible })
	p.tryEach(0, firstPreemptible)
	p.clearer.extend(p.started, firstPreemptible)
	p.tryEach(firstPreemptible, len(entries))
	result := Result{Starts: p.starts, Served: p.served(), Clearings: p.clearer.published()}
	result.Drain = p.drains.published(result.Served)
	if len(p.turns.yielded) > 0 {
		p.undoYields()
		if p.yieldsCostSomething() {
			result.Yielded = p.turns.yielded
		}
	}
	return result
}

func (p *Planner) tryEach(from, to int) {
	for rank := from; rank < to; rank++ {
		if !p.queue.hasTurn(rank) {
			continue
		}
		started := p.try(rank)
		if !started && p.stopsItsLane(rank) {
			p.queue.stopLaneAt(rank)
		}
	}
}

// try starts a job if it fits. Over several clusters, jobs a little behind it that suit the free room better start first.
func (p *Planner) try(rank int) bool {
	for {
		first := p.find(rank)
		if first.node == nil {
			return false
		}
		// A job ahead of it may need this room together with what preemptible jobs hold.
		roomKept := p.clearer.extend(p.started, rank)
		if roomKept {
			continue
		}
		best := p.lookAhead(first)
		p.start(best.rank, best.node)
		if best.rank == rank {
			return true
		}
	}
}

// An option is the best place for one of this queue's jobs.
type option struct {
	rank int
	node *node // nil if it fits none
	cost float64
}

func (p *Planner) find(rank int) option {
	class := p.queue.classOf(rank)
	w := p.queue.waiter(rank)
	if p.clearer.clears(w) {
		n, cost := p.placer.place(w, nil)
		return option{rank: rank, node: n, cost: cost}
	}
	if class.failedIn == p.queue.round {
		return option{rank: rank}
	}
	// Rivals yield to an urgent job and to a drain's, whatever its user holds, so those yield to nobody.
	if w.lane() == localGPUs && !w.Urgent && !p.drains.readyFor(w) {
		p.turns.yield(w.Job)
	}
	n, cost := p.placer.place(w, class)
	if n == nil {
		class.failedIn = p.queue.round
	}
	return option{rank: rank, node: n, cost: cost}
}

// How far lookAhead goes. Each job that it passes moves it towards lookAheadLimit, and each better one moves it back.
const (
	lookAheadLimit = 10.0
	equalJobWeight = 0.05
)

// lookAhead gives the job to start next: the first, or one soon after it that costs less.
// A job that has waited too long is never passed.
func (p *Planner) lookAhead(first option) option {
	q := &p.queue
	job := q.entries[first.rank].Job
	if !p.placer.balances(&job.Need) || q.strict() || job.GPUs == 0 || q.starves(job.Since) {
		return first
	}
	best := first
	left := lookAheadLimit
	for rank := first.rank + 1; rank < len(q.entries) && left > 0; rank++ {
		e := &q.entries[rank]
		if q.precedence(job, e.Job) != 0 {
			break
		}
		if e.started || e.lane() != job.lane() {
			continue
		}
		next := p.find(rank)
		switch {
		case next.node == nil || next.cost > best.cost+epsilon:
			left--
		case next.cost < best.cost-epsilon:
			best = next
			left++
		default:
			left -= equalJobWeight
		}
	}
	return best
}

func (p *Planner) start(rank int, n *node) {
	w := p.queue.waiter(rank)
	p.queue.entries[rank].started = true
	gpus := p.placer.gpusOn(n, w)
	memory := n.take(w.Job, gpus, p.state.User, true)
	p.starts = append(p.starts, Start{Job: w.ID, Node: n.index, GPUs: gpus, Memory: memory})
	p.started = append(p.started, w.Job)
	p.turns.noteStart(n, gpus, memory)
	drainLifted := p.drains.noteStart(w)
	clearingEnded := p.clearer.noteStart(w)
	if drainLifted || clearingEnded {
		p.queue.round++
		p.turns.reconsider()
	}
}

// stopsItsLane reports whether the jobs behind one that does not fit must wait for it.
func (p *Planner) stopsItsLane(rank int) bool {
	if p.queue.strict() {
		return true
	}
	// A job without a GPU has nothing to drain, so once it starves it stops those behind it instead.
	e := &p.queue.entries[rank]
	return e.GPUs == 0 && p.queue.starves(e.Since) && p.drains.couldHelp(rank)
}

// served counts it as the queue's turn if a job started that did not pass one for which a drain could work.
func (p *Planner) served() time.Time {
	if len(p.starts) == 0 {
		return p.state.Served
	}
	for rank := range p.queue.entries {
		e := &p.queue.entries[rank]
		if e.lane() != localGPUs || e.Preemptible && !p.queue.entries[0].Preemptible {
			continue
		}
		if e.started {
			return p.queue.now
		}
		if p.drains.couldHelp(rank) {
			break
		}
	}
	return p.state.Served
}

// undoYields takes the rivals' candidates off the nodes again, so that reasons speak only of jobs that run.
func (p *Planner) undoYields() {
	for i := range p.nodes {
		p.NodeChanged(i)
	}
	for i, start := range p.starts {
		p.nodes[start.Node].take(p.started[i], start.GPUs, p.state.User, true)
	}
}

// yieldsCostSomething reports whether a job waits that the rivals may have kept from starting.
// A yield that cost nothing is no reason to pass a rival over later.
func (p *Planner) yieldsCostSomething() bool {
	for rank := range p.queue.entries {
		if !p.queue.hasTurn(rank) || p.queue.entries[rank].lane() != localGPUs {
			continue
		}
		if p.drains.anyForRival() {
			return true
		}
		class := p.queue.classOf(rank)
		if class.retried {
			continue
		}
		class.retried = true
		if n, _ := p.placer.place(p.queue.waiter(rank), nil); n != nil {
			return true
		}
	}
	return false
}
