// Allocations in stream order, which come from pools, and the calls at which a pool lets memory go.
#include "counter.h"
#include "driver.h"
#include "pools.h"
#include "reserve.h"

// What a NULL stream means to the calls whose names end in _ptsz.
#define THREADS_OWN_STREAM ((void *)2)

// One of the four calls, with its arguments. One of the two functions is set.
struct allocation {
	CUresult (*from_current_pool)(address_t *address, size_t bytes, void *stream);
	CUresult (*from_pool)(address_t *address, size_t bytes, void *pool, void *stream);
	bool per_thread;
	address_t *address;
	size_t bytes;
	void *pool, *stream;
};

static CUresult call_driver(const struct allocation *call) {
	if (call->from_pool) return call->from_pool(call->address, call->bytes, call->pool, call->stream);
	return call->from_current_pool(call->address, call->bytes, call->stream);
}

static void *stream_of(const struct allocation *call) {
	return call->per_thread && !call->stream ? THREADS_OWN_STREAM : call->stream;
}

// In a graph, the call takes no memory until the graph runs.
static bool is_captured(void *stream) {
	int status = 0;
	return CALL(cuStreamIsCapturing, stream, &status) == SUCCESS && status != 0;
}

static CUresult get_stream_device(void *stream, int *device) {
	void *context, *current;
	bool is_in_another_context = CALL(cuStreamGetCtx, stream, &context) == SUCCESS && CALL(cuCtxGetCurrent, &current) == SUCCESS && context != current;
	if (!is_in_another_context) return CALL(cuCtxGetDevice, device);
	CUresult result = CALL(cuCtxPushCurrent_v2, context);
	if (result != SUCCESS) return result;
	result = CALL(cuCtxGetDevice, device);
	driver.cuCtxPopCurrent_v2(&context);
	return result;
}

// It also sets the call's pool, if the program left that to the driver.
static struct pool *pool_of(struct allocation *call) {
	if (call->from_pool) return find_pool(call->pool);
	int device;
	CUresult result = get_stream_device(stream_of(call), &device);
	if (result == SUCCESS) result = CALL(cuDeviceGetMemPool, &call->pool, device);
	if (result == NOT_FOUND) report(UNKNOWN_DRIVER);
	return result == SUCCESS ? pool_on(call->pool, device) : NULL;
}

// A pool that has too little idle may grow by the whole size. Where that does not fit, it first lets go of what it can.
static uint64_t likely_growth(const struct allocation *call, int gpu) {
	struct pool_size size;
	if (!measure_pool(call->pool, &size) || call->bytes <= size.idle) return 0;
	if (size.idle == 0 || fits(gpu, call->bytes)) return call->bytes;
	trim_pool(call->pool);
	measure_pool(call->pool, &size);
	return call->bytes > size.idle ? call->bytes - size.idle : 0;
}

// If it succeeds, it has taken the pool's turn. It gives that up while it asks for room, and so must then measure again.
static bool reserve_likely_growth(const struct allocation *call, struct pool *pool, uint64_t *reserved) {
	int gpu = gpu_of_pool(pool);
	for (;;) {
		take_turn(pool);
		uint64_t growth = likely_growth(call, gpu);
		if (growth <= *reserved) return true;
		uint64_t count;
		if (add_within_limit(gpu, growth - *reserved, &count)) {
			*reserved = growth;
			return true;
		}
		end_turn(pool);
		struct reservation reservation;
		if (!reserve(&reservation, gpu, growth - *reserved)) {
			give_back(gpu, *reserved);
			return false;
		}
		*reserved = growth;
	}
}

// A pool grows in steps, and its idle memory may be in pieces. So some growth can only be asked for afterwards.
static bool reserve_other_growth(const struct allocation *call, struct pool *pool, uint64_t *reserved) {
	struct reservation reservation;
	if (!reserve(&reservation, gpu_of_pool(pool), unexpected_growth(pool, call->pool))) return false;
	expect_growth(pool, reservation.bytes);
	*reserved += reservation.bytes;
	return true;
}

static CUresult allocate(struct allocation call) {
	if (!open_counter() || call.bytes >= ABSURD_SIZE || is_captured(stream_of(&call))) return call_driver(&call);
	struct pool *pool = pool_of(&call);
	if (!pool) return call_driver(&call);

	uint64_t reserved = 0;
	if (!reserve_likely_growth(&call, pool, &reserved)) return OUT_OF_MEMORY;
	expect_growth(pool, reserved);
	CUresult result = call_driver(&call);
	if (result == SUCCESS && !reserve_other_growth(&call, pool, &reserved)) {
		if (driver.cuMemFreeAsync) driver.cuMemFreeAsync(*call.address, stream_of(&call));
		trim_pool(call.pool);
		result = OUT_OF_MEMORY;
	}
	uint64_t count = count_growth(pool, call.pool, reserved);
	end_turn(pool);
	if (result == SUCCESS) note_success(gpu_of_pool(pool), call.bytes, count);
	return result;
}

CUresult cuMemAllocAsync(address_t *address, size_t bytes, void *stream) {
	return allocate((struct allocation){.from_current_pool = driver.cuMemAllocAsync, .address = address, .bytes = bytes, .stream = stream});
}

CUresult cuMemAllocAsync_ptsz(address_t *address, size_t bytes, void *stream) {
	return allocate((struct allocation){
		.from_current_pool = driver.cuMemAllocAsync_ptsz, .per_thread = true, .address = address, .bytes = bytes, .stream = stream});
}

CUresult cuMemAllocFromPoolAsync(address_t *address, size_t bytes, void *pool, void *stream) {
	return allocate((struct allocation){
		.from_pool = driver.cuMemAllocFromPoolAsync, .address = address, .bytes = bytes, .pool = pool, .stream = stream});
}

CUresult cuMemAllocFromPoolAsync_ptsz(address_t *address, size_t bytes, void *pool, void *stream) {
	return allocate((struct allocation){
		.from_pool = driver.cuMemAllocFromPoolAsync_ptsz, .per_thread = true, .address = address, .bytes = bytes, .pool = pool, .stream = stream});
}

static CUresult then_recount(CUresult result) {
	recount_pools();
	return result;
}

CUresult cuMemPoolTrimTo(void *pool, size_t keep) {
	return then_recount(driver.cuMemPoolTrimTo(pool, keep));
}

CUresult cuStreamSynchronize(void *stream) {
	return then_recount(driver.cuStreamSynchronize(stream));
}

CUresult cuStreamSynchronize_ptsz(void *stream) {
	return then_recount(driver.cuStreamSynchronize_ptsz(stream));
}

CUresult cuEventSynchronize(void *event) {
	return then_recount(driver.cuEventSynchronize(event));
}

CUresult cuCtxSynchronize(void) {
	return then_recount(driver.cuCtxSynchronize());
}

CUresult cuCtxSynchronize_v2(void *context) {
	return then_recount(driver.cuCtxSynchronize_v2(context));
}
