// Threads race, again and again, for the 1G that is idle in one pool. It prints how many rounds had exactly one winner.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 50, BYTES = 1 << 30 };

int cuInit(unsigned flags);
int cuCtxCreate_v2(void **context, unsigned flags, int device);
int cuCtxSetCurrent(void *context);
int cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream);
int cuMemFreeAsync(uint64_t address, void *stream);

static void *context;
static pthread_barrier_t barrier;
static atomic_int winners[ROUNDS];

// The stand-in driver takes a lock for each call. Another thread now gets its chance after every one.
int pthread_mutex_unlock(pthread_mutex_t *mutex) {
	int (*next)(pthread_mutex_t *) = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
	int result = next(mutex);
	usleep(10);
	return result;
}

static void *race(void *unused) {
	cuCtxSetCurrent(context);
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t address;
		pthread_barrier_wait(&barrier);
		int result = cuMemAllocAsync(&address, BYTES, NULL);
		pthread_barrier_wait(&barrier);
		if (result != 0) continue;
		winners[round]++;
		cuMemFreeAsync(address, NULL);
	}
	return unused;
}

int main(void) {
	if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0)) return 1;
	pthread_barrier_init(&barrier, NULL, THREADS);
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, race, NULL);
	for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
	int fair = 0;
	for (int round = 0; round < ROUNDS; round++) fair += winners[round] == 1;
	printf("%d of %d\n", fair, ROUNDS);
	return 0;
}
