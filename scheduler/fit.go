package scheduler

import (
	"math"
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
	takenWhole
	inExclusiveUse
	notIdle
	lacksMemory
	tooHot
	overloaded
	busierThanAsked
	tooOccupied
	draining

	atMaxRunning
	atCoreLimit
	lacksCores
	lacksRAM
	heldForDrain
)

// An ask is a job that looks for a place.
type ask struct {
	*Job
	rival *Rival // nil for this queue's
	rank  int    // its place in this queue's order
}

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
func (n *node) suits(g *gpu, a ask) bool {
	return g.named(&a.Need) && (!g.Excluded || a.rival != nil) && (!g.Slice || a.GPUs == 1) &&
		(a.Memory.Bytes <= g.Usable-n.rules.Headroom || g.Usable == 0 && g.Unavailable != "")
}

// gpuObstacle applies the admission rule.
func (n *node) gpuObstacle(g *gpu, a ask) obstacle {
	switch {
	case !n.suits(g, a):
		return unsuited
	case g.Unavailable != "":
		return unavailable
	case g.whole:
		return takenWhole
	case g.Exclusive && (len(g.claims) > 0 || g.attached):
		return inExclusiveUse
	case !a.shares() && (len(g.claims) > 0 || g.heldOutside || g.busyOutside && !a.Urgent):
		return notIdle
	case a.shares() && g.claimFor(&a.Need) > n.roomFor(g, &a.Need):
		return lacksMemory
	case g.Temperature.Known && g.Temperature.Value > n.rules.MaxTemperature:
		return tooHot
	case a.Urgent:
		return none
	case !g.idle() && g.load+a.Util > n.rules.MaxUtil+epsilon:
		return overloaded
	case a.MaxUtil.Known && min(g.busy, 100) > a.MaxUtil.Value:
		return busierThanAsked
	case g.Occupancy.Known && g.Occupancy.Value > n.occupancyLimit(g, &a.Need):
		return tooOccupied
	}
	return none
}

// roomFor is a GPU's room, less the job's own RAM where the two are one.
func (n *node) roomFor(g *gpu, need *Need) config.Bytes {
	if g.Unified {
		return max(0, min(g.room, n.ram)-need.RAM)
	}
	return g.room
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
	running, cpus := n.running+1, n.ownCPUs+need.CPUs
	if also != nil {
		running, cpus = running+1, cpus+also.CPUs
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
func (n *node) hostObstacle(a ask, barred bool) obstacle {
	if a.rival == nil {
		if o := n.limitObstacle(&a.Need, nil); o != none {
			return o
		}
	}
	switch {
	case a.CPUs > 0 && a.CPUs > n.cpus+epsilon && !a.Urgent:
		return lacksCores
	case a.RAM > n.ram:
		return lacksRAM
	case !barred:
		return none
	}
	owner := n.hold.owner
	if a.CPUs > 0 && owner.CPUs > 0 && a.CPUs+owner.CPUs > n.cpus+epsilon || a.RAM > 0 && owner.RAM > 0 && a.RAM+owner.RAM > n.ram ||
		a.rival == nil && owner.rival == nil && n.limitObstacle(&a.Need, owner.Job) != none {
		return heldForDrain
	}
	return none
}

// A budget says how many more GPUs max_gpus allows, and how many idle ones keep_free does.
type budget struct{ fresh, idle int }

// budget counts the GPUs of this queue's own drain as taken, for a job that the drain bars.
func (n *node) budget(a ask, barred bool) budget {
	b := budget{math.MaxInt, math.MaxInt}
	if a.rival != nil || n.limits.MaxGPUs == 0 && n.limits.KeepFree == 0 {
		return b
	}
	var own, idle, kept int
	for i := range n.gpus {
		g := &n.gpus[i]
		keep := barred && g.drained && n.hold.owner.rival == nil && kept < n.hold.owner.GPUs
		if keep {
			kept++
		}
		if g.own || keep {
			own++
		} else if g.idle() && g.Unavailable == "" {
			idle++
		}
	}
	if n.limits.MaxGPUs > 0 {
		b.fresh = n.limits.MaxGPUs - own
	}
	if n.limits.KeepFree > 0 {
		b.idle = idle - n.limits.KeepFree
	}
	return b
}

// allows is false for every GPU once the queue is over max_gpus, so that it falls back under it.
func (b budget) allows(g *gpu) bool {
	return b.fresh >= 0 && (g.own || b.fresh > 0 && (b.idle > 0 || !g.idle() && !g.opened))
}

func (b *budget) spend(g *gpu) {
	if !g.own {
		b.fresh--
	}
	if g.idle() || g.opened {
		b.idle--
	}
}

// afford keeps the first of some GPUs that the budget allows, at most count of them.
func (n *node) afford(gpus []int, count int, b budget) []int {
	kept := gpus[:0]
	for _, i := range gpus {
		if g := &n.gpus[i]; len(kept) < count && b.allows(g) {
			b.spend(g)
			kept = append(kept, i)
		}
	}
	return kept
}

// Fits reports whether a start is still safe in a state that has every claim but its own.
// It leaves out whose turn it is, which the plan has settled.
func Fits(s State, start Start, need Need) bool {
	if start.Node < 0 || start.Node >= len(s.Nodes) || len(start.GPUs) != need.GPUs {
		return false
	}
	var n node
	n.load(&s, start.Node)
	need.Memory = config.Memory{Bytes: start.Memory}
	a := ask{Job: &Job{Need: need}}
	for _, i := range start.GPUs {
		if i < 0 || i >= len(n.gpus) || n.gpuObstacle(&n.gpus[i], a) != none {
			return false
		}
	}
	return n.hostObstacle(a, false) == none && len(n.afford(slices.Clone(start.GPUs), need.GPUs, n.budget(a, false))) == need.GPUs
}
