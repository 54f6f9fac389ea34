// pairs plain|pooled COUNT: prints the nanoseconds that an allocation and its free take, among 10,000 that are held.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HELD = 10000, BYTES = 512 };

static void *find(const char *name) {
	int (*look_up)(const char *, void **, int, uint64_t, int *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
	void *function;
	look_up(name, &function, 12000, 0, NULL);
	return function;
}

static void must(int result) {
	if (result == 0) return;
	fprintf(stderr, "pairs: CUDA error %d\n", result);
	exit(1);
}

static double now_ns(void) {
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int count, char **arguments) {
	if (count != 3) return 2;
	int pooled = strcmp(arguments[1], "pooled") == 0;
	int pairs = atoi(arguments[2]);
	int (*init)(unsigned) = find("cuInit");
	int (*create_context)(void **, void *, int, unsigned, int) = find("cuCtxCreate");
	// The plain calls ignore the stream.
	int (*allocate)(uint64_t *, size_t, void *) = find(pooled ? "cuMemAllocAsync" : "cuMemAlloc");
	int (*release)(uint64_t, void *) = find(pooled ? "cuMemFreeAsync" : "cuMemFree");

	void *context;
	static uint64_t addresses[HELD];
	must(init(0));
	must(create_context(&context, NULL, 0, 0, 0));
	for (int i = 0; i < HELD; i++) must(allocate(&addresses[i], BYTES, NULL));
	double start = now_ns();
	for (int i = 0; i < pairs; i++) {
		must(release(addresses[i % HELD], NULL));
		must(allocate(&addresses[i % HELD], BYTES, NULL));
	}
	printf("%.0f\n", (now_ns() - start) / pairs);
	return 0;
}
