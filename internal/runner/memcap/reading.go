package memcap

import (
	"time"

	"cotenant/config"
)

// A Reading is a counter's state at one moment.
type Reading struct {
	// GPUs are in the order of Options.UUIDs.
	GPUs []Usage
	// Used and Peak are the fullest GPU's.
	Used, Peak config.Bytes
	// Joined is set once a process of the job has reached CUDA through the library. A job that has GPU memory
	// without that is not capped.
	Joined bool
	// PIDs are those processes that still run, as they know themselves.
	PIDs []int
	// Problem is why calls pass through, or 0. With Damaged, there are no numbers and no GPUs.
	Problem Problem
	// Lapses counts the times that a call went unanswered.
	Lapses int
	// Refusals counts the refused calls, of which LastRefusal is the last.
	Refusals    int
	LastRefusal Refusal
}

// Usage is the count on one GPU.
type Usage struct {
	Limit, Used, Peak config.Bytes
}

// A Refusal is a call that got the out-of-memory error from the cap.
type Refusal struct {
	GPU        int
	Size, Need config.Bytes
	At         time.Time
	// Recovered is set once an allocation at least as large has succeeded, as when an allocator frees its cache and tries again.
	Recovered bool
}

// A Problem is a reason for which the library passes calls through.
type Problem uint32

// Unanswered lasts until Resume, and the calls are still counted. The others last, and the count misses their calls.
const (
	OtherRelease Problem = 1 << iota
	NoSlot
	OtherGPU
	UnknownDriver
	NoHostMemory
	Damaged
	Unanswered
)

func (p Problem) String() string {
	switch p {
	case 0:
		return ""
	case OtherRelease:
		return "the cap's library is from another release of cotenant"
	case NoSlot:
		return "more of its processes use CUDA than the cap can count"
	case OtherGPU:
		return "it uses a GPU that it was not given"
	case UnknownDriver:
		return "the driver does not answer the calls that the cap needs"
	case NoHostMemory:
		return "the cap's library could get no memory for its records"
	case Damaged:
		return "it has written over the cap's counter"
	case Unanswered:
		return "cotenant did not answer when it asked for more memory"
	}
	return "the cap's library has a problem that this release does not know"
}

// Read also serves after the job has ended, when nothing is used any more and the rest stands.
func (c *Counter) Read() (reading Reading) {
	c.use(func(shared *layout) { reading = shared.read() })
	return reading
}

func (l *layout) read() Reading {
	reading := Reading{Joined: l.slotsUsed.Load() > 0, Problem: l.problem(), Lapses: int(l.lapses.Load())}
	if reading.Problem == Damaged {
		return Reading{Joined: true, Problem: Damaged}
	}
	living := l.livingSlots()
	for _, slot := range living {
		reading.PIDs = append(reading.PIDs, int(l.slots[slot].pid.Load()))
	}
	for i := range l.gpusInUse() {
		gpu := &l.gpus[i]
		usage := Usage{Limit: config.Bytes(gpu.limit.Load()), Used: l.count(i, living), Peak: config.Bytes(gpu.peak.Load())}
		reading.GPUs = append(reading.GPUs, usage)
		reading.Used = max(reading.Used, usage.Used)
		reading.Peak = max(reading.Peak, usage.Peak)

		refusals := int(gpu.refusals.Load())
		reading.Refusals += refusals
		at := time.Unix(0, gpu.refusedAt.Load())
		if refusals > 0 && at.After(reading.LastRefusal.At) {
			reading.LastRefusal = Refusal{
				GPU:       i,
				Size:      config.Bytes(gpu.refusedSize.Load()),
				Need:      config.Bytes(gpu.refusedNeed.Load()),
				At:        at,
				Recovered: gpu.recovered.Load() != 0,
			}
		}
	}
	return reading
}

func (l *layout) hasAbsurdCount() bool {
	for gpu := range l.gpusInUse() {
		for slot := range l.slotsInUse() {
			if l.shares[gpu][slot].held.Load() >= damagedSize {
				return true
			}
		}
	}
	return false
}

func (l *layout) problem() Problem {
	problems := l.problems.Load()
	if l.magic != layoutMagic || Problem(problems)&Damaged != 0 || l.hasAbsurdCount() {
		return Damaged
	}
	if problems != 0 {
		lowestBit := problems & -problems
		return Problem(lowestBit)
	}
	if l.unanswered.Load() != 0 {
		return Unanswered
	}
	return 0
}
