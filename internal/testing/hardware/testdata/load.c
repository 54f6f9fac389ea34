// A real CUDA process that needs no toolkit: it opens the driver's library, which compiles the kernel below.
#include <dlfcn.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// A fixed amount of arithmetic, not a wait on a clock, so that it slows down when it shares the GPU.
static const char ptx[] =
	".version 6.0\n"
	".target sm_50\n"
	".address_size 64\n"
	".visible .entry churn(.param .u64 result, .param .u32 rounds) {\n"
	"  .reg .pred %more;\n"
	"  .reg .u32 %left;\n"
	"  .reg .u64 %at;\n"
	"  .reg .f32 %x;\n"
	"  ld.param.u64 %at, [result];\n"
	"  ld.param.u32 %left, [rounds];\n"
	"  cvt.rn.f32.u32 %x, %left;\n"
	"AGAIN:\n"
	"  fma.rn.f32 %x, %x, 0f3F000000, 0f3F800000;\n"
	"  sub.u32 %left, %left, 1;\n"
	"  setp.ne.u32 %more, %left, 0;\n"
	"  @%more bra AGAIN;\n"
	"  st.global.f32 [%at], %x;\n"
	"  ret;\n"
	"}\n";

enum { MULTIPROCESSOR_COUNT = 16, THREADS = 256, BLOCKS_PER_SM = 4 };

typedef unsigned long long address;
static int (*cuInit)(unsigned);
static int (*cuGetErrorName)(int, const char **);
static int (*cuDeviceGet)(int *, int);
static int (*cuDeviceGetAttribute)(int *, int, int);
static int (*cuDevicePrimaryCtxRetain)(void **, int);
static int (*cuCtxSetCurrent)(void *);
static int (*cuCtxSynchronize)(void);
static int (*cuMemAlloc_v2)(address *, size_t);
static int (*cuModuleLoadData)(void **, const void *);
static int (*cuModuleGetFunction)(void **, void *, const char *);
static int (*cuLaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

static void *need(void *found) {
	if (!found) fprintf(stderr, "%s\n", dlerror()), exit(1);
	return found;
}

static void open_driver(void) {
	void *driver = need(dlopen("libcuda.so.1", RTLD_NOW));
#define BIND(name) *(void **)&name = need(dlsym(driver, #name))
	BIND(cuInit), BIND(cuGetErrorName), BIND(cuDeviceGet), BIND(cuDeviceGetAttribute), BIND(cuDevicePrimaryCtxRetain), BIND(cuCtxSetCurrent);
	BIND(cuCtxSynchronize), BIND(cuMemAlloc_v2), BIND(cuModuleLoadData), BIND(cuModuleGetFunction), BIND(cuLaunchKernel);
}

static void check(int result, const char *call) {
	if (result == 0) return;
	const char *name = NULL;
	cuGetErrorName(result, &name);
	fprintf(stderr, "%s: %s\n", call, name ? name : "unknown error");
	exit(1);
}
#define CHECK(call) check(call, #call)

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static void rest(double seconds) {
	if (seconds > 0) nanosleep(&(struct timespec){seconds, (seconds - (long)seconds) * 1e9}, NULL);
}

static address allocate(double mib) {
	address memory;
	CHECK(cuMemAlloc_v2(&memory, (size_t)mib << 20));
	return memory;
}

// Gives the seconds that the kernel took.
static double launch(void *kernel, unsigned blocks, address result, unsigned rounds) {
	double began = now();
	CHECK(cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&result, &rounds}, NULL));
	CHECK(cuCtxSynchronize());
	return now() - began;
}

// Without --rounds it prints how many rounds keep this GPU busy for a second.
int main(int argc, char **argv) {
	double delay = 0, mem = 16, grow = 0, rounds = 0, steps = 0, pause = 0, hold = 0, blocks = 0;
	double *values[] = {&delay, &mem, &grow, &rounds, &steps, &pause, &hold, &blocks};
	static const struct option options[] = {
		{"delay", 1},  // seconds before it touches the GPU
		{"mem", 1},    // MiB that it takes at first
		{"grow", 1},   // MiB that it adds after its first kernel
		{"rounds", 1}, // in each kernel
		{"steps", 1},  // kernels
		{"pause", 1},  // seconds after each kernel
		{"hold", 1},   // seconds for which it then keeps its memory
		{"blocks", 1}, // in each kernel; by default, enough for every SM
		{0},
	};
	for (int found, which; (found = getopt_long(argc, argv, "", options, &which)) != -1;) {
		if (found == '?') return 2;
		*values[which] = atof(optarg);
	}
	rest(delay);

	int device, sms;
	void *context, *module, *kernel;
	open_driver();
	CHECK(cuInit(0));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDeviceGetAttribute(&sms, MULTIPROCESSOR_COUNT, device));
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuModuleLoadData(&module, ptx));
	CHECK(cuModuleGetFunction(&kernel, module, "churn"));
	address memory = allocate(mem);
	if (!blocks) blocks = BLOCKS_PER_SM * sms;

	if (!rounds) {
		for (rounds = 1000; rounds < 2e9 && launch(kernel, blocks, memory, rounds) < 0.1;) rounds *= 2;
		printf("%.0f\n", rounds / launch(kernel, blocks, memory, rounds));
		return 0;
	}
	for (int step = 0; step < steps; step++) {
		launch(kernel, blocks, memory, rounds);
		if (step == 0 && grow) allocate(grow);
		rest(pause);
	}
	rest(hold);
	return 0;
}
