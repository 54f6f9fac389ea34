// What the stand-in driver knows of its process: the devices, and a table of all that it has handed out.
#pragma once
#include "contexts.h"
#include <pthread.h>

enum {
	SUCCESS = 0,
	INVALID_VALUE = 1,
	OUT_OF_MEMORY = 2,
	NOT_INITIALIZED = 3,
	DEVICE_UNAVAILABLE = 46,
	NO_DEVICE = 100,
	INVALID_DEVICE = 101,
	INVALID_CONTEXT = 201,
	INVALID_HANDLE = 400,
	NOT_FOUND = 500,
	NOT_SUPPORTED = 801,
};
enum { MIB = 1 << 20, GRANULE = 2 * MIB, HOST = -1 };

// A handle is a device address or any of CUDA's opaque pointers.
typedef unsigned long long handle;

static struct device {
	int gpu, slot, contexts, primary_users;
	size_t bytes;
	handle primary, default_pool, pool;
	struct context description;
} devices[MAX_GPUS];
static int device_count;

enum kind { UNUSED, CONTEXT, STREAM, MODULE, LINEAR, ARRAY, POOL, POOLED, PHYSICAL, RESERVATION };

static struct object {
	enum kind kind;
	int device;       // or HOST
	size_t held;      // of the device's memory
	size_t size;      // as it was asked for; of a pool, what is in use
	size_t threshold; // what a pool keeps when its process synchronises
	handle owner;     // a context or a pool
	int references, capturing;
	size_t next_unused;
} *objects;
static size_t object_count, first_unused = SIZE_MAX;

// Each object has a range of addresses that no allocation outgrows. As on a card, a freed address is soon given out again.
static const handle STRIDE = (1ULL << 40) + GRANULE;

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int ready;

static void unlock(pthread_mutex_t **lock) { pthread_mutex_unlock(*lock); }

// ENTER begins a call, which holds the driver's lock until it returns.
#define ENTER \
	if (!ready) return NOT_INITIALIZED; \
	pthread_mutex_t *entered __attribute__((cleanup(unlock))) = &driver_lock; \
	pthread_mutex_lock(entered)

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
static int is_device(int device) { return device >= 0 && device < device_count; }
static handle handle_of(const struct object *object) { return (object - objects + 1) * STRIDE; }

// The pointer holds until the next object is made.
static struct object *find(handle wanted, enum kind kind) {
	size_t index = wanted / STRIDE - 1;
	if (wanted % STRIDE || index >= object_count || objects[index].kind != kind) return NULL;
	return &objects[index];
}

// A process is on a GPU, where NVML sees it, while it has a context or memory there.
static int attach(struct device *device) {
	if (device->slot >= 0) return 1;
	struct context empty = device->description;
	empty.mib = 0;
	device->slot = open_context(empty);
	return device->slot >= 0;
}

static void detach_if_unused(struct device *device) {
	if (device->slot < 0 || device->contexts > 0 || device->bytes > 0) return;
	close_context(device->slot);
	device->slot = -1;
}

// hold changes how much of its device's memory an object has.
static int hold(struct object *object, size_t bytes) {
	if (object->device == HOST || bytes == object->held) return SUCCESS;
	if (bytes >= STRIDE) return OUT_OF_MEMORY;
	struct device *device = &devices[object->device];
	if (!attach(device)) return DEVICE_UNAVAILABLE;
	size_t total = device->bytes - object->held + bytes;
	int64_t mib = round_up(total, MIB) / MIB;
	int fits = mib == machine->contexts[device->slot].mib || resize(device->slot, mib);
	if (fits) {
		device->bytes = total;
		object->held = bytes;
	}
	detach_if_unused(device);
	return fits ? SUCCESS : OUT_OF_MEMORY;
}

static void destroy(struct object *object) {
	hold(object, 0);
	*object = (struct object){.next_unused = first_unused};
	first_unused = object - objects;
}

static int create(handle *out, struct object wanted, size_t bytes) {
	if (!out) return INVALID_VALUE;
	if (first_unused == SIZE_MAX) {
		int full = (object_count & (object_count - 1)) == 0;
		if (full) objects = reallocarray(objects, 2 * object_count + 1, sizeof *objects);
		objects[object_count] = (struct object){.next_unused = SIZE_MAX};
		first_unused = object_count++;
	}
	struct object *object = &objects[first_unused];
	first_unused = object->next_unused;
	*object = wanted;
	int result = hold(object, bytes);
	if (result == SUCCESS) *out = handle_of(object);
	else destroy(object);
	return result;
}

static int destroy_handle(handle wanted, enum kind kind) {
	struct object *object = find(wanted, kind);
	if (!object) return INVALID_HANDLE;
	destroy(object);
	return SUCCESS;
}

struct location {
	int type, id;
};
enum { ON_DEVICE = 1 };

// How CUDA's properties of a pool and of physical memory both begin.
struct properties {
	int type, handle_types;
	struct location location;
};

static int is_valid(const struct properties *properties) {
	return properties && (properties->location.type != ON_DEVICE || is_device(properties->location.id));
}

static int device_at(struct location location) { return location.type == ON_DEVICE ? location.id : HOST; }
