// The stand-in driver's ways to take memory: plain, managed, arrays, pools, and physical memory that is mapped.
#pragma once
#include "cuda_contexts.h"

enum { PITCH = 512, POOL_STEP = 32 * MIB, ARRAY_WITHOUT_MEMORY = 0x40 | 0x80 };

static size_t free_bytes(int device) {
	int64_t mib = free_on(devices[device].gpu);
	return mib > 0 ? mib * MIB : 0;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
	ENTER_CONTEXT;
	if (free) *free = free_bytes(device);
	if (total) *total = total_bytes(device);
	return SUCCESS;
}

static int allocate(handle *out, enum kind kind, int device, size_t bytes) {
	return create(out, (struct object){.kind = kind, .device = device, .owner = current(), .size = bytes}, bytes);
}

int cuMemAlloc_v2(handle *out, size_t bytes) {
	ENTER_CONTEXT;
	return bytes ? allocate(out, LINEAR, device, bytes) : INVALID_VALUE;
}

// The first versions have 32-bit arguments, and no context of today accepts them.
int cuMemAlloc(unsigned *out, unsigned bytes) { return INVALID_CONTEXT; }
int cuMemFree(unsigned address) { return INVALID_CONTEXT; }
int cuMemGetInfo(unsigned *free, unsigned *total) { return INVALID_CONTEXT; }

int cuMemAllocPitch_v2(handle *out, size_t *pitch, size_t width, size_t height, unsigned element) {
	if (!pitch || (element != 4 && element != 8 && element != 16)) return INVALID_VALUE;
	*pitch = round_up(width, PITCH);
	return cuMemAlloc_v2(out, *pitch * height);
}

// Managed memory is on the GPU at once if it fits there, and otherwise stays on the host.
int cuMemAllocManaged(handle *out, size_t bytes, unsigned flags) {
	ENTER_CONTEXT;
	if (!bytes) return INVALID_VALUE;
	return allocate(out, LINEAR, bytes <= free_bytes(device) ? device : HOST, bytes);
}

static int free_address(handle address) {
	struct object *pooled = find(address, POOLED);
	if (!pooled) return !address || destroy_handle(address, LINEAR) == SUCCESS ? SUCCESS : INVALID_VALUE;
	struct object *pool = find(pooled->owner, POOL);
	pool->size -= pooled->size;
	destroy(pooled);
	if (pool->references == 0 && pool->size == 0) destroy(pool);
	return SUCCESS;
}

int cuMemFree_v2(handle address) {
	ENTER;
	return free_address(address);
}

struct array_2d {
	size_t width, height;
	unsigned format, channels;
};

struct array_3d {
	size_t width, height, depth;
	unsigned format, channels, flags;
};

static size_t channel_bytes(unsigned format) {
	switch (format) {
	case 0x01: case 0x08: return 1;
	case 0x02: case 0x09: case 0x10: return 2;
	case 0x03: case 0x0a: case 0x20: return 4;
	default: return 0;
	}
}

static size_t extent(size_t full, unsigned level) { return full >> level ? full >> level : 1; }

int cuMipmappedArrayCreate(handle *out, const struct array_3d *shape, unsigned levels) {
	ENTER_CONTEXT;
	if (!shape || !shape->width || !channel_bytes(shape->format) || levels > 32) return INVALID_VALUE;
	size_t elements = 0;
	for (unsigned level = 0; level < levels; level++)
		elements += extent(shape->width, level) * extent(shape->height, level) * extent(shape->depth, level);
	if (shape->flags & ARRAY_WITHOUT_MEMORY) elements = 0;
	return allocate(out, ARRAY, device, elements * shape->channels * channel_bytes(shape->format));
}

int cuArray3DCreate_v2(handle *out, const struct array_3d *shape) { return cuMipmappedArrayCreate(out, shape, 1); }

int cuArrayCreate_v2(handle *out, const struct array_2d *shape) {
	if (!shape) return INVALID_VALUE;
	return cuArray3DCreate_v2(out, &(struct array_3d){shape->width, shape->height, 0, shape->format, shape->channels, 0});
}

