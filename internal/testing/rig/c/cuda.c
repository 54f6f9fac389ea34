// A stand-in libcuda.so.1 with just the calls that the hardware test's program makes. It runs no code: a kernel
// keeps the simulated GPU busy for a time that follows from its second parameter.
#include "contexts.h"

enum { OUT_OF_MEMORY = 2, DEVICE_UNAVAILABLE = 46, NO_DEVICE = 100, SMS = 132, THREADS_PER_SM = 2048, CONTEXT_MIB = 300, ROUNDS_PER_SECOND = 100000000 };

static int gpus[MAX_GPUS], slot;
static double pending;

int cuInit(unsigned flags) { return open_machine(O_RDWR) && visible_gpus(gpus) ? 0 : NO_DEVICE; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetAttribute(int *out, int attribute, int device) { return *out = SMS, 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuModuleLoadData(void **module, const void *image) { return 0; }
int cuModuleGetFunction(void **function, void *module, const char *name) { return 0; }

int cuGetErrorName(int error, const char **name) {
	*name = error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : error == NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_DEVICE_UNAVAILABLE";
	return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
	slot = open_context((struct context){.pid = getpid(), .gpu = gpus[device], .lists = COMPUTE});
	return slot < 0 ? DEVICE_UNAVAILABLE : resize(slot, CONTEXT_MIB) ? 0 : OUT_OF_MEMORY;
}

int cuMemAlloc_v2(unsigned long long *address, size_t bytes) {
	return resize(slot, machine->contexts[slot].mib + (bytes >> 20)) ? 0 : OUT_OF_MEMORY;
}

int cuLaunchKernel(void *function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y, unsigned block_z,
                   unsigned shared, void *stream, void **parameters, void **extra) {
	machine->contexts[slot].sm = capped(100 * blocks / SMS);
	machine->contexts[slot].occupancy = capped(100 * blocks * threads / (SMS * THREADS_PER_SM));
	pending += *(unsigned *)parameters[1] / (double)ROUNDS_PER_SECOND;
	return 0;
}

int cuCtxSynchronize(void) {
	machine->contexts[slot].util = 100;
	work(&slot, 1, pending);
	machine->contexts[slot].util = pending = 0;
	return 0;
}
