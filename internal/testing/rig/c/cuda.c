// A stand-in libcuda.so.1. It keeps account of memory as the driver does, but has none to read or write, and runs no code:
// a kernel keeps the simulated GPU busy for a time that follows from its second parameter.
#include "cuda_memory.h"

enum { THREADS_PER_SM = 2048, ROUNDS_PER_SECOND = 100000000 };

#ifdef OLD_DRIVER
enum { VERSION = 11040 };
#else
enum { VERSION = 13020 };
#endif

int cuDriverGetVersion(int *version) { ANSWER(version, VERSION); }

int cuGetErrorName(int error, const char **name) {
#define ERROR(code) case code: ANSWER(name, "CUDA_ERROR_" #code)
	switch (error) {
	case SUCCESS: ANSWER(name, "CUDA_SUCCESS");
	ERROR(INVALID_VALUE);
	ERROR(OUT_OF_MEMORY);
	ERROR(NOT_INITIALIZED);
	ERROR(DEVICE_UNAVAILABLE);
	ERROR(NO_DEVICE);
	ERROR(INVALID_DEVICE);
	ERROR(INVALID_CONTEXT);
	ERROR(INVALID_HANDLE);
	ERROR(NOT_FOUND);
	ERROR(NOT_SUPPORTED);
	default: return INVALID_VALUE;
	}
}

int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

// A module takes the memory of the one global array that its PTX may declare. No call shows that to a wrapper.
int cuModuleLoadData(handle *out, const char *image) {
	ENTER_CONTEXT;
	size_t bytes = 0;
	const char *global = strstr(image, ".global .b8 ");
	if (global) sscanf(global, "%*[^[][%zu]", &bytes);
	return allocate(out, MODULE, device, bytes);
}

int cuModuleUnload(handle module) {
	ENTER;
	return destroy_handle(module, MODULE);
}

int cuModuleGetFunction(handle *out, handle module, const char *name) { ANSWER(out, module); }

static __thread double pending_seconds;

int cuLaunchKernel(handle function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y, unsigned block_z,
                   unsigned shared, handle stream, void **parameters, void **extra) {
	ENTER_STREAM(stream);
	volatile struct context *context = &machine->contexts[devices[device].slot];
	int64_t sms = gpu_of(device)->sms;
	context->sm = capped(100 * blocks / sms);
	context->occupancy = capped(100 * blocks * threads / (sms * THREADS_PER_SM));
	pending_seconds += *(unsigned *)parameters[1] / (double)ROUNDS_PER_SECOND;
	return SUCCESS;
}

static int begin_synchronizing(handle stream, int *slot) {
	ENTER_STREAM(stream);
	trim_pools();
	ANSWER(slot, devices[device].slot);
}

int cuStreamSynchronize(handle stream) {
	int slot;
	int result = begin_synchronizing(stream, &slot);
	if (result != SUCCESS || pending_seconds == 0) return result;
	machine->contexts[slot].util = 100;
	work(&slot, 1, pending_seconds);
	machine->contexts[slot].util = 0;
	pending_seconds = 0;
	return SUCCESS;
}

int cuCtxSynchronize(void) { return cuStreamSynchronize(0); }
int cuCtxSynchronize_v2(handle context) { return cuStreamSynchronize(0); }

// The forms for a default stream per thread do the same, at addresses of their own.
int cuMemAllocAsync_ptsz(handle *out, size_t bytes, handle stream) { return cuMemAllocAsync(out, bytes, stream); }
int cuMemAllocFromPoolAsync_ptsz(handle *out, size_t bytes, handle pool, handle stream) { return cuMemAllocFromPoolAsync(out, bytes, pool, stream); }
int cuMemFreeAsync_ptsz(handle address, handle stream) { return cuMemFreeAsync(address, stream); }
int cuStreamSynchronize_ptsz(handle stream) { return cuStreamSynchronize(stream); }
int cuStreamIsCapturing_ptsz(handle stream, int *status) { return cuStreamIsCapturing(stream, status); }
int cuStreamGetCtx_ptsz(handle stream, handle *out) { return cuStreamGetCtx(stream, out); }
int cuStreamGetDevice_ptsz(handle stream, int *out) { return cuStreamGetDevice(stream, out); }
int cuStreamBeginCapture_v2_ptsz(handle stream, int mode) { return cuStreamBeginCapture_v2(stream, mode); }
int cuStreamEndCapture_ptsz(handle stream, handle *graph) { return cuStreamEndCapture(stream, graph); }
int cuLaunchKernel_ptsz(handle function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y, unsigned block_z,
                        unsigned shared, handle stream, void **parameters, void **extra) {
	return cuLaunchKernel(function, blocks, grid_y, grid_z, threads, block_y, block_z, shared, stream, parameters, extra);
}

int cuGetProcAddress(const char *name, void **out, int version, uint64_t flags);
int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *status);

