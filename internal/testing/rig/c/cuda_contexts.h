// The stand-in driver's devices, contexts and streams.
#pragma once
#include "cuda_objects.h"

enum { MAX_NESTING = 16, MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

// The thread's current context is the last.
static __thread handle stack[MAX_NESTING];
static __thread int depth;

static int init_result = NOT_INITIALIZED;
static _Atomic int forked;

// As with a card, the child of a process that has started CUDA cannot use it. The parent's memory must end with the parent.
static void leave_in_child(void) {
	forked = 1;
	ready = 0;
	close_machine();
}

static void start(void) {
	int gpus[MAX_GPUS];
	pthread_atfork(NULL, NULL, leave_in_child);
	device_count = open_machine(O_RDWR) ? visible_gpus(gpus) : 0;
	for (int i = 0; i < device_count; i++)
		devices[i] = (struct device){.gpu = gpus[i], .slot = -1, .description = {.pid = getpid(), .gpu = gpus[i], .mib = CONTEXT_MIB, .lists = COMPUTE}};
	init_result = device_count > 0 ? SUCCESS : NO_DEVICE;
	ready = device_count > 0;
}

int cuInit(unsigned flags) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (flags) return INVALID_VALUE;
	if (forked) return NOT_INITIALIZED;
	pthread_once(&once, start);
	return init_result;
}

// ANSWER ends a call that has one result.
#define ANSWER(out, value) return (out) ? (*(out) = (value), SUCCESS) : INVALID_VALUE

#define ENTER_DEVICE(device) \
	ENTER; \
	if (!is_device(device)) return INVALID_DEVICE

static handle current(void) { return depth > 0 ? stack[depth - 1] : 0; }

// A primary context outlives its reset, without references.
static struct object *find_context(handle wanted) {
	struct object *context = find(wanted, CONTEXT);
	return context && context->references > 0 ? context : NULL;
}

// ENTER_CONTEXT also declares `device`, the current context's.
#define ENTER_CONTEXT \
	ENTER; \
	if (!find_context(current())) return INVALID_CONTEXT; \
	int device __attribute__((unused)) = find_context(current())->device

static volatile struct gpu *gpu_of(int device) { return &machine->gpus[devices[device].gpu]; }

// CUDA leaves out what the driver reserves, which NVML counts.
static size_t total_bytes(int device) { return (gpu_of(device)->total_mib - reserved_on(devices[device].gpu)) * MIB; }

int cuDeviceGetCount(int *count) {
	ENTER;
	ANSWER(count, device_count);
}

int cuDeviceGet(int *device, int ordinal) {
	ENTER_DEVICE(ordinal);
	ANSWER(device, ordinal);
}

int cuDeviceGetName(char *name, int size, int device) {
	ENTER_DEVICE(device);
	snprintf(name, size, "%s", (char *)gpu_of(device)->name);
	return SUCCESS;
}

static int write_uuid(unsigned char *uuid, int gpu) {
	char text[64];
	if (!uuid) return INVALID_VALUE;
	snprintf(text, sizeof text, UUID_FORMAT, "", UUID_BASE + gpu);
	for (char *digits = text; *digits; digits += 2) {
		if (*digits == '-') digits++;
		sscanf(digits, "%2hhx", uuid++);
	}
	return SUCCESS;
}

// Only the second version tells a MIG slice from its card.
int cuDeviceGetUuid(unsigned char *uuid, int device) {
	ENTER_DEVICE(device);
	return write_uuid(uuid, card_of(devices[device].gpu));
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
	ENTER_DEVICE(device);
	return write_uuid(uuid, devices[device].gpu);
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
	ENTER_DEVICE(device);
	ANSWER(bytes, total_bytes(device));
}

int cuDeviceGetAttribute(int *out, int attribute, int device) {
	ENTER_DEVICE(device);
	int64_t capability = machine->gpus[card_of(devices[device].gpu)].capability;
	switch (attribute) {
	case MULTIPROCESSOR_COUNT: ANSWER(out, gpu_of(device)->sms);
	case CAPABILITY_MAJOR: ANSWER(out, capability / 10);
	case CAPABILITY_MINOR: ANSWER(out, capability % 10);
	default: ANSWER(out, 0);
	}
}

static int activate(struct object *context) {
	struct device *device = &devices[context->device];
	if (!attach(device)) return DEVICE_UNAVAILABLE;
	int result = hold(context, device->description.mib * MIB);
	if (result != SUCCESS) return result;
	context->references = 1;
	device->contexts++;
	return SUCCESS;
}

// Pools and physical memory belong to the device, and stay.
static void deactivate(struct object *context) {
	if (context->references == 0) return;
	for (size_t i = 0; i < object_count; i++)
		if (objects[i].owner == handle_of(context)) destroy(&objects[i]);
	hold(context, 0);
	context->references = 0;
	devices[context->device].contexts--;
	detach_if_unused(&devices[context->device]);
}

int cuDevicePrimaryCtxRetain(handle *out, int device) {
	ENTER_DEVICE(device);
	handle *primary = &devices[device].primary;
	if (!*primary) create(primary, (struct object){.kind = CONTEXT, .device = device}, 0);
	int result = find_context(*primary) ? SUCCESS : activate(find(*primary, CONTEXT));
	if (result != SUCCESS) return result;
	devices[device].primary_users++;
	ANSWER(out, *primary);
}

