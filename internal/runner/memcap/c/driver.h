// The part of CUDA's driver API that the cap wraps or calls, and the way to the real functions.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_FOUND = 500 };

typedef uint64_t address_t; // on a GPU

// The beginning of the properties of both a cuMemCreate and a pool.
struct placement {
	int kind;
	int handle_kinds;
	int location_kind;
	int device;
};

struct array_2d {
	size_t width, height;
	int format;
	unsigned channels;
};

struct array_3d {
	size_t width, height, depth;
	int format;
	unsigned channels, flags;
};

#define WRAPPED_CALLS(X) \
	X(cuGetProcAddress, (const char *name, void **function, int version, uint64_t flags)) \
	X(cuGetProcAddress_v2, (const char *name, void **function, int version, uint64_t flags, int *status)) \
	X(cuMemAlloc_v2, (address_t *address, size_t bytes)) \
	X(cuMemAllocPitch_v2, (address_t *address, size_t *pitch, size_t width, size_t height, unsigned element)) \
	X(cuMemFree_v2, (address_t address)) \
	X(cuMemGetInfo_v2, (size_t *unused, size_t *total)) \
	X(cuDeviceTotalMem_v2, (size_t *total, int device)) \
	X(cuMemAllocAsync, (address_t *address, size_t bytes, void *stream)) \
	X(cuMemAllocAsync_ptsz, (address_t *address, size_t bytes, void *stream)) \
	X(cuMemAllocFromPoolAsync, (address_t *address, size_t bytes, void *pool, void *stream)) \
	X(cuMemAllocFromPoolAsync_ptsz, (address_t *address, size_t bytes, void *pool, void *stream)) \
	X(cuMemFreeAsync, (address_t address, void *stream)) \
	X(cuMemFreeAsync_ptsz, (address_t address, void *stream)) \
	X(cuMemPoolCreate, (void **pool, const struct placement *placement)) \
	X(cuMemPoolDestroy, (void *pool)) \
	X(cuMemPoolTrimTo, (void *pool, size_t keep)) \
	X(cuStreamSynchronize, (void *stream)) \
	X(cuStreamSynchronize_ptsz, (void *stream)) \
	X(cuEventSynchronize, (void *event)) \
	X(cuCtxSynchronize, (void)) \
	X(cuCtxSynchronize_v2, (void *context)) \
	X(cuMemCreate, (uint64_t *handle, size_t bytes, const struct placement *placement, uint64_t flags)) \
	X(cuMemRelease, (uint64_t handle)) \
	X(cuMemRetainAllocationHandle, (uint64_t *handle, void *address)) \
	X(cuMemMap, (address_t address, size_t bytes, size_t offset, uint64_t handle, uint64_t flags)) \
	X(cuMemUnmap, (address_t address, size_t bytes)) \
	X(cuArrayCreate_v2, (void **array, const struct array_2d *shape)) \
	X(cuArray3DCreate_v2, (void **array, const struct array_3d *shape)) \
	X(cuArrayDestroy, (void *array)) \
	X(cuMipmappedArrayCreate, (void **array, const struct array_3d *shape, unsigned levels)) \
	X(cuMipmappedArrayDestroy, (void *array)) \
	X(cuCtxCreate_v2, (void **context, unsigned flags, int device)) \
	X(cuCtxCreate_v3, (void **context, void *affinities, int count, unsigned flags, int device)) \
	X(cuCtxCreate_v4, (void **context, void *parameters, unsigned flags, int device)) \
	X(cuCtxDestroy, (void *context)) \
	X(cuCtxDestroy_v2, (void *context)) \
	X(cuDevicePrimaryCtxRetain, (void **context, int device)) \
	X(cuDevicePrimaryCtxRelease, (int device)) \
	X(cuDevicePrimaryCtxRelease_v2, (int device)) \
	X(cuDevicePrimaryCtxReset, (int device)) \
	X(cuDevicePrimaryCtxReset_v2, (int device))

#define OTHER_CALLS(X) \
	X(cuCtxGetCurrent, (void **context)) \
	X(cuCtxGetDevice, (int *device)) \
	X(cuCtxPushCurrent_v2, (void *context)) \
	X(cuCtxPopCurrent_v2, (void **context)) \
	X(cuDeviceGetCount, (int *count)) \
	X(cuDeviceGetUuid, (unsigned char *uuid, int device)) \
	X(cuDeviceGetUuid_v2, (unsigned char *uuid, int device)) \
	X(cuDevicePrimaryCtxGetState, (int device, unsigned *flags, int *active)) \
	X(cuDeviceGetMemPool, (void **pool, int device)) \
	X(cuDeviceGetDefaultMemPool, (void **pool, int device)) \
	X(cuMemPoolGetAttribute, (void *pool, int attribute, uint64_t *value)) \
	X(cuStreamGetCtx, (void *stream, void **context)) \
	X(cuStreamIsCapturing, (void *stream, int *status)) \
	X(cuThreadExchangeStreamCaptureMode, (int *mode))

#define DRIVER_NAME "libcuda.so.1"

// A wrapper is handed out only if the driver has its function. Its symbol has a prefix: links.h says why.
#define DECLARE_WRAPPER(name, parameters) __attribute__((visibility("default"))) CUresult name parameters __asm__("capped_" #name);
WRAPPED_CALLS(DECLARE_WRAPPER)

// The real functions. Those that this driver lacks are NULL.
#define DECLARE_POINTER(name, parameters) CUresult(*name) parameters;
extern struct driver {
	WRAPPED_CALLS(DECLARE_POINTER)
	OTHER_CALLS(DECLARE_POINTER)
} driver;

// Fills in `driver`, if the program has loaded it.
bool find_driver(void);

// Gives the wrapper of one of the driver's functions, and any other as it is.
void *wrap(void *function);
// Gives NULL for a name that is not wrapped.
void *wrapper_named(const char *name);
bool is_backed(void *wrapper);

#define may_be_cuda(name) ((name)[0] == 'c' && (name)[1] == 'u' && (name)[2] >= 'A' && (name)[2] <= 'Z')

// CALL is for a function that the driver may lack.
#define CALL(name, ...) (driver.name ? driver.name(__VA_ARGS__) : NOT_FOUND)

typedef void *dlsym_function(void *handle, const char *name);
dlsym_function *real_dlsym(void);
bool has_glibc(void);

// A sanitiser calls dlsym as it starts, before code that it checks can run.
#define RUNS_BEFORE_SANITISERS __attribute__((no_sanitize("address", "thread", "undefined")))

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#else
#error "the cap needs amd64 or arm64"
#endif
