// Not the driver, but a library under another name that has a few of its functions, as mocks and remote GPUs do.
#include <stddef.h>
#include <stdint.h>

int cuInit(unsigned flags) {
	return flags != 0;
}

int cuCtxCreate_v2(void **context, unsigned flags, int device) {
	*context = NULL;
	return flags != 0 || device != 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
	*address = bytes;
	return 0;
}
