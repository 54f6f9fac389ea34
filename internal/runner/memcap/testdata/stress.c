// stress CAP_MIB KILLS: a job that does all that it can to lose count.
//
// Its workers allocate and free in every way, on several threads, and want more than the cap. They fork, and are killed
// at random, and each one's successor starts at once. At the end one process must get the whole cap, so nothing leaked.
// On a GPU that has only the cap free, the rig's count of failures tells whether the cap was ever passed.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4, THREADS = 3, BLOCKS = 4, CALLS_PER_KILL = 40, FORK_ONE_IN = 25, DEADLOCK_S = 120 };
enum { MIB = 1 << 20, CONTEXT_MIB = 300, STEP = 32 * MIB };
enum { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, RELEASE_THRESHOLD = 4, UINT8 = 1 };

#define CALLS(X) \
	X(cuInit, (unsigned)) \
	X(cuDevicePrimaryCtxRetain, (uint64_t *, int)) \
	X(cuDevicePrimaryCtxRelease, (int)) \
	X(cuCtxSetCurrent, (uint64_t)) \
	X(cuMemAlloc, (uint64_t *, size_t)) \
	X(cuMemAllocPitch, (uint64_t *, size_t *, size_t, size_t, unsigned)) \
	X(cuMemFree, (uint64_t)) \
	X(cuArrayCreate, (uint64_t *, const void *)) \
	X(cuArrayDestroy, (uint64_t)) \
	X(cuMemPoolCreate, (uint64_t *, const void *)) \
	X(cuMemPoolSetAttribute, (uint64_t, int, const uint64_t *)) \
	X(cuMemPoolDestroy, (uint64_t)) \
	X(cuMemAllocFromPoolAsync, (uint64_t *, size_t, uint64_t, uint64_t)) \
	X(cuMemFreeAsync, (uint64_t, uint64_t)) \
	X(cuMemCreate, (uint64_t *, size_t, const void *, uint64_t)) \
	X(cuMemRelease, (uint64_t)) \
	X(cuMemAddressReserve, (uint64_t *, size_t, size_t, uint64_t, uint64_t)) \
	X(cuMemAddressFree, (uint64_t, size_t)) \
	X(cuMemMap, (uint64_t, size_t, size_t, uint64_t, uint64_t)) \
	X(cuMemUnmap, (uint64_t, size_t))

#define DECLARE(name, parameters) static int(*name) parameters;
CALLS(DECLARE)

static const int on_first_gpu[] = {1, 0, 1, 0};

static struct {
	atomic_long allocations, refusals, forks;
	atomic_bool stopping, failed;
	// A new child shares its parent's hold on the driver for a moment, so a worker is not killed while it forks.
	atomic_bool taken[WORKERS];
	atomic_bool finished[WORKERS];
} *job;

static size_t cap;
static int worker;
static uint64_t context;

static void fail(const char *what, int result) {
	fprintf(stderr, "stress: %s gave %d\n", what, result);
	job->failed = true;
	_exit(1);
}

static void expect(int result, int wanted, const char *what) {
	if (result != wanted) fail(what, result);
}

#define MUST(call) expect(call, SUCCESS, #call)

static void load_driver(void) {
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library) fail(dlerror(), 0);
	int (*look_up)(const char *, void *, int, uint64_t, int *) = dlsym(library, "cuGetProcAddress_v2");
#define BIND(name, parameters) MUST(look_up(#name, &name, 12000, 0, NULL));
	CALLS(BIND)
}

static bool was_granted(int result) {
	if (result != SUCCESS && result != OUT_OF_MEMORY) fail("an allocation", result);
	if (result == SUCCESS) job->allocations++;
	else job->refusals++;
	return result == SUCCESS;
}

enum way { PLAIN, PITCHED, ARRAY, POOLED, MAPPED, WAYS };

struct block {
	enum way way;
	uint64_t key; // 0 while it is not allocated
	size_t bytes;
};

static int map(struct block *block) {
	uint64_t memory;
	int result = cuMemCreate(&memory, block->bytes, on_first_gpu, 0);
	if (result != SUCCESS) return result;
	MUST(cuMemAddressReserve(&block->key, block->bytes, 0, 0, 0));
	MUST(cuMemMap(block->key, block->bytes, 0, memory, 0));
	return cuMemRelease(memory);
}

static int allocate(struct block *block, uint64_t pool) {
	size_t pitch;
	struct {
		size_t width, height;
		unsigned format, channels;
	} shape = {block->bytes / 1024, 1024, UINT8, 1};
	switch (block->way) {
	case PITCHED: return cuMemAllocPitch(&block->key, &pitch, 1000, block->bytes / 1024, 4);
	case ARRAY: return cuArrayCreate(&block->key, &shape);
	case POOLED: return cuMemAllocFromPoolAsync(&block->key, block->bytes, pool, 0);
	case MAPPED: return map(block);
	default: return cuMemAlloc(&block->key, block->bytes);
	}
}

