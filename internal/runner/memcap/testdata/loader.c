// A program's own loader of CUDA, which keeps each function in a variable of the same name. It loads as soon as it is
// loaded itself, and prints what an allocation of 1G gave.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

int (*cuInit)(unsigned flags);
int (*cuCtxCreate_v2)(void **context, unsigned flags, int device);
int (*cuMemAlloc_v2)(uint64_t *address, size_t bytes);

__attribute__((constructor)) static void load(void) {
	if (cuMemAlloc_v2) return;
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	cuInit = dlsym(driver, "cuInit");
	cuCtxCreate_v2 = dlsym(driver, "cuCtxCreate_v2");
	cuMemAlloc_v2 = dlsym(driver, "cuMemAlloc_v2");
}

int main(void) {
	void *context;
	uint64_t address;
	if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0)) return 1;
	printf("%d\n", cuMemAlloc_v2(&address, 1 << 30));
	return 0;
}
