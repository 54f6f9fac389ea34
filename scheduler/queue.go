package scheduler

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
)

// A queue is this queue's waiting jobs during one plan. A job's rank is its place in the policy's order.
type queue struct {
	settings *config.Queue
	now      time.Time
	// plan counts the plans. What is remembered for one plan is marked with it.
	plan int
	// round goes up when a drain lifts. Within a round room only shrinks, so a job that failed would fail again.
	round int

	entries []entry // by rank
	// heads has the jobs that the rest of their lanes wait behind.
	heads   []head
	classes classes
}

// An entry is a waiting job.
type entry struct {
	*Job
	class   *class // nil until it is asked for
	arrival int
	started bool
}

type head struct {
	lane
	rank int
}

// A lane is the jobs that can wait behind one another: those for one destination, with GPUs or without.
type lane struct {
	cluster string
	gpus    bool
}

var localGPUs = lane{gpus: true}

func (need *Need) lane() lane { return lane{cluster: need.Cluster, gpus: need.GPUs > 0} }

// A waiter is a job that looks for a place: this queue's, or a rival's candidate.
type waiter struct {
	*Job
	rival *Rival // nil for this queue's
	rank  int    // its place in its own queue's order
}

// begin puts a state's waiting jobs in order, for a new plan.
func (q *queue) begin(s *State, now time.Time) {
	q.settings = &s.Queue
	q.now = now
	q.plan++
	q.round = 1
	q.heads = q.heads[:0]
	q.entries = resize(q.entries, len(s.Waiting))
	sorted := true
	for i := range s.Waiting {
		q.entries[i] = entry{Job: &s.Waiting[i], arrival: i}
		if sorted && i > 0 {
			sorted = q.precedence(&s.Waiting[i-1], &s.Waiting[i]) <= 0
		}
	}
	if !sorted {
		slices.SortFunc(q.entries, func(a, b entry) int { return cmp.Or(q.precedence(a.Job, b.Job), a.arrival-b.arrival) })
	}
}

// resize gives a slice of some length in the same memory, if that is enough. Its elements are not cleared.
func resize[T any](items []T, length int) []T { return slices.Grow(items[:0], length)[:length] }

func (q *queue) precedence(a, b *Job) int {
	switch {
	case b.Preemptible && !a.Preemptible:
		return -1
	case a.Preemptible && !b.Preemptible:
		return 1
	case a.Urgent && !b.Urgent:
		return -1
	case b.Urgent && !a.Urgent:
		return 1
	case a.Priority == b.Priority || q.settings.Policy == config.FIFO || q.settings.Policy == config.MMU:
		return 0
	}
	return cmp.Compare(b.Priority, a.Priority)
}

// strict reports whether the policy lets no job pass one that does not fit.
func (q *queue) strict() bool {
	return q.settings.Policy == config.FIFO || q.settings.Policy == config.PriorityFIFO
}

// starves reports whether a job that has waited since some time has waited too long.
func (q *queue) starves(since time.Time) bool {
	return q.settings.StarveAfter > 0 && q.now.Sub(since) >= q.settings.StarveAfter
}

func (q *queue) waiter(rank int) waiter { return waiter{Job: q.entries[rank].Job, rank: rank} }

// stopLaneAt makes the later jobs of a job's lane wait behind it.
func (q *queue) stopLaneAt(rank int) {
	q.heads = append(q.heads, head{lane: q.entries[rank].lane(), rank: rank})
}

// behind gives the rank of the job that one must wait behind, if any.
func (q *queue) behind(rank int) (int, bool) {
	e := &q.entries[rank]
	for _, h := range q.heads {
		if h.lane == e.lane() && q.entries[h.rank].Preemptible == e.Preemptible {
			return h.rank, h.rank < rank && !e.Urgent
		}
	}
	return 0, false
}

// hasTurn reports whether a job still waits, and behind no other.
func (q *queue) hasTurn(rank int) bool {
	_, blocked := q.behind(rank)
	return !blocked && !q.entries[rank].started
}

func (q *queue) classOf(rank int) *class {
	e := &q.entries[rank]
	if e.class == nil {
		e.class = q.classes.of(&e.Need, q.plan)
	}
	return e.class
}
