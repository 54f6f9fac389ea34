#include "counter.h"
#include "life.h"
#include "number.h"
#include "process.h"
#include <stdlib.h>
#include <sys/shm.h>
#include <unistd.h>

enum attempt { NOT_TRIED, SUCCEEDED, FAILED };

// A search for the dead takes a system call for each process, which is too much for every new peak.
enum { PEAK_CHECK_MS = 10 };

struct layout *counter;
static _Atomic enum attempt opened, joined;
static uint64_t own_life;
static unsigned own_slot;

static enum attempt attach(void) {
	const char *address = getenv("COTENANT_CAP_COUNTER");
	if (!address) return FAILED;
	uint64_t id, token;
	address = read_number(address, 10, &id);
	if (*address != ':') return FAILED;
	read_number(address + 1, 16, &token);

	struct layout *segment = shmat((int)id, NULL, 0);
	if (segment == (void *)-1) return FAILED;
	bool is_ours = segment->magic == LAYOUT_MAGIC && segment->token == token;
	if (is_ours && segment->version == LAYOUT_VERSION) {
		counter = segment;
		return SUCCEEDED;
	}
	if (is_ours) segment->problems |= OTHER_RELEASE;
	shmdt(segment);
	return FAILED;
}

static bool try_once(_Atomic enum attempt *state, enum attempt (*function)(void)) {
	if (*state == NOT_TRIED) {
		lock();
		if (*state == NOT_TRIED) *state = function();
		unlock();
	}
	return *state == SUCCEEDED;
}

bool open_counter(void) {
	return try_once(&opened, attach);
}

void report(enum problem problem) {
	counter->problems |= problem;
}

static unsigned slots_used(void) {
	unsigned used = counter->slots_used;
	return used < MAX_PROCESSES ? used : MAX_PROCESSES;
}

bool is_damaged(int gpu) {
	bool is_sound = counter->magic == LAYOUT_MAGIC && !(counter->problems & DAMAGED);
	for (unsigned slot = 0; slot < slots_used(); slot++) is_sound &= counter->shares[gpu][slot].held < DAMAGED_SIZE;
	if (!is_sound) report(DAMAGED);
	return !is_sound;
}

// The slot is taken over first. Otherwise a second process that clears it could wipe the counts of its next owner.
static void clear_if_dead(unsigned slot) {
	_Atomic uint64_t *life = &counter->slots[slot].life;
	uint64_t owner = *life;
	uint64_t process = owner & ~(uint64_t)LIFE_CLEARING;
	if (process == 0 || process == own_life || is_alive(process)) return;
	if (is_dying(counter->slots[slot].pid)) return;
	// To a process that has since left the job's IPC namespace, all seem dead.
	if (!is_alive(own_life)) return;
	if (!atomic_compare_exchange_strong(life, &owner, own_life | LIFE_CLEARING)) return;
	for (unsigned gpu = 0; gpu < counter->gpu_count && gpu < MAX_GPUS; gpu++) {
		counter->shares[gpu][slot].held = 0;
		counter->shares[gpu][slot].request &= ~STATE_MASK;
	}
	counter->slots[slot].pid = 0;
	*life = 0;
}

void clear_dead_slots(void) {
	for (unsigned slot = 0; slot < slots_used(); slot++) clear_if_dead(slot);
}

static bool take_slot(unsigned slot) {
	uint64_t nobody = 0;
	if (!atomic_compare_exchange_strong(&counter->slots[slot].life, &nobody, own_life)) return false;
	counter->slots[slot].pid = getpid();
	own_slot = slot;
	uint32_t used = counter->slots_used;
	while (used <= slot && !atomic_compare_exchange_weak(&counter->slots_used, &used, slot + 1)) continue;
	return true;
}

static enum attempt take_first_free_slot(void) {
	own_life = begin_life();
	if (own_life) {
		clear_dead_slots();
		for (unsigned slot = 0; slot < MAX_PROCESSES; slot++) {
			if (take_slot(slot)) return SUCCEEDED;
		}
	}
	report(NO_SLOT);
	return FAILED;
}

bool join_counter(void) {
	return open_counter() && try_once(&joined, take_first_free_slot);
}

void forget_slot(void) {
	joined = NOT_TRIED;
}

struct share *own_share(int gpu) {
	return &counter->shares[gpu][own_slot];
}

uint64_t count_on(int gpu) {
	uint64_t count = 0;
	unsigned used = slots_used();
	for (unsigned slot = 0; slot < used; slot++) count += counter->shares[gpu][slot].held;
	return count;
}

bool fits(int gpu, uint64_t bytes) {
	return count_on(gpu) + bytes <= counter->gpus[gpu].limit;
}

uint64_t add_regardless(int gpu, uint64_t bytes) {
	own_share(gpu)->held += bytes;
	return count_on(gpu);
}

// Of two calls that race, or a call and a lower limit, at least one sees the other, because each writes before it reads.
bool add_within_limit(int gpu, uint64_t bytes, uint64_t *count) {
	if (!fits(gpu, bytes)) return false;
	*count = add_regardless(gpu, bytes);
	if (*count <= counter->gpus[gpu].limit) return true;
	give_back(gpu, bytes);
	return false;
}

void give_back(int gpu, uint64_t bytes) {
	if (gpu != UNCOUNTED) own_share(gpu)->held -= bytes;
}

static uint64_t without_the_dead(int gpu, uint64_t count) {
	static _Atomic int64_t checked_at;
	if (count == own_share(gpu)->held) return count;
	int64_t now = now_ms();
	if (now - checked_at < PEAK_CHECK_MS) return count;
	checked_at = now;
	clear_dead_slots();
	uint64_t living = count_on(gpu);
	return living < count ? living : count;
}

void note_success(int gpu, uint64_t bytes, uint64_t count) {
	struct gpu *totals = &counter->gpus[gpu];
	if (totals->refusals && !totals->recovered && bytes >= totals->refused_size) totals->recovered = true;
	uint64_t peak = totals->peak;
	if (count > peak) count = without_the_dead(gpu, count);
	while (count > peak && !atomic_compare_exchange_weak(&totals->peak, &peak, count)) continue;
}
