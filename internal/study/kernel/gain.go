package kernel

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Gain is a change to a block that raises its occupancy by a step.
type Gain struct {
	From, To  Block
	Occupancy Occupancy
}

// Gains lists the least change of block size, and the least cut in registers and shared memory, that
// each raise occupancy. The smaller change, in proportion, comes first.
func (a Arch) Gains(b Block) (gains []Gain) {
	now := a.Occupancy(b)
	for _, changed := range []Block{a.trimmed(b, now.Blocks+1), a.resized(b, now.Warps)} {
		if then := a.Occupancy(changed); then.Warps > now.Warps {
			gains = append(gains, Gain{b, changed, then})
		}
	}
	slices.SortStableFunc(gains, func(x, y Gain) int { return cmp.Compare(x.size(), y.size()) })
	return gains
}

// trimmed cuts registers and shared memory until neither stands in the way of that many blocks.
// When both limit, cutting one alone gains nothing.
func (a Arch) trimmed(b Block, blocks int) Block {
	b.Regs = largest(1, b.Regs, func(regs int) bool {
		trial := b
		trial.Regs = regs
		return a.Occupancy(trial).Limits[Registers] >= blocks
	})
	return b.WithSharedMemory(largest(0, b.SharedMemory(), func(bytes int) bool {
		return a.Occupancy(b.WithSharedMemory(bytes)).Limits[SharedMemory] >= blocks
	}))
}

// largest finds the last value that fits, given that all below it do. It is high when none does.
func largest(low, high int, fits func(int) bool) int {
	if high < low || !fits(low) {
		return high
	}
	for low < high {
		middle := (low + high + 1) / 2
		if fits(middle) {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low
}

// resized finds the nearest size in whole warps that keeps more than that many warps resident.
func (a Arch) resized(b Block, warps int) Block {
	best := b
	nearest := math.MaxInt
	for threads := WarpSize; threads <= MaxThreads; threads += WarpSize {
		trial := b
		trial.Threads = threads
		distance := abs(trial.Threads - b.Threads)
		if distance < nearest && a.Occupancy(trial).Warps > warps {
			best = trial
			nearest = distance
		}
	}
	return best
}

func (g Gain) size() float64 {
	part := func(from, to int) float64 { return float64(abs(from-to)) / float64(max(from, 1)) }
	return part(g.From.Threads, g.To.Threads) + part(g.From.Regs, g.To.Regs) + part(g.From.SharedMemory(), g.To.SharedMemory())
}

// String names the change, as in "48 registers (16 fewer)".
func (g Gain) String() string {
	var parts []string
	describe := func(from, to int, noun string) {
		if to < from {
			parts = append(parts, fmt.Sprintf("%d %s (%d fewer)", to, noun, from-to))
		} else if to > from {
			parts = append(parts, fmt.Sprintf("%d %s (%d more)", to, noun, to-from))
		}
	}
	describe(g.From.Threads, g.To.Threads, "threads")
	describe(g.From.Regs, g.To.Regs, "registers")
	describe(g.From.SharedMemory(), g.To.SharedMemory(), "bytes of shared memory")
	return strings.Join(parts, " and ")
}

func abs(n int) int { return max(n, -n) }
