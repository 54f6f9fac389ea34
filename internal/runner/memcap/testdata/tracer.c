// A user's own preloaded library. It prints its NAME at two calls, and passes them on to whatever comes next.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

int cuInit(unsigned flags) {
	int (*next)(unsigned) = dlsym(RTLD_NEXT, "cuInit");
	printf("%s:cuInit ", NAME);
	return next(flags);
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
	int (*next)(uint64_t *, size_t) = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
	printf("%s:cuMemAlloc_v2 ", NAME);
	return next(address, bytes);
}