int cuArrayDestroy(handle array) {
	ENTER;
	return destroy_handle(array, ARRAY);
}

int cuMipmappedArrayDestroy(handle array) { return cuArrayDestroy(array); }

// A pool grows in steps, and keeps what is freed until it is trimmed or its process synchronises.

enum { RELEASE_THRESHOLD = 4, RESERVED_NOW = 5, USED_NOW = 7 };

static handle default_pool(int device) {
	handle *pool = &devices[device].default_pool;
	if (!*pool) create(pool, (struct object){.kind = POOL, .device = device, .references = 1}, 0);
	return *pool;
}

static handle current_pool(int device) { return find(devices[device].pool, POOL) ? devices[device].pool : default_pool(device); }

static void trim(struct object *pool, size_t keep) {
	if (keep >= pool->held) return;
	hold(pool, round_up(keep > pool->size ? keep : pool->size, POOL_STEP));
}

static void trim_pools(void) {
	for (size_t i = 0; i < object_count; i++)
		if (objects[i].kind == POOL) trim(&objects[i], objects[i].threshold);
}

static int allocate_from(handle *out, size_t bytes, handle from, handle stream) {
	struct object *pool = find(from, POOL);
	if (!out || !pool) return INVALID_VALUE;
	if (bytes >= STRIDE) return OUT_OF_MEMORY;
	if (bytes == 0) ANSWER(out, 0);
	// In a capture, the memory would be taken when the graph is launched.
	if (is_capturing(stream)) return create(out, (struct object){.kind = LINEAR, .device = pool->device, .size = bytes}, 0);
	size_t needed = round_up(pool->size + bytes, POOL_STEP);
	int result = needed > pool->held ? hold(pool, needed) : SUCCESS;
	if (result != SUCCESS) return result;
	pool->size += bytes;
	return create(out, (struct object){.kind = POOLED, .device = pool->device, .owner = from, .size = bytes}, 0);
}

int cuMemAllocAsync(handle *out, size_t bytes, handle stream) {
	ENTER_STREAM(stream);
	return allocate_from(out, bytes, current_pool(device), stream);
}

int cuMemAllocFromPoolAsync(handle *out, size_t bytes, handle pool, handle stream) {
	ENTER_STREAM(stream);
	return allocate_from(out, bytes, pool, stream);
}

int cuMemFreeAsync(handle address, handle stream) {
	ENTER_STREAM(stream);
	return free_address(address);
}

int cuDeviceGetDefaultMemPool(handle *out, int device) {
	ENTER_DEVICE(device);
	ANSWER(out, default_pool(device));
}

int cuDeviceGetMemPool(handle *out, int device) {
	ENTER_DEVICE(device);
	ANSWER(out, current_pool(device));
}

#define ENTER_POOL(wanted) \
	ENTER; \
	struct object *pool = find(wanted, POOL); \
	if (!pool || pool->references == 0) return INVALID_VALUE

int cuDeviceSetMemPool(int device, handle wanted) {
	ENTER_POOL(wanted);
	if (!is_device(device) || pool->device != device) return INVALID_VALUE;
	devices[device].pool = wanted;
	return SUCCESS;
}

int cuMemPoolCreate(handle *out, const struct properties *properties) {
	ENTER;
	if (!is_valid(properties)) return INVALID_VALUE;
	return create(out, (struct object){.kind = POOL, .device = device_at(properties->location), .references = 1}, 0);
}

// A pool that is still in use goes with its last allocation.
int cuMemPoolDestroy(handle wanted) {
	ENTER_POOL(wanted);
	if (pool->device != HOST) {
		struct device *device = &devices[pool->device];
		if (wanted == device->default_pool) return INVALID_VALUE;
		if (wanted == device->pool) device->pool = 0;
	}
	pool->references = 0;
	if (pool->size == 0) destroy(pool);
	return SUCCESS;
}

int cuMemPoolTrimTo(handle wanted, size_t keep) {
	ENTER_POOL(wanted);
	trim(pool, keep);
	return SUCCESS;
}

