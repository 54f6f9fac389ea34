// A real CUDA process that needs no toolkit: it opens the driver's library, which compiles the kernel below.
#include <dlfcn.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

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

// CUDA 11.3 is the first that has cuGetProcAddress.
enum { CUDA_VERSION = 11030 };

enum way { PLAIN, POOLED, MAPPED };
enum { PINNED = 1, ON_DEVICE = 1, READ_AND_WRITE = 3, GRANULE_MIB = 2 };

// CUmemAllocationProp and CUmemAccessDesc.
struct placement {
	int type, handle_types, location_type, device;
	void *windows_only;
	unsigned char flags[8];
};
struct access {
	int location_type, device, flags;
};

typedef unsigned long long address;
static int (*cuGetProcAddress)(const char *, void **, int, unsigned long long);
static int (*cuInit)(unsigned);
static int (*cuGetErrorName)(int, const char **);
static int (*cuDeviceGet)(int *, int);
static int (*cuDeviceGetAttribute)(int *, int, int);
static int (*cuDevicePrimaryCtxRetain)(void **, int);
static int (*cuCtxSetCurrent)(void *);
static int (*cuCtxSynchronize)(void);
static int (*cuMemGetInfo)(size_t *, size_t *);
static int (*cuMemAlloc)(address *, size_t);
static int (*cuMemAllocAsync)(address *, size_t, void *);
static int (*cuMemCreate)(unsigned long long *, size_t, const struct placement *, unsigned long long);
static int (*cuMemAddressReserve)(address *, size_t, size_t, address, unsigned long long);
static int (*cuMemMap)(address, size_t, size_t, unsigned long long, unsigned long long);
static int (*cuMemSetAccess)(address, size_t, const struct access *, size_t);
static int (*cuModuleLoadData)(void **, const void *);
static int (*cuModuleGetFunction)(void **, void *, const char *);
static int (*cuLaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

static void *need(void *found) {
	if (!found) fprintf(stderr, "%s\n", dlerror()), exit(1);
	return found;
}

static void *look_up(const char *name) {
	void *found = NULL;
	if (cuGetProcAddress(name, &found, CUDA_VERSION, 0) || !found) fprintf(stderr, "the driver lacks %s\n", name), exit(1);
	return found;
}

// The route is the CUDA runtime's, since that is the one which a cap must catch.
static void open_driver(void) {
	void *driver = need(dlopen("libcuda.so.1", RTLD_NOW));
	*(void **)&cuGetProcAddress = need(dlsym(driver, "cuGetProcAddress"));
#define BIND(name) *(void **)&name = look_up(#name)
	BIND(cuInit), BIND(cuGetErrorName), BIND(cuDeviceGet), BIND(cuDeviceGetAttribute), BIND(cuDevicePrimaryCtxRetain), BIND(cuCtxSetCurrent);
	BIND(cuCtxSynchronize), BIND(cuModuleLoadData), BIND(cuModuleGetFunction), BIND(cuLaunchKernel), BIND(cuMemGetInfo);
	BIND(cuMemAlloc), BIND(cuMemAllocAsync), BIND(cuMemCreate), BIND(cuMemAddressReserve), BIND(cuMemMap), BIND(cuMemSetAccess);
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

static address create_and_map(int device, size_t mib) {
	size_t bytes = (mib + GRANULE_MIB - 1) / GRANULE_MIB * GRANULE_MIB << 20;
	unsigned long long physical;
	address memory;
	CHECK(cuMemCreate(&physical, bytes, &(struct placement){.type = PINNED, .location_type = ON_DEVICE, .device = device}, 0));
	CHECK(cuMemAddressReserve(&memory, bytes, 0, 0, 0));
	CHECK(cuMemMap(memory, bytes, 0, physical, 0));
	CHECK(cuMemSetAccess(memory, bytes, &(struct access){ON_DEVICE, device, READ_AND_WRITE}, 1));
	return memory;
}

static address allocate(enum way way, int device, size_t mib) {
	address memory;
	if (way == MAPPED) return create_and_map(device, mib);
	if (way == POOLED) CHECK(cuMemAllocAsync(&memory, mib << 20, NULL));
	else CHECK(cuMemAlloc(&memory, mib << 20));
	return memory;
}

static void tell_and_await_cue(void) {
	size_t unused, total;
	CHECK(cuMemGetInfo(&unused, &total));
	printf("using %zu of %zu MiB\n", (total - unused) >> 20, total >> 20);
	fflush(stdout);
	while (access("cue", F_OK) != 0) rest(0.01);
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
	double delay = 0, mem = 16, grow = 0, rounds = 0, steps = 0, pause = 0, hold = 0, blocks = 0, way = PLAIN, cue = 0;
	double *values[] = {&delay, &mem, &grow, &rounds, &steps, &pause, &hold, &blocks, &way, &cue};
	static const struct option options[] = {
		{"delay", 1},  // seconds before it touches the GPU
		{"mem", 1},    // MiB that it takes at first
		{"grow", 1},   // MiB that it adds after its first kernel
		{"rounds", 1}, // in each kernel
		{"steps", 1},  // kernels
		{"pause", 1},  // seconds after each kernel
		{"hold", 1},   // seconds for which it then keeps its memory
		{"blocks", 1}, // in each kernel; by default, enough for every SM
		{"way", 1},    // in which it allocates, as a number
		{"cue", 1},    // if not 0, it tells what memory it sees before it grows, and waits for a file named cue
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
	address memory = allocate(way, device, mem);
	if (!blocks) blocks = BLOCKS_PER_SM * sms;

	if (!rounds) {
		for (rounds = 1000; rounds < 2e9 && launch(kernel, blocks, memory, rounds) < 0.1;) rounds *= 2;
		printf("%.0f\n", rounds / launch(kernel, blocks, memory, rounds));
		return 0;
	}
	for (int step = 0; step < steps; step++) {
		launch(kernel, blocks, memory, rounds);
		if (step == 0 && cue) tell_and_await_cue();
		if (step == 0 && grow) allocate(way, device, grow);
		rest(pause);
	}
	rest(hold);
	return 0;
}