int cuDevicePrimaryCtxRelease_v2(int device) {
	ENTER_DEVICE(device);
	if (devices[device].primary_users == 0) return INVALID_CONTEXT;
	devices[device].primary_users--;
	if (devices[device].primary_users == 0) deactivate(find(devices[device].primary, CONTEXT));
	return SUCCESS;
}

int cuDevicePrimaryCtxReset_v2(int device) {
	ENTER_DEVICE(device);
	if (devices[device].primary) deactivate(find(devices[device].primary, CONTEXT));
	return SUCCESS;
}

int cuDevicePrimaryCtxRelease(int device) { return cuDevicePrimaryCtxRelease_v2(device); }
int cuDevicePrimaryCtxReset(int device) { return cuDevicePrimaryCtxReset_v2(device); }

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
	ENTER_DEVICE(device);
	if (flags) *flags = 0;
	ANSWER(active, find_context(devices[device].primary) != NULL);
}

int cuCtxCreate_v2(handle *out, unsigned flags, int device) {
	ENTER_DEVICE(device);
	if (!out || depth == MAX_NESTING) return INVALID_VALUE;
	handle made;
	create(&made, (struct object){.kind = CONTEXT, .device = device}, 0);
	int result = activate(find(made, CONTEXT));
	if (result != SUCCESS) {
		destroy_handle(made, CONTEXT);
		return result;
	}
	stack[depth++] = made;
	ANSWER(out, made);
}

int cuCtxCreate_v3(handle *out, void *affinities, int count, unsigned flags, int device) { return cuCtxCreate_v2(out, flags, device); }
int cuCtxCreate_v4(handle *out, void *parameters, unsigned flags, int device) { return cuCtxCreate_v2(out, flags, device); }

int cuCtxDestroy_v2(handle wanted) {
	ENTER;
	struct object *context = find_context(wanted);
	if (!context || wanted == devices[context->device].primary) return INVALID_CONTEXT;
	deactivate(context);
	destroy(context);
	if (current() == wanted) depth--;
	return SUCCESS;
}

int cuCtxPushCurrent_v2(handle context) {
	ENTER;
	if (!find(context, CONTEXT) || depth == MAX_NESTING) return INVALID_CONTEXT;
	stack[depth++] = context;
	return SUCCESS;
}

int cuCtxPopCurrent_v2(handle *out) {
	ENTER;
	if (depth == 0) return INVALID_CONTEXT;
	if (out) *out = current();
	depth--;
	return SUCCESS;
}

int cuCtxSetCurrent(handle context) {
	ENTER;
	if (context && !find(context, CONTEXT)) return INVALID_CONTEXT;
	if (depth > 0) depth--;
	if (context) stack[depth++] = context;
	return SUCCESS;
}

int cuCtxGetCurrent(handle *out) {
	ENTER;
	ANSWER(out, current());
}

int cuCtxGetDevice_v2(int *out, handle wanted) {
	ENTER;
	struct object *context = find_context(wanted ? wanted : current());
	if (!context) return INVALID_CONTEXT;
	ANSWER(out, context->device);
}

int cuCtxGetDevice(int *out) { return cuCtxGetDevice_v2(out, 0); }

// The handles up to this one name the current context's default streams.
enum { PER_THREAD_STREAM = 2 };

static struct object *context_of_stream(handle wanted) {
	if (wanted <= PER_THREAD_STREAM) return find_context(current());
	struct object *stream = find(wanted, STREAM);
	return stream ? find_context(stream->owner) : NULL;
}

// ENTER_STREAM also declares `device`, the stream's, which need not be the current context's.
#define ENTER_STREAM(stream) \
	ENTER; \
	if (!context_of_stream(stream)) return (stream) <= PER_THREAD_STREAM ? INVALID_CONTEXT : INVALID_HANDLE; \
	int device __attribute__((unused)) = context_of_stream(stream)->device

static int is_capturing(handle stream) { return find(stream, STREAM) && find(stream, STREAM)->capturing; }

int cuStreamCreate(handle *out, unsigned flags) {
	ENTER_CONTEXT;
	return create(out, (struct object){.kind = STREAM, .device = device, .owner = current()}, 0);
}

int cuStreamDestroy_v2(handle stream) {
	ENTER;
	return destroy_handle(stream, STREAM);
}

int cuStreamGetCtx(handle stream, handle *out) {
	ENTER_STREAM(stream);
	ANSWER(out, handle_of(context_of_stream(stream)));
}

int cuStreamGetDevice(handle stream, int *out) {
	ENTER_STREAM(stream);
	ANSWER(out, device);
}

int cuStreamIsCapturing(handle stream, int *status) {
	ENTER_STREAM(stream);
	ANSWER(status, is_capturing(stream));
}

static int set_capturing(handle wanted, int capturing) {
	ENTER;
	struct object *stream = find(wanted, STREAM);
	if (!stream) return NOT_SUPPORTED;
	stream->capturing = capturing;
	return SUCCESS;
}

int cuStreamBeginCapture_v2(handle stream, int mode) { return set_capturing(stream, 1); }

// The graph is empty, and cannot be launched.
int cuStreamEndCapture(handle stream, handle *graph) {
	if (graph) *graph = 0;
	return set_capturing(stream, 0);
}