// A name's versions stand oldest first.
static const struct entry {
	const char *name;
	int since;
	void *function, *per_thread;
} entries[] = {
#define CALL(name, since) {#name, since, name, name}
#define LATER(name, suffix, since) {#name, since, name##suffix, name##suffix}
#define STREAMED(name, since) {#name, since, name, name##_ptsz}
	CALL(cuGetProcAddress, 11030),
#ifndef OLD_DRIVER
	LATER(cuGetProcAddress, _v2, 12000),
#endif
	CALL(cuInit, 2000), CALL(cuDriverGetVersion, 2020), CALL(cuGetErrorName, 6000), CALL(cuGetErrorString, 6000),

	CALL(cuDeviceGet, 2000), CALL(cuDeviceGetCount, 2000), CALL(cuDeviceGetName, 2000), CALL(cuDeviceGetAttribute, 2000),
	CALL(cuDeviceGetUuid, 9020), LATER(cuDeviceGetUuid, _v2, 11040), LATER(cuDeviceTotalMem, _v2, 3020),

	CALL(cuDevicePrimaryCtxRetain, 7000), CALL(cuDevicePrimaryCtxGetState, 7000),
	CALL(cuDevicePrimaryCtxRelease, 7000), LATER(cuDevicePrimaryCtxRelease, _v2, 11000),
	CALL(cuDevicePrimaryCtxReset, 7000), LATER(cuDevicePrimaryCtxReset, _v2, 11000),
	LATER(cuCtxCreate, _v2, 3020), LATER(cuCtxCreate, _v3, 11040), LATER(cuCtxCreate, _v4, 12050), LATER(cuCtxDestroy, _v2, 4000),
	LATER(cuCtxPushCurrent, _v2, 4000), LATER(cuCtxPopCurrent, _v2, 4000), CALL(cuCtxSetCurrent, 4000), CALL(cuCtxGetCurrent, 4000),
	CALL(cuCtxGetDevice, 2000), LATER(cuCtxGetDevice, _v2, 13000), CALL(cuCtxSynchronize, 2000), LATER(cuCtxSynchronize, _v2, 13000),

	CALL(cuStreamCreate, 2000), LATER(cuStreamDestroy, _v2, 4000), STREAMED(cuStreamSynchronize, 2000), STREAMED(cuStreamGetCtx, 9020),
	STREAMED(cuStreamGetDevice, 12080), STREAMED(cuStreamIsCapturing, 10000), STREAMED(cuStreamEndCapture, 10000),
	{"cuStreamBeginCapture", 10010, cuStreamBeginCapture_v2, cuStreamBeginCapture_v2_ptsz},

	CALL(cuMemGetInfo, 2000), LATER(cuMemGetInfo, _v2, 3020), CALL(cuMemAlloc, 2000), LATER(cuMemAlloc, _v2, 3020),
	CALL(cuMemFree, 2000), LATER(cuMemFree, _v2, 3020), LATER(cuMemAllocPitch, _v2, 3020), CALL(cuMemAllocManaged, 6000),
	LATER(cuArrayCreate, _v2, 3020), LATER(cuArray3DCreate, _v2, 3020), CALL(cuArrayDestroy, 2000),
	CALL(cuMipmappedArrayCreate, 5000), CALL(cuMipmappedArrayDestroy, 5000),

	STREAMED(cuMemAllocAsync, 11020), STREAMED(cuMemAllocFromPoolAsync, 11020), STREAMED(cuMemFreeAsync, 11020),
	CALL(cuDeviceGetDefaultMemPool, 11020), CALL(cuDeviceGetMemPool, 11020), CALL(cuDeviceSetMemPool, 11020),
	CALL(cuMemPoolCreate, 11020), CALL(cuMemPoolDestroy, 11020), CALL(cuMemPoolTrimTo, 11020),
	CALL(cuMemPoolGetAttribute, 11020), CALL(cuMemPoolSetAttribute, 11020),

	CALL(cuMemGetAllocationGranularity, 10020), CALL(cuMemCreate, 10020), CALL(cuMemRelease, 10020),
	CALL(cuMemAddressReserve, 10020), CALL(cuMemAddressFree, 10020), CALL(cuMemMap, 10020), CALL(cuMemUnmap, 10020),
	CALL(cuMemSetAccess, 10020), CALL(cuMemRetainAllocationHandle, 11000),

	CALL(cuModuleLoadData, 2000), CALL(cuModuleUnload, 2000), CALL(cuModuleGetFunction, 2000), STREAMED(cuLaunchKernel, 4000),
};

enum { PER_THREAD_DEFAULT_STREAM = 2, PER_THREAD_SINCE = 7000 };
enum { FOUND, NO_SUCH_NAME, VERSION_TOO_LOW };

static int look_up(const char *name, void **out, int version, uint64_t flags, int *status) {
	if (!name || !out || version > VERSION || flags > PER_THREAD_DEFAULT_STREAM) return INVALID_VALUE;
	int outcome = NO_SUCH_NAME;
	*out = NULL;
	for (const struct entry *entry = entries; entry < entries + sizeof entries / sizeof *entries; entry++) {
		if (strcmp(entry->name, name)) continue;
		void *function = flags == PER_THREAD_DEFAULT_STREAM ? entry->per_thread : entry->function;
		if (entry->since <= version && (function == entry->function || PER_THREAD_SINCE <= version)) *out = function;
		outcome = *out ? FOUND : VERSION_TOO_LOW;
	}
	if (status) *status = outcome;
	return SUCCESS;
}

int cuGetProcAddress(const char *name, void **out, int version, uint64_t flags) {
	int result = look_up(name, out, version, flags, NULL);
	return result == SUCCESS && !*out ? NOT_FOUND : result;
}

#ifndef OLD_DRIVER
int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *status) { return look_up(name, out, version, flags, status); }
#endif

// The rig's own two calls, with which a job plays its load: how its context is to appear and how large it is, and where that is in the machine's file.

int gpurigDescribe(int device, const struct context *description) {
	ENTER_DEVICE(device);
	devices[device].description = *description;
	return SUCCESS;
}

int gpurigGetSlot(int *slot, int device) {
	ENTER_DEVICE(device);
	ANSWER(slot, devices[device].slot);
}
