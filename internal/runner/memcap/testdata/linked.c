// Calls the driver by name, and prints what an allocation of 1G gave. It serves as a program and as a plug-in.
#include <stdint.h>
#include <stdio.h>

int cuInit(unsigned flags);
int cuCtxCreate_v2(void **context, unsigned flags, int device);
int cuMemAlloc_v2(uint64_t *address, size_t bytes);

int main(void) {
	void *context;
	uint64_t address;
	if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0)) return 1;
	printf("%d\n", cuMemAlloc_v2(&address, 1 << 30));
	return 0;
}
