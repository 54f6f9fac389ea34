#include "process.h"
#include <limits.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// pthread_atfork is a wrapper of this, which glibc links statically.
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *library);

enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void lock(void) {
	pthread_mutex_lock(&mutex);
}

void unlock(void) {
	pthread_mutex_unlock(&mutex);
}

// The parent takes no lock for a fork. The child drops all that the lock guards, so it does not matter who held it.
static void start_afresh(void) {
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	forget_slot();
	forget_requests();
	forget_records();
	forget_pools();
}

void at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
	if (__register_atfork) __register_atfork(before, in_parent, in_child, NULL);
}

void watch_forks(void) {
	at_fork(NULL, NULL, start_afresh);
}

int64_t now_ms(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void wait_for_change(_Atomic uint32_t *word, uint32_t value, int ms) {
	struct timespec timeout = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L};
	syscall(SYS_futex, word, FUTEX_WAIT, value, &timeout);
}

void wake(_Atomic uint32_t *word) {
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

// Unlike nanosleep, this is not a point at which a thread can be cancelled.
void sleep_ms(int ms) {
	_Atomic uint32_t unchanging = 0;
	wait_for_change(&unchanging, 0, ms);
}
