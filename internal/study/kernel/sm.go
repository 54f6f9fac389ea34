package kernel

import "slices"

// An sm is what is still free on one SM.
type sm struct {
	warps, blocks, memory, barriers int
	registers                       [4]int // in each partition
}

// A demand is what a block takes from an SM, once the hardware has rounded it up.
type demand struct {
	warps, warpRegisters, memory, barriers int
}

func (a Arch) emptySM() sm {
	empty := sm{warps: a.MaxWarps, blocks: a.maxBlocks, memory: a.sharedMemory, barriers: a.barriers}
	for partition := range a.partitions {
		empty.registers[partition] = registerFile / a.partitions
	}
	return empty
}

func (a Arch) demand(b Block) demand {
	d := demand{warps: b.Warps(), warpRegisters: b.warpRegisters(), memory: roundUp(b.SharedMemory()+a.reservedMemory, a.memoryUnit)}
	if a.barriers > 0 {
		d.barriers = b.Barriers
	}
	return d
}

func (s sm) limits(d demand) Limits {
	limits := Limits{
		WarpSlots: s.warps / d.warps, Registers: Unlimited, SharedMemory: howManyFit(s.memory, d.memory),
		BlockSlots: s.blocks, Barriers: howManyFit(s.barriers, d.barriers),
	}
	if d.warpRegisters > 0 {
		warps := 0
		for _, free := range s.registers {
			warps += free / d.warpRegisters
		}
		limits[Registers] = warps / d.warps
	}
	return limits
}

func howManyFit(free, each int) int {
	if each == 0 {
		return Unlimited
	}
	return free / each
}

func (l Limits) least() int { return slices.Min(l[:]) }

// room is how many more such blocks fit. Taking one lowers it by exactly one.
func (s sm) room(d demand) int { return s.limits(d).least() }

func (s *sm) take(d demand) {
	s.warps -= d.warps
	s.blocks--
	s.memory -= d.memory
	s.barriers -= d.barriers
	for range d.warps {
		emptiest := slices.Index(s.registers[:], slices.Max(s.registers[:]))
		s.registers[emptiest] -= d.warpRegisters
	}
}
