package scheduler

import (
	"math"
	"slices"

	"cotenant/config"
)

// A node is a Node as it will be once the starts planned so far have happened.
type node struct {
	*Node
	index  int
	rules  *config.Admission
	limits *config.Queue
	gpus   []gpu
	cpus   float64 // unclaimed
	ram    config.Bytes
	// running and ownCPUs count this queue's jobs.
	running int
	ownCPUs float64
	hold    *hold
	// working counts the GPUs that are available, and spare is their room in GPUs.
	working int
	spare   float64

	// version changes whenever the node does.
	version int32
	memos
}

// memos are worked out when they are first needed.
type memos struct {
	kinds   []*kind // of each GPU
	cluster int     // one more than its place in the balance
	// vacant is each GPU without its claims.
	vacant  []gpu
	tallied stamp
	tally   tally
	wasted  float64
}

// A stamp is a version of a node and of the demand.
type stamp struct{ version, epoch int32 }

// A gpu is a GPU as it will be once the starts planned so far have happened.
type gpu struct {
	*GPU
	claims []Claim
	// size is what it offers when it is empty.
	size, room config.Bytes
	// load is the utilisation that is spoken for; busy is what was measured, plus that of jobs still starting.
	load, busy float64
	whole      bool // a claim keeps it to itself
	own        bool // this queue has a claim on it
	// heldOutside and busyOutside are set when outsiders pass the idle thresholds.
	heldOutside, busyOutside bool
	attached                 bool // an outsider has a context on it
	drained                  bool
	// opened is set when it is idle but for a rival's candidate, which may never come.
	opened bool
}

const unlimited = config.Bytes(math.MaxInt64 / 2)

// A cluster has its own rules, so only memory limits what shares its GPUs.
var (
	clusterRules  = config.Admission{MaxUtil: math.Inf(1), MaxOccupancy: 100, MaxTemperature: math.Inf(1)}
	clusterLimits config.Queue
)

// load reads node i of the state, and drops whatever was planned on it.
func (n *node) load(s *State, i int) {
	from := &s.Nodes[i]
	*n = node{Node: from, index: i, rules: &s.Admission, limits: &s.Queue, gpus: n.gpus[:0], cpus: from.CPUs, hold: n.hold, version: n.version, memos: n.memos}
	n.vacant = n.vacant[:0]
	if from.Cluster != "" {
		n.rules, n.limits = &clusterRules, &clusterLimits
	}
	if from.CPUs == 0 {
		n.cpus = math.Inf(1)
	}
	var promised, held config.Bytes
	for _, t := range from.Tenants {
		n.cpus -= t.CPUs
		promised += max(0, t.RAM-t.RAMUse)
		held += max(t.RAM, t.RAMUse)
		if t.Own {
			n.running++
			n.ownCPUs += t.CPUs
		}
	}
	promisedRAM := promised
	n.gpus = slices.Grow(n.gpus, len(from.GPUs))
	for j := range from.GPUs {
		g := viewGPU(&from.GPUs[j], from.GPUs[j].Claims, n.rules)
		if g.Unified {
			g.room = max(0, g.room-promisedRAM)
			for _, c := range g.claims {
				promised += c.promised()
				held += c.Memory
			}
		}
		g.drained = n.hold != nil && slices.Contains(n.hold.gpus, j)
		n.gpus = append(n.gpus, g)
	}
	n.ram = unlimited
	if from.RAM > 0 {
		n.ram = max(0, min(from.RAM-held, from.RAMAvailable.Or(unlimited)-promised))
	}
	n.changed()
}

func (n *node) changed() {
	n.version++
	n.working, n.spare = 0, 0
	for i := range n.gpus {
		if g := &n.gpus[i]; g.Unavailable == "" {
			n.working++
			n.spare += g.free()
		}
	}
}

// free is the share of the GPU that has room.
func (g *gpu) free() float64 {
	if g.room == 0 || g.Exclusive && len(g.claims) > 0 {
		return 0
	}
	return min(1, float64(g.room)/float64(g.size))
}

func viewGPU(from *GPU, claims []Claim, rules *config.Admission) gpu {
	g := gpu{GPU: from, claims: slices.Clip(claims), size: max(0, from.Usable-rules.Headroom)}
	g.room = room(from, claims, rules.Headroom)
	g.load = from.Uncredited
	var outside config.Bytes
	for _, o := range from.Outsiders {
		outside += o.peak()
		g.load += o.Util
		g.attached = g.attached || o.Present
	}
	g.heldOutside, g.busyOutside = outside-from.Desktop() > rules.IdleMemory, g.load > rules.IdleUtil
	if !g.heldOutside {
		// Two jobs of 50% must fit beside a desktop.
		g.size = max(0, g.size-outside)
	}
	g.busy = from.Util.Value
	for i := range claims {
		c := &claims[i]
		g.load += c.Util
		g.whole = g.whole || c.Whole
		g.own = g.own || c.Own
		if c.Use == 0 {
			g.busy += c.Util
		}
	}
	if !from.Util.Known {
		g.busy = g.load
	}
	return g
}

// without is the GPU as it will be when all its claims but those kept have ended.
func (g *gpu) without(kept []Claim, rules *config.Admission) gpu {
	if len(g.Claims) == 0 {
		return viewGPU(g.GPU, kept, rules)
	}
	then := *g.GPU
	then.Free, then.Util, then.Occupancy = then.Usable, config.Maybe[float64]{}, config.Maybe[float64]{}
	// The heat is the running jobs' own.
	then.Temperature = config.Maybe[float64]{}
	return viewGPU(&then, kept, rules)
}

func (g *gpu) idle() bool { return len(g.claims) == 0 && !g.heldOutside && !g.busyOutside }

// claimFor is the memory that a job would claim here, which is zero if it wants the whole GPU.
func (g *gpu) claimFor(need *Need) config.Bytes {
	if need.Memory.Percent > 0 {
		return max(1, config.Bytes(float64(g.size)*need.Memory.Percent/100+epsilon))
	}
	return need.Memory.Bytes
}

func (need *Need) shares() bool { return need.Memory.Bytes > 0 || need.Memory.Percent > 0 }

// take records a start, and returns its claim on each GPU. A percentage of unequal GPUs is one of the smallest.
func (n *node) take(job *Job, gpus []int, user string, own bool) config.Bytes {
	var memory config.Bytes
	for k, i := range gpus {
		if claim := n.gpus[i].claimFor(&job.Need); k == 0 || claim < memory {
			memory = claim
		}
	}
	n.cpus -= job.CPUs
	n.ram -= job.RAM
	if own {
		n.running++
		n.ownCPUs += job.CPUs
	}
	for i := range n.gpus {
		if g := &n.gpus[i]; g.Unified {
			g.room = max(0, g.room-job.RAM)
		}
	}
	for _, i := range gpus {
		g := &n.gpus[i]
		g.opened = !own && (g.opened || g.idle())
		g.claims = append(g.claims, Claim{User: user, Name: job.Name, Own: own, Whole: memory == 0, Memory: memory, Util: job.Util})
		g.room -= memory
		g.load += job.Util
		g.busy += job.Util
		g.own = g.own || own
		if memory == 0 {
			g.whole, g.room = true, 0
		}
		if g.Unified {
			n.ram = max(0, n.ram-memory)
		}
	}
	n.changed()
	return memory
}
