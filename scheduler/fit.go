package scheduler

import (
	"slices"

	"cotenant/config"
)

// epsilon keeps sums of fractions, such as ten times 0.1 cores, from missing a limit that they meet.
const epsilon = 1e-6

// An obstacle keeps a job off a GPU or a node. Of a GPU's, a later one leaves the job nearer to starting.
type obstacle int

const (
	none obstacle = iota

	unsuited
	unavailable
	booked
	takenWhole
	inExclusiveUse
	notIdle
	lacksMemory
	tooHot
	overloaded
	busierThanAsked
	tooOccupied
	awaitsMeasuring
	draining
	beingCleared

	atMaxRunning
	atCoreLimit
	lacksCores
	lacksRAM
	keptForDrain
	keptForClearing
)

// serves reports whether a job may be sent to a node at all.
func (n *Node) serves(need *Need) bool {
	if need.Cluster == AnyCluster {
		return n.Cluster != ""
	}
	return need.Cluster == n.Cluster
}

// named reports whether a GPU is among those that a job asks for.
func (g *GPU) named(need *Need) bool {
	return (len(need.On) == 0 || slices.Contains(need.On, g.UUID)) && (len(need.Models) == 0 || slices.Contains(need.Models, g.Model))
}

// suits reports whether a GPU could ever serve a job. One that has never answered may be of any size.
func (n *node) suits(g *gpu, w waiter) bool {
	if g.Excluded && w.rival == nil || g.Slice && w.GPUs != 1 {
		return false
	}
	return g.named(&w.Need) && (w.Memory.Bytes <= g.Usable-n.rules.Headroom || g.sizeUnknown())
}

func (g *GPU) sizeUnknown() bool { return g.Usable == 0 && g.Unavailable != "" }

// gpuObstacle applies the admission rule.
func (n *node) gpuObstacle(g *gpu, w waiter) obstacle {
	switch {
	case !n.suits(g, w):
		return unsuited
	case g.Unavailable != "":
		return unavailable
	case g.barring(w) != nil:
		return booked
	case g.whole:
		return takenWhole
	case g.Exclusive && (len(g.claims) > 0 || g.attached):
		return inExclusiveUse
	case w.Preemptible && slices.ContainsFunc(g.Outsiders, func(o Outsider) bool { return o.Newcomer }):
		return notIdle
	}
	if o := n.memoryObstacle(g, w); o != none {
		return o
	}
	switch {
	case g.Temperature.Known && g.Temperature.Value > n.rules.MaxTemperature:
		return tooHot
	case n.keeping(g, w) != nil:
		return beingCleared
	case w.Urgent:
		return none
	case g.unmeasured && !w.JoinsUnmeasured:
		return awaitsMeasuring
	case !g.idle() && g.load+w.Util > n.rules.MaxUtil+epsilon:
		return overloaded
	case w.MaxUtil.Known && min(g.busy, 100) > w.MaxUtil.Value:
		return busierThanAsked
	case g.Occupancy.Known && g.Occupancy.Value > n.occupancyLimit(g, &w.Need):
		return tooOccupied
	}
	return none
}

// roomFor is a GPU's room, less the job's own RAM where the two are one.
func (n *node) roomFor(g *gpu, need *Need) config.Bytes {
	if g.Unified {
		return max(0, min(g.room, n.ram)-need.RAM)
	}
	return g.roomOf(need)
}

func (n *node) occupancyLimit(g *gpu, need *Need) float64 {
	limit := need.MaxOccupancy.Or(100)
	if g.idle() {
		return limit // the reading may be that of a job that has just ended
	}
	return min(limit, n.rules.MaxOccupancy)
}

// limitObstacle applies this queue's own limits on jobs and cores, as if it also ran another job.
func (n *node) limitObstacle(need *Need, also *Job) obstacle {
	running := n.running + 1
	cpus := n.ownCPUs + need.CPUs
	if also != nil {
		running++
		cpus += also.CPUs
	}
	switch {
	case need.Urgent:
		return none
	case n.limits.MaxRunning > 0 && running > n.limits.MaxRunning:
		return atMaxRunning
	case n.limits.CPUs > 0 && need.CPUs > 0 && cpus > n.limits.CPUs+epsilon:
		return atCoreLimit
	}
	return none
}

// hostObstacle checks all but the GPUs. A job that a drain bars must leave the drain's job its share of the host too.
func (n *node) hostObstacle(w waiter, barred bool) obstacle {
	if w.rival == nil {
		if o := n.limitObstacle(&w.Need, nil); o != none {
			return o
		}
	}
	switch {
	case w.CPUs > 0 && w.CPUs > n.cpus+epsilon && !w.Urgent:
		return lacksCores
	case w.RAM > n.ram:
		return lacksRAM
	case barred && !n.leavesHostFor(w, n.drain.owner):
		return keptForDrain
	case w.Preemptible && len(n.clearings) > 0:
		return keptForClearing
	}
	return none
}

// leavesHostFor reports whether a job would leave another its cores, its RAM and its place under the queue's limits.
func (n *node) leavesHostFor(w, other waiter) bool {
	switch {
	case w.CPUs > 0 && other.CPUs > 0 && w.CPUs+other.CPUs > n.cpus+epsilon:
		return false
	case w.RAM > 0 && other.RAM > 0 && w.RAM+other.RAM > n.ram:
		return false
	case w.rival != nil || other.rival != nil:
		return true
	}
	return n.limitObstacle(&w.Need, other.Job) == none
}

// appendOpen adds the GPUs that a job fits to a list.
func (n *node) appendOpen(gpus []int, w waiter, barred bool) []int {
	if w.GPUs <= 0 {
		return gpus
	}
	for i := range n.gpus {
		g := &n.gpus[i]
		// The first two tests only save time: most GPUs of a busy machine fail one.
		if g.whole || w.Memory.Bytes > g.room+g.borrowable || barred && g.drained {
			continue
		}
		if n.gpuObstacle(g, w) == none {
			gpus = append(gpus, i)
		}
	}
	return gpus
}

// usualGPUs is as many as a list of a node's GPUs holds without an allocation.
const usualGPUs = 16

// fits reports whether a job can start on the node.
func (n *node) fits(w waiter) bool {
	barred := n.bars(w)
	if !n.serves(&w.Need) || n.hostObstacle(w, barred) != none {
		return false
	}
	open := n.appendOpen(make([]int, 0, usualGPUs), w, barred)
	return n.affords(open, w.GPUs, n.budget(w, barred))
}

// Fits reports whether a start is still safe in a state that has every claim but its own.
// It leaves out whose turn it is, which the plan has settled.
func Fits(s State, start Start, need Need) bool {
	if start.Node < 0 || start.Node >= len(s.Nodes) || len(start.GPUs) != need.GPUs {
		return false
	}
	var n node
	n.load(&s, start.Node)
	need = need.keepsTo(start.Memory)
	w := waiter{Job: &Job{Need: need}}
	for _, i := range start.GPUs {
		if i < 0 || i >= len(n.gpus) || n.gpuObstacle(&n.gpus[i], w) != none {
			return false
		}
	}
	return n.hostObstacle(w, false) == none && n.affords(slices.Clone(start.GPUs), need.GPUs, n.budget(w, false))
}
