// Reserves memory before the driver is called, and asks cotenant for what is beyond the limit.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// No GPU has this much. The driver refuses it, and sums of what is less cannot overflow.
#define ABSURD_SIZE ((uint64_t)1 << 48)

struct reservation {
	int gpu; // UNCOUNTED if nothing was reserved
	uint64_t bytes;
	uint64_t count; // the job's, with these bytes
};

// Gives false if the call is to fail for want of memory. It may wait.
bool reserve(struct reservation *reservation, int gpu, uint64_t bytes);

// Gives ABSURD_SIZE where that is less.
uint64_t size_product(uint64_t a, uint64_t b);
