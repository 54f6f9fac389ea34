package kernel

import (
	"fmt"
	"slices"

	"cotenant/internal/base/text"
)

// A Policy chooses a block's SM. Under either, a kernel gets only what those before it leave over.
type Policy int

// The policies.
const (
	// MostRoom is the hardware's, after Gilman and others: the SM that could hold the most further blocks of the kernel.
	MostRoom Policy = iota
	// RoundRobin is what the hardware was long thought to do: the next SM that has room.
	RoundRobin
)

func (p Policy) String() string { return [...]string{"most-room", "round-robin"}[p] }

// A Placement is where a launch's blocks run.
//
// The first wave is what starts at once. The rest assumes that all the blocks of a wave end together.
type Placement struct {
	Launch
	Policy  Policy
	Kernels []Placed
	Waves   int
}

// Placed holds the SM and the wave of each of a kernel's blocks. The first wave is 1.
type Placed struct {
	SMs   []int32 `json:"sms"`
	Waves []int32 `json:"waves"`
}

// Place simulates a launch, or says why it is impossible.
func (l Launch) Place(policy Policy) (Placement, error) { return l.place(policy, Unlimited) }

func (l Launch) place(policy Policy, waves int) (Placement, error) {
	if err := l.check(); err != nil {
		return Placement{}, err
	}
	p := Placement{Launch: l, Policy: policy, Kernels: make([]Placed, len(l.Grids)), Waves: 1}
	g := newGPU(l.Arch, l.SMs)
	choose := g.mostRoom
	if policy == RoundRobin {
		choose = g.roundRobin
	}
	for k, grid := range l.Grids {
		placed := &p.Kernels[k]
		d := l.Arch.demand(grid.Block)
		put := func(sm int) bool {
			g.sms[sm].take(d)
			placed.SMs = append(placed.SMs, int32(sm))
			placed.Waves = append(placed.Waves, int32(p.Waves))
			return len(placed.SMs) < grid.Blocks
		}
		if len(grid.On) > 0 {
			if err := g.pin(grid, d, put); err != nil {
				return Placement{}, fmt.Errorf("kernel %s (%s): %w", Letter(k), grid, err)
			}
			continue
		}
		choose(d, put)
		for len(placed.SMs) < grid.Blocks {
			if p.Waves == waves {
				return p, nil
			}
			p.Waves++
			g.emptyAll()
			choose(d, put)
		}
	}
	return p, nil
}

type gpu struct {
	empty sm
	sms   []sm
	order []int // in which ties are broken
	turn  int   // round-robin's place in that order
}

func newGPU(arch Arch, sms int) *gpu {
	g := &gpu{empty: arch.emptySM(), sms: make([]sm, sms)}
	// Pascal counts upwards. From Volta on, the even SMs come before the odd ones.
	stride := 2
	if arch.Capability < 70 {
		stride = 1
	}
	for first := range stride {
		for sm := first; sm < sms; sm += stride {
			g.order = append(g.order, sm)
		}
	}
	g.emptyAll()
	return g
}

func (g *gpu) emptyAll() {
	for i := range g.sms {
		g.sms[i] = g.empty
	}
}

// mostRoom offers SMs to put until it wants no more or the GPU is full. A block lowers its SM's room by
// one, so a pass for each level of room gives the same order as a search for the best SM for every block.
func (g *gpu) mostRoom(d demand, put func(sm int) bool) {
	rooms := make([]int, len(g.sms))
	for i, sm := range g.sms {
		rooms[i] = sm.room(d)
	}
	for level := slices.Max(rooms); level > 0; level-- {
		for _, sm := range g.order {
			if rooms[sm] < level {
				continue
			}
			wantsMore := put(sm)
			if !wantsMore {
				return
			}
		}
	}
}

func (g *gpu) roundRobin(d demand, put func(sm int) bool) {
	for full := 0; full < len(g.order); {
		sm := g.order[g.turn]
		g.turn = (g.turn + 1) % len(g.order)
		if g.sms[sm].room(d) == 0 {
			full++
			continue
		}
		full = 0
		wantsMore := put(sm)
		if !wantsMore {
			return
		}
	}
}

func (g *gpu) pin(grid Grid, d demand, put func(sm int) bool) error {
	for block := range grid.Blocks {
		sm := grid.On[block%len(grid.On)]
		if g.sms[sm].room(d) == 0 {
			return fmt.Errorf("SM %d has no room for block %d", sm, block)
		}
		put(sm)
	}
	return nil
}

// Wave gives the blocks that run in a wave: from first up to, but not including, end.
func (p Placed) Wave(wave int) (first, end int) {
	first, _ = slices.BinarySearch(p.Waves, int32(wave))
	end, _ = slices.BinarySearch(p.Waves, int32(wave+1))
	return first, end
}

// Waiting is how many blocks do not start at once.
func (p Placed) Waiting() int {
	_, started := p.Wave(1)
	return len(p.SMs) - started
}

// Resident counts a wave's blocks, by kernel and then by SM.
func (p Placement) Resident(wave int) [][]int {
	counts := make([][]int, len(p.Kernels))
	for k, placed := range p.Kernels {
		counts[k] = make([]int, p.SMs)
		first, end := placed.Wave(wave)
		for _, sm := range placed.SMs[first:end] {
			counts[k][sm]++
		}
	}
	return counts
}

// Sharing says that two kernels have blocks on the same SMs.
type Sharing struct {
	Kernels [2]int `json:"kernels"`
	SMs     []int  `json:"sms"`
}

// Sharing lists the pairs of kernels that meet on an SM in a wave.
func (p Placement) Sharing(wave int) []Sharing {
	resident := p.Resident(wave)
	all := []Sharing{}
	for a := range resident {
		for b := a + 1; b < len(resident); b++ {
			shared := Sharing{Kernels: [2]int{a, b}}
			for sm := range p.SMs {
				if resident[a][sm] > 0 && resident[b][sm] > 0 {
					shared.SMs = append(shared.SMs, sm)
				}
			}
			if len(shared.SMs) > 0 {
				all = append(all, shared)
			}
		}
	}
	return all
}

func (s Sharing) pair() string { return Letter(s.Kernels[0]) + " and " + Letter(s.Kernels[1]) }

func (s Sharing) String() string { return s.pair() + " share " + text.Count(len(s.SMs), "SM") }

// Coverage says what the placement model can be trusted for.
func (a Arch) Coverage() string {
	evidence := "It matches measurements on " + text.List(archNames(Arch.Measured))
	if !a.measured {
		evidence += "; on " + a.String() + " it is an assumption"
	}
	return "The model covers streams of one process, or processes joined by MPS; other processes take turns on the whole GPU. " +
		evidence + ". It predicts placement, not run time."
}
