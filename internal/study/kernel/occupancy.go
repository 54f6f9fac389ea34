package kernel

import (
	"fmt"
	"math"
)

// A Block is what one thread block of a kernel needs.
type Block struct {
	Threads       int `json:"threads"`
	Regs          int `json:"regs"` // of each thread
	StaticMemory  int `json:"smem_bytes"`
	DynamicMemory int `json:"dynamic_smem_bytes"`
	Barriers      int `json:"barriers"`
}

// Warps is the number of warp slots that the block takes.
func (b Block) Warps() int { return ceilDiv(b.Threads, WarpSize) }

// SharedMemory is the block's own shared memory, of both kinds.
func (b Block) SharedMemory() int { return b.StaticMemory + b.DynamicMemory }

// WithSharedMemory changes the total, taking from the dynamic part first.
func (b Block) WithSharedMemory(total int) Block {
	b.StaticMemory = min(b.StaticMemory, total)
	b.DynamicMemory = total - b.StaticMemory
	return b
}

func (b Block) warpRegisters() int { return roundUp(b.Regs*WarpSize, registerUnit) }

// A Resource is something that an SM can run out of.
type Resource int

// The resources.
const (
	WarpSlots Resource = iota
	Registers
	SharedMemory
	BlockSlots
	Barriers
	resourceCount
)

func (r Resource) String() string {
	return [...]string{"warp slots", "registers", "shared memory", "block slots", "barriers"}[r]
}

// Key is the resource's name in JSON.
func (r Resource) Key() string { return [...]string{"warps", "regs", "smem", "blocks", "barriers"}[r] }

// Unlimited is the limit that a resource sets to blocks that take none of it.
const Unlimited = math.MaxInt

// Limits is how many blocks each resource has room for.
type Limits [resourceCount]int

// Occupancy is how full one kernel can keep an SM.
type Occupancy struct {
	Blocks, Warps int
	Percent       float64
	Limits        Limits
}

// Limiters lists the resources that have room for no further block.
func (o Occupancy) Limiters() (limiters []Resource) {
	for resource := range resourceCount {
		if o.Limits[resource] == o.Blocks {
			limiters = append(limiters, resource)
		}
	}
	return limiters
}

// Occupancy fills an empty SM with blocks, which have at least one thread.
func (a Arch) Occupancy(b Block) Occupancy {
	limits := a.emptySM().limits(a.demand(b))
	for _, obstacle := range a.obstacles(b) {
		limits[obstacle.resource] = 0
	}
	blocks := limits.least()
	warps := blocks * b.Warps()
	return Occupancy{Blocks: blocks, Warps: warps, Percent: 100 * float64(warps) / float64(a.MaxWarps), Limits: limits}
}

// Obstacles says why a block cannot be launched at all. It is empty when it can.
func (a Arch) Obstacles(b Block) (reasons []string) {
	for _, obstacle := range a.obstacles(b) {
		reasons = append(reasons, obstacle.reason)
	}
	return reasons
}

type obstacle struct {
	resource Resource
	reason   string
}

func (a Arch) obstacles(b Block) (found []obstacle) {
	add := func(resource Resource, format string, args ...any) {
		found = append(found, obstacle{resource, fmt.Sprintf(format, args...)})
	}
	if b.Threads > MaxThreads {
		add(WarpSlots, "a block has at most %d threads, and this one has %d", MaxThreads, b.Threads)
	}
	// The launch is checked as if warps came in fours, even where the register file has two partitions.
	needed := b.warpRegisters() * roundUp(b.Warps(), 4)
	if b.Regs > MaxRegs {
		add(Registers, "a thread has at most %d registers, and this one has %d", MaxRegs, b.Regs)
	} else if needed > registerFile {
		add(Registers, "%d threads of %d registers are allotted %d registers, and an SM has %d", b.Threads, b.Regs, needed, registerFile)
	}
	if b.SharedMemory() > a.MaxBlockMemory {
		add(SharedMemory, "a block has at most %d bytes of shared memory on %s, and this one has %d", a.MaxBlockMemory, a, b.SharedMemory())
	}
	return found
}

// Caveats lists what else the author of a block that can be launched should know.
func (a Arch) Caveats(b Block) (caveats []string) {
	if len(a.obstacles(b)) > 0 {
		return nil
	}
	if idle := b.Warps()*WarpSize - b.Threads; idle > 0 {
		caveats = append(caveats, fmt.Sprintf("The last warp of a block uses %d of its %d lanes, and counts as a whole one.", WarpSize-idle, WarpSize))
	}
	switch {
	case b.StaticMemory > defaultSharedMemory:
		caveats = append(caveats, "Static shared memory ends at 48 KiB: the rest must be dynamic, and asked for with cudaFuncSetAttribute.")
	case b.SharedMemory() > defaultSharedMemory:
		caveats = append(caveats, "Above 48 KiB of shared memory, the launch fails unless the program asks for it with cudaFuncSetAttribute.")
	}
	return caveats
}

func ceilDiv(n, unit int) int { return (n + unit - 1) / unit }
func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