static void release(struct block *block) {
	if (!block->key) return;
	switch (block->way) {
	case ARRAY: MUST(cuArrayDestroy(block->key)); break;
	case POOLED: MUST(cuMemFreeAsync(block->key, 0)); break;
	case MAPPED:
		MUST(cuMemUnmap(block->key, block->bytes));
		MUST(cuMemAddressFree(block->key, block->bytes));
		break;
	default: MUST(cuMemFree(block->key));
	}
	block->key = 0;
}

static void await_success(pid_t child, const char *what) {
	int status;
	waitpid(child, &status, 0);
	expect(status, 0, what);
}

// The child cannot use CUDA, but its calls pass through the library, whose lock another thread may have held at the fork.
static void fork_a_child(void) {
	if (atomic_exchange(&job->taken[worker], true)) return;
	pid_t child = fork();
	if (child == 0) {
		alarm(DEADLOCK_S);
		job->taken[worker] = false;
		expect(cuMemFree(1), NOT_INITIALIZED, "a child's free");
		job->forks++;
		_exit(0);
	}
	await_success(child, "a child");
}

static void *churn(void *argument) {
	unsigned seed = (uintptr_t)argument;
	struct block blocks[BLOCKS] = {0};
	uint64_t pool, keep_all = UINT64_MAX;
	MUST(cuCtxSetCurrent(context));
	MUST(cuMemPoolCreate(&pool, on_first_gpu));
	MUST(cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &keep_all));
	while (!job->stopping) {
		struct block *block = &blocks[rand_r(&seed) % BLOCKS];
		release(block);
		block->way = rand_r(&seed) % WAYS;
		block->bytes = (1 + rand_r(&seed) % (cap / STEP / 12)) * STEP;
		if (!was_granted(allocate(block, pool))) block->key = 0;
		if (rand_r(&seed) % FORK_ONE_IN == 0) fork_a_child();
	}
	for (int i = 0; i < BLOCKS; i++) release(&blocks[i]);
	MUST(cuMemPoolDestroy(pool));
	return NULL;
}

static void work(uintptr_t seed) {
	MUST(cuInit(0));
	while (!was_granted(cuDevicePrimaryCtxRetain(&context, 0))) continue;
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++) MUST(pthread_create(&threads[i], NULL, churn, (void *)(seed * THREADS + i)));
	for (int i = 0; i < THREADS; i++) MUST(pthread_join(threads[i], NULL));
	MUST(cuDevicePrimaryCtxRelease(0));
}

// A worker stays when it has finished, because its death would give back whatever it had leaked.
static pid_t start_worker(int number) {
	static uintptr_t seed;
	seed++;
	pid_t pid = fork();
	if (pid < 0) fail("fork", pid);
	if (pid > 0) return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	worker = number;
	work(seed);
	job->finished[number] = true;
	for (;;) pause();
}

// Gives false once no worker is left.
static bool collect(int flags) {
	int status;
	pid_t pid = waitpid(-1, &status, flags);
	if (pid > 0) expect(status, SIGKILL, "a worker");
	return pid >= 0;
}

static void wait_a_moment(void) {
	if (job->failed) _exit(1);
	collect(WNOHANG);
	usleep(200);
}

// The first worker is never killed, so that a deadlock in it shows.
static void replace_one(pid_t *workers) {
	long enough = job->allocations + job->refusals + CALLS_PER_KILL;
	while (job->allocations + job->refusals < enough) wait_a_moment();
	int victim = 1 + rand() % (WORKERS - 1);
	while (atomic_exchange(&job->taken[victim], true)) wait_a_moment();
	kill(workers[victim], SIGKILL);
	// Until it has stopped, the victim could still fork.
	pid_t dying = workers[victim];
	workers[victim] = start_worker(victim);
	int status;
	waitpid(dying, &status, 0);
	expect(status, SIGKILL, "a worker");
	job->taken[victim] = false;
}

static void take_the_whole_cap(void) {
	uint64_t address;
	MUST(cuInit(0));
	MUST(cuDevicePrimaryCtxRetain(&context, 0));
	MUST(cuCtxSetCurrent(context));
	expect(cuMemAlloc(&address, cap - (size_t)CONTEXT_MIB * MIB), SUCCESS, "taking the whole cap");
}

int main(int count, char **arguments) {
	if (count != 3) {
		fputs("usage: stress CAP_MIB KILLS\n", stderr);
		return 2;
	}
	cap = (size_t)atoi(arguments[1]) * MIB;
	int kills = atoi(arguments[2]);
	job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	load_driver();

	pid_t workers[WORKERS];
	for (int i = 0; i < WORKERS; i++) workers[i] = start_worker(i);
	for (int i = 0; i < kills; i++) {
		alarm(DEADLOCK_S);
		replace_one(workers);
	}
	job->stopping = true;
	for (int i = 0; i < WORKERS; i++) {
		while (!job->finished[i]) wait_a_moment();
	}
	take_the_whole_cap();
	for (int i = 0; i < WORKERS; i++) kill(workers[i], SIGKILL);
	while (collect(0)) continue;
	printf("{\"allocations\": %ld, \"refusals\": %ld, \"forks\": %ld}\n", job->allocations, job->refusals, job->forks);
	return job->failed;
}
