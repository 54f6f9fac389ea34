// The driver's pools. A pool keeps what is freed, so it counts for what the driver says that it holds.
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct pool;

struct pool_size {
	uint64_t held; // taken from the GPU
	uint64_t idle; // the part of that which no allocation uses
};

// Both give NULL for a pool that is not counted. The second is for a pool that is known to be on this device.
struct pool *find_pool(void *handle);
struct pool *pool_on(void *handle, int device);
int gpu_of_pool(const struct pool *pool);

// A process's threads allocate from a pool in turn, or two would count on the same idle memory. None waits long for its turn.
void take_turn(struct pool *pool);
void end_turn(struct pool *pool);

bool measure_pool(void *handle, struct pool_size *size);
// Has the driver free what is idle in the pool.
void trim_pool(void *handle);

// While an allocation is under way, what was reserved for it is the pool's expected growth.
void expect_growth(struct pool *pool, uint64_t bytes);
uint64_t unexpected_growth(struct pool *pool, void *handle);
// Counts what the pool holds now in place of the expected growth, and gives the job's count.
uint64_t count_growth(struct pool *pool, void *handle, uint64_t expected);

// Gives back what the pools have let go.
void recount_pools(void);
// When a GPU's primary context ends, its pools may too. Those that remain count again from their next allocation.
void stop_following_pools(int gpu);
