package scheduler

import (
	"slices"

	"cotenant/config"
)

// imbalanceWeight turns the variance of the clusters' loads into GPUs of waste.
// A job moves the variance by thousandths, so this is large enough to outweigh most differences in waste.
const imbalanceWeight = 100

// lookAheadBudget is how many jobs that are no better lookAhead passes before it stops.
const lookAheadBudget = 10.0

// balance is how full each cluster is.
type balance struct{ clusters []clusterLoad }

type clusterLoad struct {
	name            string
	allocated, gpus float64
}

func (p *Planner) balances(a ask) bool {
	return a.Cluster == AnyCluster && p.state.Queue.Placement == config.LeastFragmentation
}

func (b *balance) measure(nodes []node) {
	for i := range b.clusters {
		b.clusters[i].allocated, b.clusters[i].gpus = 0, 0
	}
	for i := range nodes {
		n := &nodes[i]
		if n.Cluster == "" {
			continue
		}
		if n.cluster == 0 {
			if n.cluster = 1 + slices.IndexFunc(b.clusters, func(c clusterLoad) bool { return c.name == n.Cluster }); n.cluster == 0 {
				b.clusters = append(b.clusters, clusterLoad{name: n.Cluster})
				n.cluster = len(b.clusters)
			}
		}
		c := &b.clusters[n.cluster-1]
		c.gpus += float64(n.working)
		c.allocated += float64(n.working) - n.spare
	}
}

// varianceAfter is the variance of the clusters' allocated fractions once a job has started on a node.
func (b *balance) varianceAfter(n *node, a ask) float64 {
	var count, sum, squares float64
	for i, c := range b.clusters {
		if c.gpus == 0 {
			continue
		}
		if i == n.cluster-1 && a.GPUs > 0 {
			c.allocated += float64(a.GPUs) * portion(&a.Need, n.gpus[0].size)
		}
		load := c.allocated / c.gpus
		count, sum, squares = count+1, sum+load, squares+load*load
	}
	return ratio(squares, count) - ratio(sum*sum, count*count)
}

// lookAhead gives the job to start next, and its node: the one at a rank, or one soon after it that costs less.
// It looks on while it keeps finding better ones. A job that has waited too long is never passed.
func (p *Planner) lookAhead(rank int, n *node, cost float64) (int, *node) {
	first, best := &p.queue[rank], rank
	if !p.balances(p.ask(rank)) || p.strict() || first.GPUs == 0 || p.starves(first.Since) {
		return best, n
	}
	for next, patience := rank+1, lookAheadBudget; next < len(p.queue) && patience > 0 && p.precedence(first.Job, p.queue[next].Job) == 0; next++ {
		if e := &p.queue[next]; e.started || e.lane() != first.lane() {
			continue
		}
		switch there, price := p.find(next); {
		case there == nil || price > cost+epsilon:
			patience--
		case price < cost-epsilon:
			best, n, cost = next, there, price
			patience++
		default:
			patience -= 0.05
		}
	}
	return best, n
}

// guardClusters drains a node for the first starving job of each destination. These drains need no memory of the last plan:
// the node that is nearest to fitting the job stays so, unless another comes nearer.
func (p *Planner) guardClusters() {
	var guarded []string
	for rank := 0; rank < len(p.queue) && p.state.Queue.StarveAfter > 0; rank++ {
		e := &p.queue[rank]
		if e.Cluster == "" || e.GPUs == 0 || e.started || slices.Contains(guarded, e.Cluster) {
			continue
		}
		var h *hold
		if p.starves(e.Since) && p.drainable(rank) {
			h = p.chooseHold(p.ask(rank), p.now)
		}
		if h != nil {
			p.enforce(h)
		}
		if h != nil || p.strict() {
			guarded = append(guarded, e.Cluster)
		}
	}
}
