package scheduler

// imbalanceWeight turns the variance of the clusters' loads into GPUs of waste.
// A job moves the variance by thousandths, so this is large enough to outweigh most differences in waste.
const imbalanceWeight = 100

// balance is how full each cluster is.
type balance struct{ clusters []clusterLoad }

type clusterLoad struct {
	name            string
	allocated, gpus float64
}

func (b *balance) measure(nodes []node) {
	for i := range b.clusters {
		b.clusters[i].allocated = 0
		b.clusters[i].gpus = 0
	}
	for i := range nodes {
		n := &nodes[i]
		if n.Cluster == "" {
			continue
		}
		if n.cluster == 0 {
			n.cluster = 1 + b.find(n.Cluster)
		}
		c := &b.clusters[n.cluster-1]
		c.gpus += float64(n.working)
		c.allocated += float64(n.working) - n.spare
	}
}

// find gives a cluster's index, and adds the cluster if it is new.
func (b *balance) find(name string) int {
	for i, c := range b.clusters {
		if c.name == name {
			return i
		}
	}
	b.clusters = append(b.clusters, clusterLoad{name: name})
	return len(b.clusters) - 1
}

// varianceAfter is the variance of the clusters' allocated fractions once a job has started on a node.
func (b *balance) varianceAfter(n *node, w waiter) float64 {
	var count, sum, squares float64
	for i, c := range b.clusters {
		if c.gpus == 0 {
			continue
		}
		if i == n.cluster-1 && w.GPUs > 0 {
			c.allocated += float64(w.GPUs) * portion(&w.Need, n.gpus[0].size)
		}
		load := c.allocated / c.gpus
		count++
		sum += load
		squares += load * load
	}
	return ratio(squares, count) - ratio(sum*sum, count*count)
}
