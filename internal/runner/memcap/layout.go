package memcap

import "sync/atomic"

// These types are the shared memory, and c/layout.h has the same in C. A job keeps its library across an upgrade,
// so any change to them needs a new layoutVersion.
const (
	layoutMagic   = 0x636f74656e616e74
	layoutVersion = 1
	maxGPUs       = 32
	maxProcesses  = 256
	// A share of this size shows that the counter has been written over.
	damagedSize = 1 << 52
)

type layout struct {
	// Every version begins with these four.
	magic    uint64
	token    uint64
	version  uint32
	problems atomic.Uint32

	gpuCount    uint32
	slotsUsed   atomic.Uint32
	doorbell    atomic.Uint32
	unanswered  atomic.Uint32
	lapses      atomic.Uint32
	patienceMs  uint32
	contextSize uint64
	gpus        [maxGPUs]gpuLayout
	slots       [maxProcesses]slotLayout
	shares      [maxGPUs][maxProcesses]shareLayout
}

type gpuLayout struct {
	uuid        [16]byte
	shown       uint64
	limit       atomic.Uint64
	peak        atomic.Uint64
	refusedSize atomic.Uint64
	refusedNeed atomic.Uint64
	refusedAt   atomic.Int64
	refusals    atomic.Uint32
	recovered   atomic.Uint32
}

// A slotLayout is one process's. Its life names a segment that exists as long as the process's memory does:
// the ID in the high half and the size in the low one.
type slotLayout struct {
	life atomic.Uint64
	pid  atomic.Int32
	_    uint32
}

// lifeClearing is set in the life of a slot whose dead owner's counts are being cleared.
const lifeClearing = 1 << 31

// A shareLayout is what one process holds on one GPU, and what it asks for there.
type shareLayout struct {
	held  atomic.Uint64
	asked atomic.Uint64
	// request has a serial number in its high bits, and a state in the low ones.
	request atomic.Uint32
	// waitMs is set to prolong the call's wait, and taken by the library.
	waitMs atomic.Uint32
}

const (
	stateMask    = 3
	stateAsking  = 1
	stateGranted = 2
	stateRefused = 3
)
