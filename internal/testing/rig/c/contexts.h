// How a process gets onto the simulated GPUs, takes memory and spends time there.
#pragma once
#include "machine.h"
#include <stdio.h>
#include <string.h>

enum { TICK_US = 10000, CONTEXT_MIB = 300 };

static inline int lock_byte(int command, int type, int offset) {
	struct flock range = {.l_type = type, .l_start = offset, .l_len = 1};
	return fcntl(machine_fd, command, &range) == 0;
}

// Without CUDA_DEVICE_ORDER=PCI_BUS_ID, CUDA's indices need not be NVML's. Here they run backwards.
static inline int visible_gpus(int *gpus) {
	const char *list = getenv("CUDA_VISIBLE_DEVICES"), *order = getenv("CUDA_DEVICE_ORDER");
	int by_bus = order && !strcmp(order, "PCI_BUS_ID"), count = 0;
	char copy[MAX_GPUS * 64], *rest = copy;
	snprintf(copy, sizeof copy, "%s", list ? list : "0");
	for (char *word; count < MAX_GPUS && (word = strsep(&rest, ","));) {
		unsigned id;
		if (sscanf(word, "GPU-%8x", &id) == 1 || sscanf(word, "MIG-%8x", &id) == 1) id -= UUID_BASE;
		else if (sscanf(word, "%u", &id) != 1 || id >= machine->gpu_count) break;
		else if (!by_bus) id = machine->gpu_count - 1 - id;
		if (!exists(id)) break;
		// A process can use one slice, and nothing beside it.
		if (machine->gpus[id].slices) id = slice_of(id, 0);
		if (is_slice(id)) return gpus[0] = id, 1;
		gpus[count++] = id;
	}
	return count;
}

// Gives the context's slot, or -1 when the GPU takes no more processes.
static inline int open_context(struct context wanted) {
	volatile struct gpu *card = &machine->gpus[card_of(wanted.gpu)];
	lock_byte(F_OFD_SETLKW, F_WRLCK, 0);
	int64_t others = load_on(wanted.gpu).processes;
	if (wanted.lists == COMPUTE && mps_server_on(wanted.gpu) >= 0) wanted.lists = MPS_CLIENT;
	int slot = 0;
	while (slot < MAX_CONTEXTS && is_live(slot)) slot++;
	if (slot == MAX_CONTEXTS || card->prohibited || (others && card->exclusive && wanted.lists != MPS_CLIENT)) {
		slot = -1;
	} else {
		machine->contexts[slot] = wanted;
		own_pid = wanted.pid;
		lock_byte(F_OFD_SETLKW, F_WRLCK, 1 + slot);
		int64_t sharing = others + 1 - (wanted.lists == MPS_CLIENT); // the server is no job
		if (sharing > machine->most_sharing) machine->most_sharing = sharing;
	}
	lock_byte(F_OFD_SETLK, F_UNLCK, 0);
	return slot;
}

static inline void close_context(int slot) {
	lock_byte(F_OFD_SETLKW, F_WRLCK, 0);
	machine->contexts[slot].pid = 0;
	lock_byte(F_OFD_SETLK, F_UNLCK, 1 + slot);
	lock_byte(F_OFD_SETLK, F_UNLCK, 0);
}

static inline int64_t free_on(int gpu) {
	return machine->gpus[gpu].total_mib - reserved_on(gpu) - load_on(gpu).mib;
}

// Fails, and counts the failure, when the GPU has no room.
static inline int resize(int slot, int64_t mib) {
	volatile struct context *context = &machine->contexts[slot];
	lock_byte(F_OFD_SETLKW, F_WRLCK, 0);
	int fits = mib <= context->mib || mib - context->mib <= free_on(context->gpu);
	if (fits) context->mib = mib;
	else machine->ooms++;
	lock_byte(F_OFD_SETLK, F_UNLCK, 0);
	return fits;
}

// Above zero, this process's speed beside one other at work, in place of ideal time-slicing. More split the same total.
static double pair_speed;

// Spends seconds of solo work: longer on the clock on a slow GPU, or on one that is asked for more than 100%.
// It gives the seconds of work that it did too many, because it woke late.
static inline double work(const int *slots, int count, double seconds) {
	for (int64_t last = now_us(); seconds > 0;) {
		usleep(seconds * 1e6 < TICK_US ? seconds * 1e6 + 1 : TICK_US);
		int64_t now = now_us();
		double pace = 0;
		for (int i = 0; i < count; i++) {
			volatile struct context *context = &machine->contexts[slots[i]];
			volatile struct gpu *card = &machine->gpus[card_of(context->gpu)];
			struct load load = load_on(context->gpu);
			int64_t demand = load.util < 100 ? 100 : load.util;
			double here = (double)card->speed / demand;
			if (pair_speed > 0 && context->util > 0 && load.working > 1) here = card->speed / 100.0 * pair_speed * 2 / load.working;
			if (i == 0 || here < pace) pace = here;
			int64_t uj = (now - last) * (card->limit_mw - card->idle_mw) / 1000 * context->util / demand;
			__atomic_add_fetch(&card->busy_uj, card->slices ? uj / card->slices : uj, __ATOMIC_RELAXED);
		}
		seconds -= (now - last) / 1e6 * pace;
		last = now;
	}
	return -seconds;
}
