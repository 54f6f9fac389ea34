// The counter's shared memory. layout.go has the same in Go, and any change needs a new version.
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#define LAYOUT_MAGIC 0x636f74656e616e74
enum { LAYOUT_VERSION = 1, MAX_GPUS = 32, MAX_PROCESSES = 256 };

enum problem { OTHER_RELEASE = 1, NO_SLOT = 2, OTHER_GPU = 4, UNKNOWN_DRIVER = 8, NO_HOST_MEMORY = 16, DAMAGED = 32 };

struct gpu {
	unsigned char uuid[16];
	uint64_t shown; // the size that the job sees, or 0 for the real one
	_Atomic uint64_t limit;
	_Atomic uint64_t peak;
	_Atomic uint64_t refused_size;
	_Atomic uint64_t refused_need;
	_Atomic int64_t refused_at;
	_Atomic uint32_t refusals;
	_Atomic uint32_t recovered;
};

// One process's. Its life names a segment that exists as long as the process's memory does: the ID in the high
// half and the size in the low one. A free slot has 0.
struct slot {
	_Atomic uint64_t life;
	_Atomic int32_t pid;
	uint32_t padding;
};

// Set in the life of a slot whose dead owner's counts are being cleared. The rest is the life of who does that.
#define LIFE_CLEARING 0x80000000u

// What one process holds on one GPU, and what it asks for there.
struct share {
	_Atomic uint64_t held;
	_Atomic uint64_t asked;
	_Atomic uint32_t request; // a serial number in the high bits, and a state in the low ones
	_Atomic uint32_t wait_ms; // set to prolong the wait
};

// No process holds this much, so such a share has been written over. The sum of all that are less cannot overflow.
#define DAMAGED_SIZE ((uint64_t)1 << 52)

enum { STATE_MASK = 3, STATE_IDLE = 0, STATE_ASKING = 1, STATE_GRANTED = 2, STATE_REFUSED = 3 };

struct layout {
	// Every version begins with these four.
	uint64_t magic;
	uint64_t token;
	uint32_t version;
	_Atomic uint32_t problems;

	uint32_t gpu_count;
	_Atomic uint32_t slots_used;
	_Atomic uint32_t doorbell;
	_Atomic uint32_t unanswered;
	_Atomic uint32_t lapses;
	uint32_t patience_ms;
	uint64_t context_size;
	struct gpu gpus[MAX_GPUS];
	struct slot slots[MAX_PROCESSES];
	struct share shares[MAX_GPUS][MAX_PROCESSES];
};
