package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"cotenant/config"
)

// Plan decides which waiting jobs start where. The same arguments always give the same result.
//
// It goes down the queue once, in the policy's order. Before each job, the rivals whose turn it is get their room (rivals.go).
// A job starts if the admission rule lets it (fit.go) and no drain is in its way (drain.go), on the GPUs that the placement
// likes best (place.go). Then each job that is left gets its reason (explain.go).
func Plan(s State, now time.Time) Result {
	var p planner
	p.begin(&s, now)
	p.startJobs()
	p.dropYields()
	p.result.Waits = p.explain()
	p.result.Candidates = p.candidates(p.result.Served)
	return p.result
}

type planner struct {
	*State
	now   time.Time
	nodes []node
	// queue has the waiting jobs in the policy's order.
	queue   []entry
	classes map[classKey]*class
	// round counts the times that a drain has lifted. Within a round room only shrinks, so a job that failed would fail again.
	round int
	// heads has, for each lane, the rank of the job that the rest wait behind.
	heads   map[lane]int
	starved *hold
	turns   turns
	demand  demand
	chosen  []int
	result  Result
}

// An entry is a waiting job.
type entry struct {
	*Job
	arrival int
	class   *class
	started bool
}

// A class is the jobs that need the same, so that what is worked out for one serves all.
type class struct {
	failedIn  int // the round
	drainable config.Maybe[bool]
	reason    Reason
	// candidate is the need as rivals should see it, once offered is set; nil if they should not.
	candidate *Need
	offered   bool
}

type classKey struct {
	gpus                  int
	memory                config.Memory
	util, cpus            float64
	maxUtil, maxOccupancy float64
	ram                   config.Bytes
	on, models, cluster   string
	timeLimit             time.Duration
	urgent                bool
}

func (need *Need) key() classKey {
	return classKey{
		need.GPUs, need.Memory, need.Util, need.CPUs, need.MaxUtil.Or(-1), need.MaxOccupancy.Or(-1), need.RAM,
		strings.Join(need.On, "\n"), strings.Join(need.Models, "\n"), need.Cluster, need.TimeLimit, need.Urgent,
	}
}

func (need *Need) equal(other *Need) bool {
	return need.GPUs == other.GPUs && need.Memory == other.Memory && need.Util == other.Util && need.CPUs == other.CPUs &&
		need.MaxUtil == other.MaxUtil && need.MaxOccupancy == other.MaxOccupancy && need.RAM == other.RAM &&
		need.Cluster == other.Cluster && need.TimeLimit == other.TimeLimit && need.Urgent == other.Urgent &&
		slices.Equal(need.On, other.On) && slices.Equal(need.Models, other.Models)
}

// A lane is the jobs that can wait behind one another: those for one destination, with GPUs or without.
type lane struct {
	cluster string
	gpus    bool
}

var localGPUs = lane{gpus: true}

func (need *Need) lane() lane { return lane{need.Cluster, need.GPUs > 0} }

func (p *planner) begin(s *State, now time.Time) {
	p.State, p.now, p.round = s, now, 1
	p.classes, p.heads = map[classKey]*class{}, map[lane]int{}
	p.result = Result{Served: s.Served}
	p.nodes = make([]node, len(s.Nodes))
	for i := range p.nodes {
		p.nodes[i].load(s, i)
	}
	p.queue = slices.Grow(p.queue[:0], len(s.Waiting))
	for i := range s.Waiting {
		p.queue = append(p.queue, entry{Job: &s.Waiting[i], arrival: i})
	}
	if !slices.IsSortedFunc(p.queue, p.precedence) {
		slices.SortFunc(p.queue, func(a, b entry) int { return cmp.Or(p.precedence(a, b), a.arrival-b.arrival) })
	}
}

func (p *planner) precedence(a, b entry) int {
	switch {
	case a.Urgent && !b.Urgent:
		return -1
	case b.Urgent && !a.Urgent:
		return 1
	case p.Queue.Policy == config.FIFO || p.Queue.Policy == config.MMU:
		return 0
	}
	return cmp.Compare(b.Priority, a.Priority)
}

// strict reports whether the policy lets no job pass one that does not fit.
func (p *planner) strict() bool {
	return p.Queue.Policy == config.FIFO || p.Queue.Policy == config.PriorityFIFO
}

func (p *planner) ask(rank int) ask { return ask{Job: p.queue[rank].Job, rank: rank} }

func (p *planner) classOf(rank int) *class {
	e := &p.queue[rank]
	if e.class != nil {
		return e.class
	}
	// A sweep's jobs stand side by side, and comparing is cheaper than hashing.
	if before := &p.queue[max(0, rank-1)]; before.class != nil && before.equal(&e.Need) {
		e.class = before.class
		return e.class
	}
	key := e.key()
	if e.class = p.classes[key]; e.class == nil {
		e.class = &class{}
		p.classes[key] = e.class
	}
	return e.class
}

// behind gives the job that one must wait behind, if any.
func (p *planner) behind(rank int) (head int, ok bool) {
	e := &p.queue[rank]
	head, ok = p.heads[e.lane()]
	return head, ok && head < rank && !e.Urgent
}

func (p *planner) startJobs() {
	p.guard(0)
	p.beginTurns()
	for rank := range p.queue {
		if _, blocked := p.behind(rank); blocked || p.try(rank) {
			continue
		}
		// A job without a GPU has nothing to drain, so once it starves it stops those behind it instead.
		if e := &p.queue[rank]; p.strict() || e.GPUs == 0 && p.starves(e.Since) && p.refuse(e.Job) == nil {
			if _, ok := p.heads[e.lane()]; !ok {
				p.heads[e.lane()] = rank
			}
		}
	}
	p.noteServed()
	p.publishDrain()
}

// try starts a job if it fits.
func (p *planner) try(rank int) bool {
	c, a := p.classOf(rank), p.ask(rank)
	if c.failedIn == p.round {
		return false
	}
	if a.lane() == localGPUs && !a.Urgent {
		p.yield()
	}
	n, gpus := p.place(a)
	if n == nil {
		c.failedIn = p.round
		return false
	}
	p.start(rank, n, gpus)
	return true
}

func (p *planner) start(rank int, n *node, gpus []int) {
	e := &p.queue[rank]
	e.started = true
	memory := n.take(e.Job, gpus, p.User, true)
	p.turns.count(p.User, n, gpus, memory)
	p.result.Starts = append(p.result.Starts, Start{Job: e.ID, Node: n.index, GPUs: gpus, Memory: memory})
	p.turns.started = append(p.turns.started, e.Job)
	if p.starved != nil && p.starved.owner.rank == rank {
		p.round++
		p.guard(rank + 1)
	}
}