int cuMemPoolSetAttribute(handle wanted, int attribute, const uint64_t *value) {
	ENTER_POOL(wanted);
	if (attribute == RELEASE_THRESHOLD) pool->threshold = *value;
	return SUCCESS;
}

int cuMemPoolGetAttribute(handle wanted, int attribute, uint64_t *out) {
	ENTER_POOL(wanted);
	switch (attribute) {
	case RELEASE_THRESHOLD: ANSWER(out, pool->threshold);
	case RESERVED_NOW: ANSWER(out, pool->held);
	case USED_NOW: ANSWER(out, pool->size);
	default: return NOT_SUPPORTED;
	}
}

// Physical memory has a reference for its handle and one for each mapping, and goes back with the last.

static struct mapping {
	handle address, memory;
	size_t size;
} *mappings;
static size_t mapping_count;

static void drop_reference(struct object *memory) {
	memory->references--;
	if (memory->references == 0) destroy(memory);
}

int cuMemGetAllocationGranularity(size_t *out, const struct properties *properties, int option) {
	ENTER;
	ANSWER(out, GRANULE);
}

int cuMemCreate(handle *out, size_t bytes, const struct properties *properties, unsigned long long flags) {
	ENTER;
	if (!is_valid(properties) || !bytes || bytes % GRANULE) return INVALID_VALUE;
	return create(out, (struct object){.kind = PHYSICAL, .device = device_at(properties->location), .size = bytes, .references = 1}, bytes);
}

int cuMemRelease(handle wanted) {
	ENTER;
	struct object *memory = find(wanted, PHYSICAL);
	if (!memory) return INVALID_VALUE;
	drop_reference(memory);
	return SUCCESS;
}

int cuMemAddressReserve(handle *out, size_t bytes, size_t alignment, handle hint, unsigned long long flags) {
	ENTER;
	if (!bytes || bytes % GRANULE) return INVALID_VALUE;
	if (bytes >= STRIDE) return OUT_OF_MEMORY;
	return create(out, (struct object){.kind = RESERVATION, .device = HOST, .size = bytes}, 0);
}

int cuMemAddressFree(handle address, size_t bytes) {
	ENTER;
	return destroy_handle(address, RESERVATION) == SUCCESS ? SUCCESS : INVALID_VALUE;
}

static struct mapping *mapping_in(handle address, size_t bytes) {
	for (struct mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++)
		if (mapping->address < address + bytes && address < mapping->address + mapping->size) return mapping;
	return NULL;
}

int cuMemMap(handle address, size_t bytes, size_t offset, handle wanted, unsigned long long flags) {
	ENTER;
	struct object *memory = find(wanted, PHYSICAL);
	struct object *reservation = find(address - address % STRIDE, RESERVATION);
	if (!memory || !reservation || !bytes || offset || bytes > memory->size) return INVALID_VALUE;
	if (address % STRIDE + bytes > reservation->size || mapping_in(address, bytes)) return INVALID_VALUE;
	mappings = reallocarray(mappings, mapping_count + 1, sizeof *mappings);
	mappings[mapping_count++] = (struct mapping){address, wanted, bytes};
	memory->references++;
	return SUCCESS;
}

// One call may unmap several neighbours.
int cuMemUnmap(handle address, size_t bytes) {
	ENTER;
	struct mapping *mapping = mapping_in(address, bytes);
	if (!mapping) return INVALID_VALUE;
	for (; mapping; mapping = mapping_in(address, bytes)) {
		drop_reference(find(mapping->memory, PHYSICAL));
		*mapping = mappings[--mapping_count];
	}
	return SUCCESS;
}

int cuMemSetAccess(handle address, size_t bytes, const void *descriptions, size_t count) {
	ENTER;
	return mapping_in(address, bytes) ? SUCCESS : INVALID_VALUE;
}

int cuMemRetainAllocationHandle(handle *out, handle address) {
	ENTER;
	struct mapping *mapping = mapping_in(address, 1);
	if (!mapping || !out) return INVALID_VALUE;
	find(mapping->memory, PHYSICAL)->references++;
	ANSWER(out, mapping->memory);
}
