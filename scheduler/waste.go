package scheduler

// The least-fragmentation placement puts a job where it adds least to the GPUs that can be expected to go unused.
// Three things waste a GPU: a gap too small for the jobs to come, a gap without the cores or RAM to go with it,
// and idle GPUs scattered over nodes. Costs are in GPUs.
const (
	// openingCost is for sharing an idle GPU, which could have served any job and any colleague.
	openingCost = 1.0
	// These two settle near-ties, for the tighter gap and for the kind of GPU that fewer jobs depend on.
	gapWeight      = 0.1
	scarcityWeight = 0.1
	// gangWeight is for an idle GPU that no job for several GPUs could use. A job for one still can.
	gangWeight = 0.2
)

// A tally sums up what is free on a node's GPUs.
type tally struct {
	waste  float64
	useful float64
	idle   int
}

// add counts a GPU that is shared, by its free share. With sign -1 it takes one away.
func (t *tally) add(sign float64, k *kind, free float64) {
	gap := min(cells, int(free*cells+epsilon))
	useful := float64(gap)/cells - k.sliver[gap]
	t.waste += sign * (free - useful)
	t.useful += sign * useful
}

func (t *tally) count(sign int, k *kind, g *gpu) {
	switch {
	case g.whole || g.Unavailable != "" || g.Excluded || g.Exclusive && len(g.claims) > 0:
	case g.idle():
		t.idle += sign
		t.useful += float64(sign)
	default:
		t.add(float64(sign), k, g.free())
	}
}

// total is the waste of a node with so many cores and so much RAM unclaimed.
func (t *tally) total(k *kind, n *node, cpus, ram float64) float64 {
	var stranded float64
	if k.cpus > 0 {
		stranded = max(stranded, t.useful-cpus/k.cpus)
	}
	if k.ram > 0 {
		stranded = max(stranded, t.useful-ram/k.ram)
	}
	var scattered float64
	for _, g := range k.gangs {
		if g.gpus <= len(n.gpus) {
			scattered += g.share * float64(t.idle%g.gpus)
		}
	}
	return t.waste + stranded + scattered
}

func (d *demand) addedWaste(n *node, w waiter, gpus []int) float64 {
	if len(n.gpus) == 0 {
		return -float64(len(d.nodes)) // a node without GPUs can strand none
	}
	first := d.kindOf(n, 0)
	current := stamp{version: n.version, epoch: first.epoch}
	if n.tallied != current {
		n.tallied = current
		n.tally = tally{}
		for i := range n.gpus {
			n.tally.count(1, d.kindOf(n, i), &n.gpus[i])
		}
		n.wasted = n.tally.total(first, n, n.cpus, float64(n.ram))
	}
	after := n.tally
	var cost float64
	for _, i := range gpus {
		g := &n.gpus[i]
		k := d.kindOf(n, i)
		taken := portion(&w.Need, g.size)
		after.count(-1, k, g)
		cost += scarcityWeight * k.scarcity * taken
		if !w.shares() {
			continue
		}
		cost += gapWeight * g.free()
		if g.idle() {
			cost += openingCost
		}
		if !g.Exclusive {
			after.add(1, k, max(0, g.free()-taken))
		}
	}
	return cost + after.total(first, n, n.cpus-w.CPUs, float64(n.ram-w.RAM)) - n.wasted
}
