package scheduler

import (
	"cmp"
	"math"
	"slices"

	"cotenant/config"
)

// A placer chooses among the nodes and GPUs that a job fits.
type placer struct {
	state   *State
	nodes   []node
	demand  demand
	balance balance
	cached  int // costs, in all classes

	// These are reused from one call to the next.
	chosen   []int
	gpuCosts []float64
	gaps     []int
}

func newPlacer(s *State, nodes []node, q *queue) placer {
	return placer{state: s, nodes: nodes, demand: demand{state: s, nodes: nodes, queue: q}}
}

// A cachedCost is what a class's jobs would cost on a node, as of one version of the node and of the demand.
type cachedCost struct {
	stamp
	cost float64 // infinite if they do not fit
}

// mostCachedCosts bounds the memory that a trace of many different jobs takes.
const mostCachedCosts = 4 << 20

// place finds the node where a job costs least, or nil if it fits none. Ties go to the first. Its class may be nil.
func (p *placer) place(w waiter, c *class) (best *node, least float64) {
	if len(p.nodes) == 1 && w.Cluster == "" {
		if p.nodes[0].fits(w) {
			return &p.nodes[0], 0
		}
		return nil, 0
	}
	cache := p.cacheOf(c)
	epoch := p.demand.update()
	measured := false
	least = math.Inf(1)
	for i := range p.nodes {
		n := &p.nodes[i]
		var cost float64
		if cache == nil || n.bars(w) {
			cost = p.costOn(n, w)
		} else {
			if cache[i].stale(n, epoch) {
				cache[i] = cachedCost{stamp: stamp{version: n.version, epoch: epoch}, cost: p.costOn(n, w)}
			}
			cost = cache[i].cost
		}
		switch {
		case math.IsInf(cost, 1):
			continue
		case p.state.Queue.Placement == Random:
			cost = randomCost(p.state.Seed, w, n, -1)
		case p.balances(&w.Need):
			if !measured {
				p.balance.measure(p.nodes)
				measured = true
			}
			cost += imbalanceWeight * p.balance.varianceAfter(n, w)
		}
		if cost < least-epsilon/1000 {
			best = n
			least = cost
		}
	}
	return best, least
}

// cacheOf is nil without a class, and once the caches are too large.
func (p *placer) cacheOf(c *class) []cachedCost {
	if c == nil {
		return nil
	}
	if c.costs == nil && p.cached < mostCachedCosts {
		c.costs = make([]cachedCost, len(p.nodes))
		p.cached += len(p.nodes)
	}
	return c.costs
}

// stale ignores the demand for jobs that do not fit, since it cannot make them.
func (c *cachedCost) stale(n *node, epoch int32) bool {
	return c.version != n.version || c.epoch != epoch && !math.IsInf(c.cost, 1)
}

// balances reports whether a job's cost includes how unevenly it would leave the clusters loaded.
func (p *placer) balances(need *Need) bool {
	return need.Cluster == AnyCluster && p.state.Queue.Placement == config.LeastFragmentation
}

// gpusOn gives the best GPUs of a node that a job fits, ascending.
func (p *placer) gpusOn(n *node, w waiter) []int {
	chosen, _ := p.choose(n, w)
	gpus := append([]int(nil), chosen...)
	slices.Sort(gpus)
	return gpus
}

// costOn is the cost of a job's best GPUs on a node, which is infinite if it does not fit.
func (p *placer) costOn(n *node, w waiter) float64 {
	gpus, enough := p.choose(n, w)
	if !enough {
		return math.Inf(1)
	}
	return p.cost(n, w, gpus)
}

// choose gives a job's best GPUs on a node. The list is valid until the next call.
func (p *placer) choose(n *node, w waiter) (gpus []int, enough bool) {
	barred := n.bars(w)
	if !n.serves(&w.Need) || n.hostObstacle(w, barred) != none {
		return nil, false
	}
	p.chosen = n.appendOpen(p.chosen[:0], w, barred)
	if len(p.chosen) < w.GPUs {
		return nil, false
	}
	if len(p.chosen) > w.GPUs {
		p.sortBestFirst(n, w, p.chosen)
	}
	gpus = n.afford(p.chosen, w.GPUs, n.budget(w, barred))
	return gpus, len(gpus) == w.GPUs
}

func (p *placer) sortBestFirst(n *node, w waiter, gpus []int) {
	placement := p.state.Queue.Placement
	p.gpuCosts = resize(p.gpuCosts, len(n.gpus))
	costs := p.gpuCosts
	for k, i := range gpus {
		g := &n.gpus[i]
		switch {
		case placement == Random:
			costs[i] = randomCost(p.state.Seed, w, n, i)
		case k > 0 && g.interchangeable(&n.gpus[gpus[k-1]]):
			costs[i] = costs[gpus[k-1]]
		case placement == config.MostRoom, placement == config.LeastFragmentation && !w.shares():
			// Nobody knows how much memory a job for a whole GPU needs, so the roomiest is the safest.
			costs[i] = -float64(g.room)
		case placement == config.LeastFragmentation, placement == FGD && w.shares():
			costs[i] = p.cost(n, w, gpus[k:k+1])
		case len(g.claims) == 0 && !g.heldOutside:
			costs[i] = float64(g.room + config.TiB) // a small idle GPU is still idle
		default:
			costs[i] = float64(g.room)
		}
	}
	slices.SortStableFunc(gpus, func(i, j int) int {
		a := &n.gpus[i]
		b := &n.gpus[j]
		return cmp.Or(idleFirst(w, a, b), a.bookingRank(w)-b.bookingRank(w), cmp.Compare(costs[i], costs[j]), cmp.Compare(a.load, b.load))
	})
}

// interchangeable reports whether no placement could tell two GPUs apart.
func (g *gpu) interchangeable(h *gpu) bool {
	return g.room == h.room && g.borrowable == h.borrowable && g.size == h.size && g.load == h.load && g.idle() == h.idle() && g.Model == h.Model
}

// cost ranks the places that a job fits.
func (p *placer) cost(n *node, w waiter, gpus []int) float64 {
	switch p.state.Queue.Placement {
	case config.LeastFragmentation:
		return p.demand.addedWaste(n, w, gpus)
	case FGD:
		return -p.fgdScore(n, w, gpus)
	case BestFit:
		return -bestFitScore(n, w, gpus)
	case config.MostRoom:
		return -roomAround(n, gpus)
	default:
		return roomAround(n, gpus)
	}
}

// roomAround is the room of some GPUs, with that of their node and its cores to break ties.
func roomAround(n *node, gpus []int) float64 {
	room := n.spare/1e3 + min(n.cpus, 1e3)/1e7
	for _, i := range gpus {
		room += n.gpus[i].free()
	}
	return room
}
