package scheduler

import (
	"math"
	"slices"

	"cotenant/config"
)

// demand is the jobs to expect: a mean of the history and of the waiting queue.
type demand struct {
	// epoch changes whenever the shares do.
	epoch int32
	plan  int
	// lasting is set when the shares come from the history alone, so that they hold for the next plan too.
	lasting bool
	shares  []share
	kinds   []*kind
}

type share struct {
	*Need
	weight float64
}

// waitingWeighed bounds the cost of a long queue, whose far end says little about what starts next.
const waitingWeighed = 256

// demandEpoch brings the demand up to date.
func (p *Planner) demandEpoch() int32 {
	d := &p.demand
	if d.plan == p.plan {
		return d.epoch
	}
	d.plan = p.plan
	// A job that waits alone is the one being placed, and says nothing of those to come.
	withQueue := len(p.queue) > 1 && p.state.Queue.Placement == config.LeastFragmentation
	if d.lasting && !withQueue {
		return d.epoch
	}
	d.epoch++
	d.lasting, d.shares = !withQueue, d.shares[:0]
	var total int
	for _, h := range p.state.History {
		total += max(0, h.Count)
	}
	for i := range p.state.History {
		if h := &p.state.History[i]; h.Count > 0 {
			d.shares = append(d.shares, share{&h.Need, float64(h.Count) / float64(total)})
		}
	}
	if withQueue {
		count := min(len(p.queue), waitingWeighed)
		for rank := range count {
			c := p.classOf(rank)
			if c.weighed == 0 {
				d.shares = append(d.shares, share{Need: &c.need})
				c.weighed = len(d.shares)
			}
			d.shares[c.weighed-1].weight += 1 / float64(count)
		}
	}
	return d.epoch
}

// cells is how finely a GPU's memory is cut, to look up what a gap is worth.
const cells = 200

// A kind is the GPUs of one model and size, and the demand as they see it. Amounts of GPU memory are shares of one GPU.
type kind struct {
	model  string
	usable config.Bytes
	remote bool
	size   config.Bytes
	count  int

	epoch int32
	// sliver is how much of a gap of so many cells can be expected to stay unused.
	sliver [cells + 1]float64
	// cpus and ram are what jobs ask for with each GPU's worth of memory.
	cpus, ram float64
	gangs     []gang
	// scarcity is how much of the kind is wanted by jobs that cannot use every kind.
	scarcity float64
	typical  []typicalJob // for FGD
}

// A gang is the jobs that need several GPUs of one node, and their share of the GPUs asked for.
type gang struct {
	gpus  int
	share float64
}

func (k *kind) serves(need *Need) bool {
	return need.GPUs > 0 && k.remote == (need.Cluster != "") && need.Memory.Bytes <= k.size &&
		(len(need.Models) == 0 || slices.Contains(need.Models, k.model))
}

// portion is the share of one GPU that a job takes.
func portion(need *Need, size config.Bytes) float64 {
	switch {
	case need.Memory.Percent > 0:
		return need.Memory.Percent / 100
	case need.Memory.Bytes > 0 && need.Memory.Bytes < size:
		return float64(need.Memory.Bytes) / float64(size)
	}
	return 1
}

// kindOf gives a GPU's kind, with the demand as it is now.
func (p *Planner) kindOf(n *node, i int) *kind {
	if n.kinds == nil {
		p.sortIntoKinds()
	}
	k := n.kinds[i]
	if epoch := p.demandEpoch(); k.epoch != epoch {
		if k.epoch = epoch; p.state.Queue.Placement == FGD {
			k.learnTypical(p.demand.shares)
		} else {
			k.learn(&p.demand)
		}
	}
	return k
}

func (p *Planner) sortIntoKinds() {
	d := &p.demand
	for i := range p.nodes {
		n := &p.nodes[i]
		n.kinds = make([]*kind, len(n.gpus))
		for j, g := range n.GPUs {
			remote := n.Cluster != ""
			at := slices.IndexFunc(d.kinds, func(k *kind) bool { return k.model == g.Model && k.usable == g.Usable && k.remote == remote })
			if at < 0 {
				at = len(d.kinds)
				d.kinds = append(d.kinds, &kind{model: g.Model, usable: g.Usable, remote: remote, size: max(1, g.Usable-n.rules.Headroom)})
			}
			n.kinds[j] = d.kinds[at]
			n.kinds[j].count++
		}
	}
}

func (k *kind) learn(d *demand) {
	k.cpus, k.ram, k.scarcity, k.gangs = 0, 0, 0, k.gangs[:0]
	var sizes [cells + 1]float64
	var all, served float64
	for _, s := range d.shares {
		gpus := s.weight * float64(s.GPUs) * portion(s.Need, k.size)
		if all += gpus; !k.serves(s.Need) {
			continue
		}
		served += gpus
		k.cpus += s.weight * s.CPUs
		k.ram += s.weight * float64(s.RAM)
		k.scarcity += gpus * d.crowding(k, s.Need)
		if s.shares() {
			sizes[min(cells, max(1, int(math.Ceil(portion(s.Need, k.size)*cells-epsilon))))] += s.weight
		}
		if s.GPUs > 1 {
			k.addGang(s.GPUs, gpus)
		}
	}
	k.cpus, k.ram, k.scarcity = ratio(k.cpus, served), ratio(k.ram, served), ratio(k.scarcity, all)
	weight := gangWeight
	if d.lasting && !k.remote {
		// No such job waits, and no balancing of clusters pulls jobs apart, so this need only break ties.
		weight /= 100
	}
	for i := range k.gangs {
		k.gangs[i].share *= weight / served
	}
	k.learnSlivers(&sizes)
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func (k *kind) addGang(gpus int, share float64) {
	if at := slices.IndexFunc(k.gangs, func(g gang) bool { return g.gpus == gpus }); at >= 0 {
		k.gangs[at].share += share
	} else {
		k.gangs = append(k.gangs, gang{gpus, share})
	}
}

// crowding is how many times more a job weighs on the GPUs that it can use than if it could use all; zero if it can.
func (d *demand) crowding(k *kind, need *Need) float64 {
	var all, usable int
	for _, other := range d.kinds {
		if other.remote != k.remote {
			continue
		}
		if all += other.count; other.serves(need) {
			usable += other.count
		}
	}
	if usable == all {
		return 0
	}
	return float64(all) / float64(usable)
}

// lastChance is the odds, against those of any job coming, that a gap is never offered another.
const lastChance = 0.1

// learnSlivers follows each gap as jobs drawn from the demand fill it, and notes what is left at the end.
func (k *kind) learnSlivers(sizes *[cells + 1]float64) {
	var total float64
	var asked [cells]int
	count := 0
	for size, weight := range sizes {
		if weight > 0 {
			total += weight
			asked[count] = size
			count++
		}
	}
	stop := max(lastChance*total, epsilon)
	for gap := range k.sliver {
		left, odds := stop*float64(gap)/cells, stop
		for _, size := range asked[:count] {
			if size > gap {
				break
			}
			left += sizes[size] * k.sliver[gap-size]
			odds += sizes[size]
		}
		k.sliver[gap] = left / odds
	}
}
