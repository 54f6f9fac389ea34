// Contexts. Each counts for a fixed size, and takes its plain allocations and arrays with it when it ends.
#include "counter.h"
#include "devices.h"
#include "pools.h"
#include "process.h"
#include "records.h"

// A context that ends. Records from after that began belong to a new one, which may have the same handle.
struct ending {
	void *context;
	int gpu;
	uint64_t serial;
};

static bool reserve_context(struct reservation *reservation, int device) {
	int gpu = gpu_of(device);
	return reserve(reservation, gpu, gpu == UNCOUNTED ? 0 : counter->context_size);
}

static CUresult finish_creation(const struct reservation *reservation, void **context, CUresult result) {
	if (result != SUCCESS) return cancel(reservation, result);
	return keep(reservation, CONTEXT, (uintptr_t)*context);
}

CUresult cuCtxCreate_v2(void **context, unsigned flags, int device) {
	struct reservation reservation;
	if (!reserve_context(&reservation, device)) return OUT_OF_MEMORY;
	return finish_creation(&reservation, context, driver.cuCtxCreate_v2(context, flags, device));
}

CUresult cuCtxCreate_v3(void **context, void *affinities, int count, unsigned flags, int device) {
	struct reservation reservation;
	if (!reserve_context(&reservation, device)) return OUT_OF_MEMORY;
	return finish_creation(&reservation, context, driver.cuCtxCreate_v3(context, affinities, count, flags, device));
}

CUresult cuCtxCreate_v4(void **context, void *parameters, unsigned flags, int device) {
	struct reservation reservation;
	if (!reserve_context(&reservation, device)) return OUT_OF_MEMORY;
	return finish_creation(&reservation, context, driver.cuCtxCreate_v4(context, parameters, flags, device));
}

static bool ends_with_a_context(const struct record *record, const struct ending *ending) {
	bool belongs_to_one = record->kind == LINEAR || record->kind == ARRAY || record->kind == MIPMAP;
	return belongs_to_one && record->serial < ending->serial;
}

static bool ends_with_this_context(const struct record *record, const void *argument) {
	const struct ending *ending = argument;
	return ends_with_a_context(record, ending) && record->context == ending->context;
}

static CUresult destroy(CUresult (*function)(void *), void *context) {
	struct ending ending = {.context = context, .serial = next_serial()};
	struct record *record = take_record(CONTEXT, (uintptr_t)context);
	CUresult result = function(context);
	if (result == SUCCESS) finish_free(take_records(ends_with_this_context, &ending), SUCCESS);
	return finish_free(record, result);
}

CUresult cuCtxDestroy(void *context) {
	return destroy(driver.cuCtxDestroy, context);
}

CUresult cuCtxDestroy_v2(void *context) {
	return destroy(driver.cuCtxDestroy_v2, context);
}

static bool is_primary_counted(int device) {
	lock();
	bool counted = find_record(PRIMARY_CONTEXT, device) != NULL;
	unlock();
	return counted;
}

// If two threads both count it, the second record replaces the first.
CUresult cuDevicePrimaryCtxRetain(void **context, int device) {
	if (is_primary_counted(device)) return driver.cuDevicePrimaryCtxRetain(context, device);
	struct reservation reservation;
	if (!reserve_context(&reservation, device)) return OUT_OF_MEMORY;
	CUresult result = driver.cuDevicePrimaryCtxRetain(context, device);
	if (result != SUCCESS) return cancel(&reservation, result);
	return keep(&reservation, PRIMARY_CONTEXT, device);
}

// A context that the program did not create is the primary one, or a green context, which is a part of it.
static bool ends_with_the_primary(const struct record *record, const void *argument) {
	const struct ending *ending = argument;
	if (!record->block || record->block->gpu != ending->gpu) return false;
	if (record->kind == PRIMARY_CONTEXT) return record->serial < ending->serial;
	return ends_with_a_context(record, ending) && !find_record(CONTEXT, (uintptr_t)record->context);
}

static CUresult end_primary(int device, uint64_t serial) {
	struct ending ending = {.gpu = find_gpu(device), .serial = serial};
	stop_following_pools(ending.gpu);
	return finish_free(take_records(ends_with_the_primary, &ending), SUCCESS);
}

static CUresult release(CUresult (*function)(int), int device) {
	uint64_t serial = next_serial();
	CUresult result = function(device);
	if (result != SUCCESS) return result;
	unsigned flags;
	int active;
	bool was_the_last = CALL(cuDevicePrimaryCtxGetState, device, &flags, &active) == SUCCESS && !active;
	return was_the_last ? end_primary(device, serial) : SUCCESS;
}

static CUresult reset(CUresult (*function)(int), int device) {
	uint64_t serial = next_serial();
	CUresult result = function(device);
	return result == SUCCESS ? end_primary(device, serial) : result;
}

CUresult cuDevicePrimaryCtxRelease(int device) {
	return release(driver.cuDevicePrimaryCtxRelease, device);
}

CUresult cuDevicePrimaryCtxRelease_v2(int device) {
	return release(driver.cuDevicePrimaryCtxRelease_v2, device);
}

CUresult cuDevicePrimaryCtxReset(int device) {
	return reset(driver.cuDevicePrimaryCtxReset, device);
}

CUresult cuDevicePrimaryCtxReset_v2(int device) {
	return reset(driver.cuDevicePrimaryCtxReset_v2, device);
}
