package scheduler

import (
	"cmp"
	"math"
	"slices"

	"cotenant/config"
)

// A quote is what a class's jobs would cost on a node, as of one version of the node and of the demand.
type quote struct {
	version, epoch int32
	cost           float64 // infinite if they do not fit
}

// mostQuotes bounds the memory that a trace of many different jobs takes.
const mostQuotes = 4 << 20

// place finds the node where a job costs least, or nil if it fits none. Ties go to the first. Its class may be nil.
func (p *Planner) place(a ask, c *class) (best *node, least float64) {
	if len(p.nodes) == 1 && a.Cluster == "" {
		if p.fits(&p.nodes[0], a) {
			best = &p.nodes[0]
		}
		return best, 0
	}
	if c != nil && c.quotes == nil && p.quotes < mostQuotes {
		c.quotes = make([]quote, len(p.nodes))
		p.quotes += len(p.nodes)
	}
	least = math.Inf(1)
	epoch, balanced := p.demandEpoch(), false
	for i := range p.nodes {
		n := &p.nodes[i]
		var cost float64
		if c == nil || c.quotes == nil || p.bars(n, a) {
			cost = p.offer(n, a)
		} else {
			q := &c.quotes[i]
			if q.version != n.version || q.epoch != epoch && !math.IsInf(q.cost, 1) {
				*q = quote{n.version, epoch, p.offer(n, a)}
			}
			cost = q.cost
		}
		switch {
		case math.IsInf(cost, 1):
			continue
		case p.state.Queue.Placement == Random:
			cost = p.lot(a, n, -1)
		case p.balances(a):
			if !balanced {
				p.balance.measure(p.nodes)
				balanced = true
			}
			cost += imbalanceWeight * p.balance.varianceAfter(n, a)
		}
		if cost < least-epsilon/1000 {
			best, least = n, cost
		}
	}
	return best, least
}

// gpusOn gives the best GPUs of a node that a job fits.
func (p *Planner) gpusOn(n *node, a ask) []int {
	p.choose(n, a)
	gpus := append([]int(nil), p.chosen...)
	slices.Sort(gpus)
	return gpus
}

// open lists the GPUs of a node that a job fits, in p.chosen.
func (p *Planner) open(n *node, a ask, barred bool) []int {
	p.chosen = p.chosen[:0]
	for i := range n.gpus {
		g := &n.gpus[i]
		// The first two tests only save time: most GPUs of a busy machine fail one.
		if a.GPUs > 0 && !g.whole && a.Memory.Bytes <= g.room && (!barred || !g.drained) && n.gpuObstacle(g, a) == none {
			p.chosen = append(p.chosen, i)
		}
	}
	return p.chosen
}

// fits reports whether a job can start on a node.
func (p *Planner) fits(n *node, a ask) bool {
	barred := p.bars(n, a)
	return n.serves(&a.Need) && n.hostObstacle(a, barred) == none &&
		len(n.afford(p.open(n, a, barred), a.GPUs, n.budget(a, barred))) == a.GPUs
}

// offer is the cost of a job's best GPUs on a node, which is infinite if it does not fit.
func (p *Planner) offer(n *node, a ask) float64 {
	if !p.choose(n, a) {
		return math.Inf(1)
	}
	return p.cost(n, a, p.chosen)
}

// choose leaves a job's best GPUs on a node in p.chosen, and reports whether they are enough.
func (p *Planner) choose(n *node, a ask) bool {
	barred := p.bars(n, a)
	if !n.serves(&a.Need) || n.hostObstacle(a, barred) != none || len(p.open(n, a, barred)) < a.GPUs {
		return false
	}
	if len(p.chosen) > a.GPUs {
		p.sortChosen(n, a)
	}
	p.chosen = n.afford(p.chosen, a.GPUs, n.budget(a, barred))
	return len(p.chosen) == a.GPUs
}

func (p *Planner) sortChosen(n *node, a ask) {
	placement := p.state.Queue.Placement
	p.costs = slices.Grow(p.costs[:0], len(n.gpus))[:len(n.gpus)]
	for k, i := range p.chosen {
		g := &n.gpus[i]
		switch {
		case placement == Random:
			p.costs[i] = p.lot(a, n, i)
		case k > 0 && g.like(&n.gpus[p.chosen[k-1]]):
			p.costs[i] = p.costs[p.chosen[k-1]]
		case placement == config.MostRoom, placement == config.LeastFragmentation && !a.shares():
			// Nobody knows how much memory a job for a whole GPU needs, so the roomiest is the safest.
			p.costs[i] = -float64(g.room)
		case placement == config.LeastFragmentation, placement == FGD && a.shares():
			p.costs[i] = p.cost(n, a, p.chosen[k:k+1])
		case len(g.claims) == 0 && !g.heldOutside:
			p.costs[i] = float64(g.room + config.TiB) // a small idle GPU is still idle
		default:
			p.costs[i] = float64(g.room)
		}
	}
	slices.SortStableFunc(p.chosen, func(i, j int) int {
		return cmp.Or(cmp.Compare(p.costs[i], p.costs[j]), cmp.Compare(n.gpus[i].load, n.gpus[j].load))
	})
}

// like reports whether no placement could tell two GPUs apart.
func (g *gpu) like(h *gpu) bool {
	return g.room == h.room && g.size == h.size && g.load == h.load && g.idle() == h.idle() && g.Model == h.Model
}

// cost ranks the places that a job fits.
func (p *Planner) cost(n *node, a ask, gpus []int) float64 {
	switch p.state.Queue.Placement {
	case config.LeastFragmentation:
		return p.addedWaste(n, a, gpus)
	case FGD:
		return -p.fgdScore(n, a, gpus)
	case BestFit:
		return -bestFitScore(n, a, gpus)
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
