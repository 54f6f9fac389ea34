// How a job reaches the driver and takes memory. The route is the CUDA runtime's: dlopen, dlsym, and then cuGetProcAddress for every call.
#pragma once
#include "contexts.h"
#include <dlfcn.h>

static void die(int status, const char *message) {
	fprintf(stderr, "%s\n", message);
	exit(status);
}

static void die_without_device(void) { die(1, "CUDA error: no CUDA-capable device is detected"); }

enum { OUT_OF_MEMORY = 2, RUNTIME_VERSION = 12000, OLD_RUNTIME_VERSION = 11030 };

static struct {
	int (*cuInit)(unsigned);
	int (*cuDeviceGetCount)(int *);
	int (*cuDevicePrimaryCtxRetain)(void **, int);
	int (*cuCtxSetCurrent)(void *);
	int (*cuMemGetInfo)(size_t *, size_t *);
	int (*cuMemAlloc)(unsigned long long *, size_t);
	int (*cuMemFree)(unsigned long long);
	int (*cuModuleLoadData)(void **, const char *);
	int (*gpurigDescribe)(int, const struct context *);
	int (*gpurigGetSlot)(int *, int);
} driver;

static int (*get_address_v2)(const char *, void **, int, uint64_t, int *);
static int (*get_address)(const char *, void **, int, uint64_t);

static void *driver_call(const char *name) {
	void *found = NULL;
	if (get_address_v2) get_address_v2(name, &found, RUNTIME_VERSION, 0, NULL);
	else get_address(name, &found, OLD_RUNTIME_VERSION, 0);
	if (!found) die(1, "CUDA error: CUDA driver version is insufficient for CUDA runtime version");
	return found;
}

// Gives the number of devices.
static int open_driver(void) {
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library) die(1, dlerror());
	driver.gpurigDescribe = dlsym(library, "gpurigDescribe");
	driver.gpurigGetSlot = dlsym(library, "gpurigGetSlot");
	if (!driver.gpurigDescribe) die(2, "gpurig: libcuda.so.1 is not the rig's; put the rig first in LD_LIBRARY_PATH");
	get_address_v2 = dlsym(library, "cuGetProcAddress_v2");
	get_address = dlsym(library, "cuGetProcAddress");
	// The runtime asks the lookup for itself, and goes on with the answer.
	if (get_address_v2) get_address_v2 = driver_call("cuGetProcAddress");
	else get_address = driver_call("cuGetProcAddress");
#define BIND(name) driver.name = driver_call(#name)
	BIND(cuInit);
	BIND(cuDeviceGetCount);
	BIND(cuDevicePrimaryCtxRetain);
	BIND(cuCtxSetCurrent);
	BIND(cuMemGetInfo);
	BIND(cuMemAlloc);
	BIND(cuMemFree);
	BIND(cuModuleLoadData);
	int count = 0;
	if (driver.cuInit(0) || driver.cuDeviceGetCount(&count)) die_without_device();
	return count;
}

struct block {
	unsigned long long address;
	int64_t mib;
};

// A job's memory on one device, its context's included. The cache is a block that it no longer needs, and that fits no later request.
struct heap {
	void *context;
	struct block *blocks, cache;
	int count;
	int64_t mib;
	int64_t opening_mib; // the context, while the first request is under way: a message gives the two as one
};

static void die_without(int64_t mib, int64_t free_mib) {
	fprintf(stderr, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %ld.00 MiB. %ld.00 MiB is free.\n", mib, free_mib);
	exit(1);
}

// Gives the context's slot in the machine's file, and makes it current.
static int open_heap(struct heap *heap, int device, struct context description, int64_t wanted_mib) {
	driver.gpurigDescribe(device, &description);
	int result = driver.cuDevicePrimaryCtxRetain(&heap->context, device);
	if (result == OUT_OF_MEMORY) die_without(wanted_mib, free_on(description.gpu));
	if (result) die(1, "CUDA error: CUDA-capable device(s) is/are busy or unavailable");
	driver.cuCtxSetCurrent(heap->context);
	heap->mib = description.mib;
	int slot;
	driver.gpurigGetSlot(&slot, device);
	return slot;
}

static int64_t total_mib(void) {
	size_t total;
	driver.cuMemGetInfo(NULL, &total);
	return total >> 20;
}

static struct block allocate(struct heap *heap, int64_t mib) {
	struct block block = {.mib = mib};
	if (driver.cuMemAlloc(&block.address, mib << 20) == 0) return block;
	if (heap->cache.mib == 0) {
		size_t free, total;
		driver.cuMemGetInfo(&free, &total);
		die_without(mib + heap->opening_mib, (free >> 20) + heap->opening_mib);
	}
	driver.cuMemFree(heap->cache.address);
	printf("freed %ld MiB of cache\n", heap->cache.mib);
	fflush(stdout);
	heap->cache.mib = 0;
	return allocate(heap, mib);
}

// take brings the heap to a size. It grows by one allocation, and shrinks by freeing its last blocks and taking back the excess.
static void take(struct heap *heap, int64_t mib) {
	if (mib == heap->mib) return;
	driver.cuCtxSetCurrent(heap->context);
	while (heap->count > 0 && heap->mib > mib) {
		struct block last = heap->blocks[--heap->count];
		driver.cuMemFree(last.address);
		heap->mib -= last.mib;
	}
	if (heap->mib >= mib) return;
	heap->blocks = reallocarray(heap->blocks, heap->count + 1, sizeof *heap->blocks);
	heap->blocks[heap->count++] = allocate(heap, mib - heap->mib);
	heap->mib = mib;
}

static void load_module(int64_t mib) {
	char ptx[64];
	void *module;
	snprintf(ptx, sizeof ptx, ".global .b8 table[%ld];", mib << 20);
	if (driver.cuModuleLoadData(&module, ptx)) die(1, "CUDA error: out of memory");
}
