#include "pools.h"
#include "counter.h"
#include "devices.h"
#include "process.h"
#include <stdlib.h>

enum { RESERVED_NOW = 5, USED_NOW = 7, RELAXED_CAPTURE = 2, DESTROY_WAIT_MS = 1000, TURN_WAIT_MS = 1000 };
enum turn { FREE, TAKEN, AWAITED };

// Entries are used again and never freed, so the list can be walked without the lock. Their fields need it.
struct pool {
	bool in_use;
	void *handle; // NULL once it is being destroyed
	int gpu;
	uint64_t counted, expected;
	uint64_t readings_begun, reading_counted; // a later reading may be done first
	_Atomic unsigned readers;
	_Atomic uint32_t turn;
	struct pool *next;
};

static struct pool *_Atomic pools;

// As with records, a child keeps a pointer for LeakSanitizer.
static struct pool *volatile inherited;

void forget_pools(void) {
	if (pools) inherited = pools;
	pools = NULL;
}

static struct pool *entry_of(void *handle) {
	struct pool *pool = pools;
	while (pool && pool->handle != handle) pool = pool->next;
	return pool;
}

static struct pool *unused_entry(void) {
	struct pool *pool = pools;
	while (pool && pool->in_use) pool = pool->next;
	if (pool) return pool;
	pool = calloc(1, sizeof *pool);
	if (!pool) return NULL;
	pool->next = pools;
	pools = pool;
	return pool;
}

static struct pool *add_pool(void *handle, int gpu) {
	if (!handle || gpu == UNCOUNTED) return NULL;
	lock();
	struct pool *pool = entry_of(handle);
	if (!pool) pool = unused_entry();
	if (pool && !pool->in_use) {
		pool->in_use = true;
		pool->handle = handle;
		pool->gpu = gpu;
	}
	unlock();
	if (!pool) report(NO_HOST_MEMORY);
	return pool;
}

struct pool *pool_on(void *handle, int device) {
	return add_pool(handle, gpu_of(device));
}

struct pool *find_pool(void *handle) {
	if (!handle) return NULL;
	lock();
	struct pool *pool = entry_of(handle);
	unlock();
	if (pool) return pool;

	// The program did not create it on a GPU, so it counts only if it is a device's default.
	int devices;
	if (CALL(cuDeviceGetCount, &devices) != SUCCESS) return NULL;
	for (int device = 0; device < devices; device++) {
		void *default_pool;
		CUresult result = CALL(cuDeviceGetDefaultMemPool, &default_pool, device);
		if (result == SUCCESS && default_pool == handle) return pool_on(handle, device);
	}
	return NULL;
}

int gpu_of_pool(const struct pool *pool) {
	return pool->gpu;
}

void take_turn(struct pool *pool) {
	uint32_t turn = FREE;
	if (atomic_compare_exchange_strong(&pool->turn, &turn, TAKEN)) return;
	int64_t deadline = now_ms() + TURN_WAIT_MS;
	while (atomic_exchange(&pool->turn, AWAITED) != FREE) {
		int64_t left = deadline - now_ms();
		if (left <= 0) return;
		wait_for_change(&pool->turn, AWAITED, left);
	}
}

void end_turn(struct pool *pool) {
	if (atomic_exchange(&pool->turn, FREE) == AWAITED) wake(&pool->turn);
}

// While any thread captures a graph, a call that the driver deems unsafe spoils the capture, except in the relaxed mode.
static int set_capture_mode(int mode) {
	if (driver.cuThreadExchangeStreamCaptureMode) driver.cuThreadExchangeStreamCaptureMode(&mode);
	return mode;
}

static bool read_attribute(void *handle, int attribute, uint64_t *value) {
	int mode = set_capture_mode(RELAXED_CAPTURE);
	CUresult result = CALL(cuMemPoolGetAttribute, handle, attribute, value);
	set_capture_mode(mode);
	if (result == NOT_FOUND) report(UNKNOWN_DRIVER);
	return result == SUCCESS;
}

bool measure_pool(void *handle, struct pool_size *size) {
	uint64_t used;
	if (!read_attribute(handle, RESERVED_NOW, &size->held) || !read_attribute(handle, USED_NOW, &used)) return false;
	size->idle = size->held > used ? size->held - used : 0;
	return true;
}

void trim_pool(void *handle) {
	int mode = set_capture_mode(RELAXED_CAPTURE);
	if (driver.cuMemPoolTrimTo) driver.cuMemPoolTrimTo(handle, 0);
	set_capture_mode(mode);
	recount_pools();
}

void expect_growth(struct pool *pool, uint64_t bytes) {
	lock();
	pool->expected += bytes;
	unlock();
}

uint64_t unexpected_growth(struct pool *pool, void *handle) {
	uint64_t held;
	if (!read_attribute(handle, RESERVED_NOW, &held)) return 0;
	lock();
	uint64_t accounted = pool->counted + pool->expected;
	unlock();
	return held > accounted ? held - accounted : 0;
}

uint64_t count_growth(struct pool *pool, void *handle, uint64_t expected) {
	lock();
	uint64_t reading = ++pool->readings_begun;
	unlock();
	uint64_t held;
	bool is_known = read_attribute(handle, RESERVED_NOW, &held);

	lock();
	uint64_t before = pool->counted;
	if (is_known && reading > pool->reading_counted) {
		pool->reading_counted = reading;
		pool->counted = held;
	}
	pool->expected -= expected;
	uint64_t count = add_regardless(pool->gpu, pool->counted - before - expected); // wraps round if it is less
	unlock();
	return count;
}

// Needs the lock.
static void lower_count(struct pool *pool, uint64_t held) {
	if (held >= pool->counted) return;
	give_back(pool->gpu, pool->counted - held);
	pool->counted = held;
}

// Growth is left to the allocation that caused it.
static void recount(struct pool *pool) {
	lock();
	void *handle = pool->counted ? pool->handle : NULL;
	uint64_t last_counted = pool->reading_counted;
	if (handle) pool->readers++;
	unlock();
	if (!handle) return;

	uint64_t held;
	bool is_known = read_attribute(handle, RESERVED_NOW, &held);
	lock();
	if (is_known && pool->reading_counted == last_counted) lower_count(pool, held);
	pool->readers--;
	unlock();
}

void recount_pools(void) {
	for (struct pool *pool = pools; pool; pool = pool->next) recount(pool);
}

void stop_following_pools(int gpu) {
	lock();
	for (struct pool *pool = pools; pool; pool = pool->next) {
		if (pool->gpu == gpu) lower_count(pool, 0);
	}
	unlock();
}

CUresult cuMemPoolCreate(void **handle, const struct placement *placement) {
	CUresult result = driver.cuMemPoolCreate(handle, placement);
	if (result == SUCCESS) add_pool(*handle, gpu_of_placement(placement));
	return result;
}

CUresult cuMemPoolDestroy(void *handle) {
	lock();
	struct pool *pool = handle ? entry_of(handle) : NULL;
	if (pool) pool->handle = NULL;
	unlock();
	if (!pool) return driver.cuMemPoolDestroy(handle);

	// Another thread may be asking the driver about this pool, for a recount of which the program knows nothing.
	for (int waited = 0; pool->readers && waited < DESTROY_WAIT_MS; waited++) sleep_ms(1);
	CUresult result = driver.cuMemPoolDestroy(handle);
	lock();
	if (result == SUCCESS) {
		lower_count(pool, 0);
		pool->in_use = false;
	} else {
		pool->handle = handle;
	}
	unlock();
	return result;
}
