package scheduler

import (
	"cotenant/config"
)

// demand is the jobs to expect: a mean of the history and of the waiting queue.
type demand struct {
	state *State
	nodes []node
	queue *queue

	// epoch changes whenever the weights do.
	epoch int32
	plan  int
	// fromHistoryAlone is set when the queue has no part in the weights, so that they hold for the next plan too.
	fromHistoryAlone bool
	needs            []weightedNeed
	kinds            []*kind
}

type weightedNeed struct {
	*Need
	weight float64
}

// waitingWeighed bounds the cost of a long queue, whose far end says little about what starts next.
const waitingWeighed = 256

// update brings the demand up to date, and returns its epoch.
func (d *demand) update() int32 {
	if d.plan != d.queue.plan {
		d.plan = d.queue.plan
		d.weigh()
	}
	return d.epoch
}

func (d *demand) weigh() {
	// A job that waits alone is the one being placed, and says nothing of those to come.
	withQueue := len(d.queue.entries) > 1 && d.state.Queue.Placement == config.LeastFragmentation
	if d.fromHistoryAlone && !withQueue {
		return
	}
	d.epoch++
	d.fromHistoryAlone = !withQueue
	d.needs = d.needs[:0]
	d.weighHistory()
	if withQueue {
		d.weighQueue()
	}
}

func (d *demand) weighHistory() {
	history := d.state.History
	var total int
	for i := range history {
		total += max(0, history[i].Count)
	}
	for i := range history {
		if h := &history[i]; h.Count > 0 {
			d.needs = append(d.needs, weightedNeed{Need: &h.Need, weight: float64(h.Count) / float64(total)})
		}
	}
}

func (d *demand) weighQueue() {
	count := min(len(d.queue.entries), waitingWeighed)
	for rank := range count {
		c := d.queue.classOf(rank)
		if c.inDemand == 0 {
			d.needs = append(d.needs, weightedNeed{Need: &c.need})
			c.inDemand = len(d.needs)
		}
		d.needs[c.inDemand-1].weight += 1 / float64(count)
	}
}

// kindOf gives a GPU's kind, with the demand as it is now.
func (d *demand) kindOf(n *node, i int) *kind {
	if n.kinds == nil {
		d.sortIntoKinds()
	}
	k := n.kinds[i]
	epoch := d.update()
	if k.epoch == epoch {
		return k
	}
	k.epoch = epoch
	if d.state.Queue.Placement == FGD {
		k.learnTypical(d.needs)
	} else {
		k.learn(d)
	}
	return k
}

func (d *demand) sortIntoKinds() {
	for i := range d.nodes {
		n := &d.nodes[i]
		n.kinds = make([]*kind, len(n.gpus))
		for j := range n.GPUs {
			n.kinds[j] = d.findKind(n, &n.GPUs[j])
			n.kinds[j].count++
		}
	}
}

// findKind adds the kind if it is new.
func (d *demand) findKind(n *node, g *GPU) *kind {
	remote := n.Cluster != ""
	for _, k := range d.kinds {
		if k.model == g.Model && k.usable == g.Usable && k.remote == remote {
			return k
		}
	}
	k := &kind{model: g.Model, usable: g.Usable, remote: remote, size: max(1, g.Usable-n.rules.Headroom)}
	d.kinds = append(d.kinds, k)
	return k
}

// crowding is how many times more a job weighs on the GPUs that it can use than if it could use all; zero if it can.
func (d *demand) crowding(k *kind, need *Need) float64 {
	var all, usable int
	for _, other := range d.kinds {
		if other.remote != k.remote {
			continue
		}
		all += other.count
		if other.serves(need) {
			usable += other.count
		}
	}
	if usable == all {
		return 0
	}
	return float64(all) / float64(usable)
}
