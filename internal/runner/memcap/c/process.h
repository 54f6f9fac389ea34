// What the threads of one process share: a lock, a way to wait, and what a fork must forget.
#pragma once
#include <stdint.h>

// The lock is never held during a wait or a call to the driver.
void lock(void);
void unlock(void);

void at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
// Must be called before the lock is first taken.
void watch_forks(void);

// A child of fork has none of its parent's GPU memory. Each part forgets its own state.
void forget_slot(void);
void forget_requests(void);
void forget_records(void);
void forget_pools(void);

int64_t now_ms(void);

// Waits until the word differs from the value, or for this long. It may return early.
void wait_for_change(_Atomic uint32_t *word, uint32_t value, int ms);
void wake(_Atomic uint32_t *word);
void sleep_ms(int ms);
