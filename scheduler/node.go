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
	drain   *drain // in force here, or nil
	// clearings are those in force here, of all queues.
	clearings []clearing
	// working counts the GPUs that are available, and spare is their room in GPUs.
	working int
	spare   float64

	// version changes whenever the node does.
	version int32
	nodeCache
}

// A nodeCache has what is worked out when it is first needed.
type nodeCache struct {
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

const unlimited = config.Bytes(math.MaxInt64 / 2)

// A cluster has its own rules, so only memory limits what shares its GPUs.
var (
	clusterRules  = config.Admission{MaxUtil: math.Inf(1), MaxOccupancy: 100, MaxTemperature: math.Inf(1)}
	clusterLimits config.Queue
)

func loadNodes(s *State) []node {
	nodes := make([]node, len(s.Nodes))
	for i := range nodes {
		nodes[i].load(s, i)
	}
	return nodes
}

// load reads node i of the state, and drops whatever was planned on it.
func (n *node) load(s *State, i int) {
	from := &s.Nodes[i]
	*n = node{
		Node:   from,
		index:  i,
		rules:  &s.Admission,
		limits: &s.Queue,
		cpus:   from.CPUs,

		gpus:      slices.Grow(n.gpus[:0], len(from.GPUs)),
		drain:     n.drain,
		clearings: n.clearings,
		version:   n.version,
		nodeCache: n.nodeCache,
	}
	n.vacant = n.vacant[:0]
	if from.Cluster != "" {
		n.rules = &clusterRules
		n.limits = &clusterLimits
	}
	if from.CPUs == 0 {
		n.cpus = math.Inf(1)
	}
	ram := n.loadTenants()
	ram = n.loadGPUs(ram)
	n.ram = unlimited
	if from.RAM > 0 {
		n.ram = max(0, min(from.RAM-ram.held, from.RAMAvailable.Or(unlimited)-ram.promised))
	}
	n.changed()
}

// claimedRAM is what jobs hold of the host's RAM, and the part of that which they have yet to take.
type claimedRAM struct{ held, promised config.Bytes }

func (n *node) loadTenants() claimedRAM {
	var ram claimedRAM
	for _, t := range n.Tenants {
		n.cpus -= t.CPUs
		ram.promised += max(0, t.RAM-t.RAMUse)
		ram.held += max(t.RAM, t.RAMUse)
		if t.Own {
			n.running++
			n.ownCPUs += t.CPUs
		}
	}
	return ram
}

// loadGPUs returns the tenants' RAM with the claims on unified memory added.
func (n *node) loadGPUs(tenants claimedRAM) claimedRAM {
	ram := tenants
	for i := range n.GPUs {
		g := viewGPU(&n.GPUs[i], n.GPUs[i].Claims, n.rules)
		if g.Unified {
			g.room = max(0, g.room-tenants.promised)
			for _, c := range g.claims {
				ram.promised += c.promised()
				ram.held += c.Memory
			}
		}
		g.drained = n.drain.covers(i)
		n.gpus = append(n.gpus, g)
	}
	return ram
}

func (n *node) changed() {
	n.version++
	n.working = 0
	n.spare = 0
	for i := range n.gpus {
		if g := &n.gpus[i]; g.Unavailable == "" {
			n.working++
			n.spare += g.free()
		}
	}
}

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
		unmeasured := job.UtilGuessed || job.triedOn(g)
		g.add(Claim{
			User: user, Name: job.Name, Own: own, Whole: memory == 0, Memory: memory, Util: job.Util,
			Unmeasured: unmeasured, Preemptible: job.Preemptible,
		})
		if g.Unified {
			n.ram = max(0, n.ram-memory)
		}
	}
	n.changed()
	return memory
}
