package scheduler

import "math"

// A budget says how many more GPUs max_gpus allows, and how many idle ones keep_free does.
type budget struct{ fresh, idle int }

// budget counts the GPUs of this queue's own drain as taken, for a job that the drain bars.
func (n *node) budget(w waiter, barred bool) budget {
	b := budget{fresh: math.MaxInt, idle: math.MaxInt}
	if w.rival != nil || n.limits.MaxGPUs == 0 && n.limits.KeepFree == 0 {
		return b
	}
	var toKeep int
	if barred && n.drain.owner.rival == nil {
		toKeep = n.drain.owner.GPUs
	}
	var own, idle int
	for i := range n.gpus {
		g := &n.gpus[i]
		switch {
		case g.drained && toKeep > 0:
			toKeep--
			own++
			continue
		case g.own:
			own++
		}
		if (g.idle() || g.lent()) && g.Unavailable == "" && !g.bookedNow() {
			idle++
		}
	}
	if n.limits.MaxGPUs > 0 {
		b.fresh = n.limits.MaxGPUs - own
	}
	if n.limits.KeepFree > 0 && !w.Preemptible {
		b.idle = idle - n.limits.KeepFree
	}
	return b
}

func (b budget) withoutMaxGPUs(n *node) budget {
	b.fresh = len(n.gpus)
	return b
}

// allows is false for every GPU once the queue is over max_gpus, so that it falls back under it.
func (b budget) allows(g *gpu) bool {
	switch {
	case b.fresh < 0:
		return false
	case !g.own && b.fresh == 0:
		return false
	}
	return b.idle > 0 || !g.countsAsIdle()
}

func (b *budget) spend(g *gpu) {
	if !g.own {
		b.fresh--
	}
	if g.countsAsIdle() {
		b.idle--
	}
}

// countsAsIdle holds for a GPU that is only lent. It is false for a booked GPU, which keep_free could not leave to others.
func (g *gpu) countsAsIdle() bool { return (g.idle() || g.opened || g.lent()) && !g.bookedNow() }

// afford keeps the first of some GPUs that the budget allows, at most count of them. It reuses the list's memory.
func (n *node) afford(gpus []int, count int, b budget) []int {
	kept := 0
	for _, i := range gpus {
		g := &n.gpus[i]
		if kept < count && b.allows(g) {
			b.spend(g)
			gpus[kept] = i
			kept++
		}
	}
	return gpus[:kept]
}

// affords reports whether the budget allows so many of some GPUs. It overwrites the list.
func (n *node) affords(gpus []int, count int, b budget) bool {
	return len(n.afford(gpus, count, b)) == count
}
