package scheduler

import (
	"cmp"
	"slices"

	"cotenant/config"
)

// place finds the best node for a job, and its GPUs there. The node is nil if the job fits none.
func (p *planner) place(a ask) (*node, []int) {
	var best *node
	var least float64
	var gpus []int
	for i := range p.nodes {
		n := &p.nodes[i]
		if cost, ok := p.offer(n, a); ok && (best == nil || cost < least) {
			best, least, gpus = n, cost, append(gpus[:0], p.chosen...)
		}
	}
	slices.Sort(gpus)
	return best, gpus
}

// open lists the GPUs of a node that a job fits, in p.chosen.
func (p *planner) open(n *node, a ask, barred bool) []int {
	p.chosen = p.chosen[:0]
	for i := range n.gpus {
		if g := &n.gpus[i]; a.GPUs > 0 && n.gpuObstacle(g, a) == none && (!barred || !g.drained) {
			p.chosen = append(p.chosen, i)
		}
	}
	return p.chosen
}

// fits reports whether a job can start on a node.
func (p *planner) fits(n *node, a ask) bool {
	barred := p.bars(n, a)
	return n.serves(&a.Need) && n.hostObstacle(a, barred) == none &&
		len(n.afford(p.open(n, a, barred), a.GPUs, n.budget(a, barred))) == a.GPUs
}

// offer leaves a job's best GPUs on a node in p.chosen, and gives their cost.
func (p *planner) offer(n *node, a ask) (cost float64, ok bool) {
	barred := p.bars(n, a)
	if !n.serves(&a.Need) || n.hostObstacle(a, barred) != none || len(p.open(n, a, barred)) < a.GPUs {
		return 0, false
	}
	sign := 1.0
	if p.Queue.Placement == config.MostRoom {
		sign = -1
	}
	slices.SortStableFunc(p.chosen, func(i, j int) int {
		g, h := &n.gpus[i], &n.gpus[j]
		return int(sign) * cmp.Or(cmp.Compare(g.room, h.room), cmp.Compare(h.load, g.load))
	})
	p.chosen = n.afford(p.chosen, a.GPUs, n.budget(a, barred))
	for _, i := range p.chosen {
		cost += sign * float64(n.gpus[i].room)
	}
	return cost, len(p.chosen) == a.GPUs
}

type demand struct{}
