package replay

import (
	"slices"

	"cotenant/config"
	"cotenant/scheduler"
)

// gauges measure the nodes as they are now, in GPUs, by one rule for every placement.
type gauges struct {
	state *scheduler.State
	// typical are the commonest jobs of the whole trace that use GPUs.
	typical []scheduler.Demand
	nodes   []level
	total   level
	gpus    float64
	// largest is what the largest GPU offers.
	largest   config.Bytes
	clusters  []clusterLevel
	clusterOf []int
	gaps      []float64
}

type level struct{ allocated, fragments float64 }

type clusterLevel struct {
	name            string
	allocated, gpus float64
}

const mostTypical = 100

func newGauges(state *scheduler.State, demand []scheduler.Demand) gauges {
	g := gauges{state: state, nodes: make([]level, len(state.Nodes)), clusterOf: make([]int, len(state.Nodes)), largest: 1}
	g.typical = slices.DeleteFunc(slices.Clone(demand), func(d scheduler.Demand) bool { return d.GPUs == 0 })
	g.typical = g.typical[:min(len(g.typical), mostTypical)]
	for i := range state.Nodes {
		node := &state.Nodes[i]
		at := slices.IndexFunc(g.clusters, func(c clusterLevel) bool { return c.name == node.Cluster })
		if at < 0 {
			at = len(g.clusters)
			g.clusters = append(g.clusters, clusterLevel{name: node.Cluster})
		}
		g.clusterOf[i] = at
		g.clusters[at].gpus += float64(len(node.GPUs))
		g.gpus += float64(len(node.GPUs))
		for j := range node.GPUs {
			g.largest = max(g.largest, g.offer(node, j))
		}
		g.measure(i)
	}
	return g
}

// offer is the most that can be claimed on a GPU.
func (g *gauges) offer(node *scheduler.Node, gpu int) config.Bytes {
	if node.Cluster != "" {
		return node.GPUs[gpu].Usable
	}
	return max(1, node.GPUs[gpu].Usable-g.state.Admission.Headroom)
}

// portion is the share that a job takes of each of its GPUs, if they offer so much.
func portion(need *scheduler.Need, offer config.Bytes) float64 {
	switch {
	case need.Memory.Percent > 0:
		return need.Memory.Percent / 100
	case need.Memory.Bytes > 0:
		return float64(need.Memory.Bytes) / float64(offer)
	}
	return 1
}

// size is a job's demand in GPUs.
func (g *gauges) size(need *scheduler.Need) float64 {
	return float64(need.GPUs) * portion(need, g.largest)
}

func (g *gauges) measure(i int) {
	node := &g.state.Nodes[i]
	var now level
	g.gaps = g.gaps[:0]
	for j := range node.GPUs {
		var taken float64
		for _, c := range node.GPUs[j].Claims {
			taken += float64(c.Memory) / float64(g.offer(node, j))
			if c.Whole {
				taken = 1
			}
		}
		now.allocated += taken
		g.gaps = append(g.gaps, max(0, 1-taken))
	}
	now.fragments = g.fragments(node, float64(len(node.GPUs))-now.allocated)
	g.total.allocated += now.allocated - g.nodes[i].allocated
	g.total.fragments += now.fragments - g.nodes[i].fragments
	g.clusters[g.clusterOf[i]].allocated += now.allocated - g.nodes[i].allocated
	g.nodes[i] = now
}

// fragments is how much of a node's free GPUs a typical job could not use: the gaps that are too small for it,
// or all of them if it does not fit the node.
func (g *gauges) fragments(node *scheduler.Node, free float64) float64 {
	const epsilon = 1e-6
	if free < epsilon || len(g.typical) == 0 {
		return 0
	}
	cpus := node.CPUs
	for _, t := range node.Tenants {
		cpus -= t.CPUs
	}
	var usable, jobs float64
	for i := range g.typical {
		d := &g.typical[i]
		jobs += float64(d.Count)
		if node.CPUs > 0 && d.CPUs > cpus+epsilon || len(d.Models) > 0 && !slices.Contains(d.Models, node.GPUs[0].Model) {
			continue
		}
		var fitting int
		var room float64
		for j, gap := range g.gaps {
			if gap+epsilon >= portion(&d.Need, g.offer(node, j)) {
				fitting++
				room += gap
			}
		}
		if fitting >= d.GPUs {
			usable += float64(d.Count) * room
		}
	}
	return max(0, free-usable/jobs)
}

// variance is that of the clusters' allocated fractions, and unknown with fewer than two.
func (g *gauges) variance() config.Maybe[float64] {
	var count, sum, squares float64
	for _, c := range g.clusters {
		if c.gpus > 0 {
			load := c.allocated / c.gpus
			count++
			sum += load
			squares += load * load
		}
	}
	if count < 2 {
		return config.Maybe[float64]{}
	}
	return config.Known(max(0, squares/count-sum*sum/count/count))
}
