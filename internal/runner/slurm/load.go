package slurm

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"cotenant/config"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

// Slurm does not know how much memory a GPU has. Without gpu_memory, only fractions of this size are planned with.
const nominalMemory = config.TiB

// A load is a cluster's nodes and what is allocated on them.
type load struct {
	nodes      []node
	partitions []string
	pending    int // everyone's jobs
	gpuMemory  config.Bytes
}

type node struct {
	name, trouble  string
	cpus, usedCPUs int
	ram, usedRAM   config.Bytes
	gpus           []gpu
	shards         int   // on each GPU
	sharedOn       []int // GPUs with shards in use, whose number only the jobs tell
}

type gpu struct {
	model  string
	whole  bool
	shards int // in use
}

// An allocation is a need in Slurm's terms. It has GPUs or shards, never both.
type allocation struct {
	gpus, shards int
	cpus         int // 0 for the cluster's default, as with ram
	ram          config.Bytes
}

func (l *load) clone() load {
	copied := *l
	copied.nodes = slices.Clone(l.nodes)
	for i := range copied.nodes {
		copied.nodes[i].gpus = slices.Clone(l.nodes[i].gpus)
	}
	return copied
}

func (l *load) size() config.Bytes { return cmp.Or(l.gpuMemory, nominalMemory) }

// shards is the finest cut of any node, so that a number of them is enough on every node.
func (l *load) shards() (most int) {
	for _, n := range l.nodes {
		most = max(most, n.shards)
	}
	return most
}

// allocations gives the ways to ask for a need, the best first.
func (l *load) allocations(need scheduler.Need) []allocation {
	whole := allocation{gpus: need.GPUs, cpus: int(math.Ceil(need.CPUs)), ram: need.RAM}
	fraction := need.Memory.Percent / 100
	if l.gpuMemory > 0 && need.Memory.Bytes > 0 {
		fraction = float64(need.Memory.Bytes) / float64(l.gpuMemory)
	}
	cut := l.shards()
	if need.GPUs != 1 || fraction == 0 || fraction > 1 || cut == 0 {
		return []allocation{whole}
	}
	shared := whole
	shared.gpus = 0
	const roundingError = 1e-6
	exact := fraction * float64(cut)
	shared.shards = max(1, int(math.Ceil(exact-roundingError)))
	return []allocation{shared, whole}
}

// take allocates a need where Slurm is likely to, and returns what to ask for, whether it fits now or not.
func (l *load) take(need scheduler.Need) (_ allocation, fits bool) {
	allocations := l.allocations(need)
	for _, asked := range allocations {
		for i := range l.nodes {
			n := &l.nodes[i]
			if n.fits(asked) {
				n.take(asked)
				return asked, true
			}
		}
	}
	return allocations[0], false
}

func (n *node) fits(asked allocation) bool {
	switch {
	case n.trouble != "":
		return false
	case n.usedCPUs+max(1, asked.cpus) > n.cpus:
		return false
	case asked.ram > 0 && n.usedRAM+asked.ram > n.ram:
		return false
	case asked.shards > 0:
		return n.gpuWithShards(asked.shards) != nil
	}
	return len(n.idleGPUs(asked.gpus)) == asked.gpus
}

// take is for an allocation that fits.
func (n *node) take(asked allocation) {
	n.usedCPUs += max(1, asked.cpus)
	n.usedRAM += asked.ram
	for _, i := range n.idleGPUs(asked.gpus) {
		n.gpus[i].whole = true
	}
	if asked.shards > 0 {
		n.gpuWithShards(asked.shards).shards += asked.shards
	}
}

// gpuWithShards is the first that has so many free, or nil.
func (n *node) gpuWithShards(free int) *gpu {
	for i := range n.gpus {
		g := &n.gpus[i]
		if !g.whole && g.shards+free <= n.shards {
			return g
		}
	}
	return nil
}

func (n *node) idleGPUs(most int) (idle []int) {
	for i, g := range n.gpus {
		if !g.whole && g.shards == 0 && len(idle) < most {
			idle = append(idle, i)
		}
	}
	return idle
}

func (n *node) allocated(g gpu) float64 {
	if g.whole {
		return 1
	}
	return min(1, float64(g.shards)/float64(max(1, n.shards)))
}

// plannable gives the nodes as the planner takes them.
func (l *load) plannable(cluster string) []scheduler.Node {
	nodes := make([]scheduler.Node, len(l.nodes))
	for i, n := range l.nodes {
		others := scheduler.Tenant{CPUs: float64(n.usedCPUs), RAM: n.usedRAM}
		if n.trouble != "" {
			others.CPUs = float64(n.cpus)
		}
		nodes[i] = scheduler.Node{
			Name:    n.name,
			Cluster: cluster,
			CPUs:    float64(n.cpus),
			RAM:     n.ram,
			Tenants: []scheduler.Tenant{others},
		}
		for index := range n.gpus {
			nodes[i].GPUs = append(nodes[i].GPUs, n.plannableGPU(cluster, index, l.size()))
		}
	}
	return nodes
}

func (n *node) plannableGPU(cluster string, index int, size config.Bytes) scheduler.GPU {
	g := n.gpus[index]
	label := strconv.Itoa(index)
	planned := scheduler.GPU{
		UUID:      cluster + "/" + n.name + "/" + label,
		Label:     label,
		Model:     g.model,
		Exclusive: n.shards == 0,
		Usable:    size,
		Free:      size,
	}
	if n.trouble != "" {
		planned.Unavailable = "is on a node that " + n.trouble
	}
	share := n.allocated(g)
	if share > 0 {
		memory := config.Bytes(share * float64(size))
		planned.Claims = []scheduler.Claim{{Name: "Slurm jobs", Whole: g.whole, Memory: memory}}
	}
	return planned
}

// summary counts the GPUs that are in use or could be.
func (l *load) summary(cluster string) api.Cluster {
	summary := api.Cluster{Name: cluster, Pending: l.pending}
	for _, n := range l.nodes {
		for _, g := range n.gpus {
			share := n.allocated(g)
			if share > 0 || n.trouble == "" {
				summary.GPUs++
				summary.Allocated += share
			}
		}
	}
	return summary
}
