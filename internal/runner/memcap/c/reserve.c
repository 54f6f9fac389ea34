#include "reserve.h"
#include "counter.h"
#include "pools.h"
#include "process.h"

enum {
	LOOK_AGAIN_MS = 20, // for room that the job's other threads and processes have freed
	TURN_MS = 1,
	LONGEST_STEP_MS = 200,
	LONGEST_WAIT_MS = 60 * 60 * 1000,
	MOST_GRANTS = 1000, // if a call does not fit after so many, this process and cotenant count differently
};

enum answer { TRY_AGAIN, GRANTED, REFUSED, UNANSWERED };

// A process has one request for each GPU, at which its threads take turns.
static atomic_bool is_asking[MAX_GPUS];

void forget_requests(void) {
	for (int gpu = 0; gpu < MAX_GPUS; gpu++) is_asking[gpu] = false;
}

// A stopwatch leaves out time for which the job was suspended, since whoever answers may have been suspended with it.
struct stopwatch {
	int64_t read_at, elapsed;
};

static int64_t elapsed_ms(struct stopwatch *watch) {
	int64_t now = now_ms();
	int64_t step = now - watch->read_at;
	watch->elapsed += step < LONGEST_STEP_MS ? step : LONGEST_STEP_MS;
	watch->read_at = now;
	return watch->elapsed;
}

static uint32_t post_request(struct share *share, uint64_t bytes) {
	uint32_t next_serial = (share->request | STATE_MASK) + 1;
	share->asked = bytes;
	share->wait_ms = 0;
	share->request = next_serial | STATE_ASKING;
	counter->doorbell++;
	wake(&counter->doorbell);
	return next_serial | STATE_ASKING;
}

// It fails if an answer has just come.
static bool withdraw(struct share *share, uint32_t request) {
	return atomic_compare_exchange_strong(&share->request, &request, request & ~STATE_MASK);
}

static bool passes_through(int gpu) {
	return counter->unanswered || is_damaged(gpu);
}

static enum answer ask(int gpu, uint64_t bytes, struct stopwatch *watch) {
	struct share *share = own_share(gpu);
	uint32_t request = post_request(share, bytes);
	int64_t deadline = elapsed_ms(watch) + counter->patience_ms;
	while (share->request == request) {
		int64_t now = elapsed_ms(watch);
		uint32_t longer = atomic_exchange(&share->wait_ms, 0);
		if (longer) deadline = now + longer + counter->patience_ms;
		clear_dead_slots();
		if (fits(gpu, bytes) && withdraw(share, request)) return TRY_AGAIN;
		bool gives_up = passes_through(gpu) || now > deadline || now > LONGEST_WAIT_MS;
		if (gives_up && withdraw(share, request)) return UNANSWERED;
		wait_for_change(&share->request, request, LOOK_AGAIN_MS);
	}
	return (share->request & STATE_MASK) == STATE_REFUSED ? REFUSED : GRANTED;
}

static enum answer ask_in_turn(int gpu, uint64_t bytes, struct stopwatch *watch) {
	if (passes_through(gpu) || elapsed_ms(watch) > LONGEST_WAIT_MS) return UNANSWERED;
	if (atomic_exchange(&is_asking[gpu], true)) {
		sleep_ms(TURN_MS);
		return TRY_AGAIN;
	}
	enum answer answer = ask(gpu, bytes, watch);
	is_asking[gpu] = false;
	return answer;
}

static bool reserve_beyond_limit(int gpu, uint64_t bytes, uint64_t *count) {
	struct stopwatch watch = {.read_at = now_ms()};
	int grants = 0;
	recount_pools();
	clear_dead_slots();
	while (!add_within_limit(gpu, bytes, count)) {
		enum answer answer = grants < MOST_GRANTS ? ask_in_turn(gpu, bytes, &watch) : UNANSWERED;
		if (answer == GRANTED) grants++;
		if (answer == REFUSED && !is_damaged(gpu)) return false;
		if (answer == UNANSWERED) {
			if (!atomic_exchange(&counter->unanswered, true)) counter->lapses++;
			*count = add_regardless(gpu, bytes);
			break;
		}
	}
	return true;
}

bool reserve(struct reservation *reservation, int gpu, uint64_t bytes) {
	*reservation = (struct reservation){.gpu = UNCOUNTED};
	if (gpu == UNCOUNTED || bytes == 0 || bytes >= ABSURD_SIZE) return true;
	uint64_t count;
	if (!add_within_limit(gpu, bytes, &count) && !reserve_beyond_limit(gpu, bytes, &count)) return false;
	*reservation = (struct reservation){.gpu = gpu, .bytes = bytes, .count = count};
	return true;
}

uint64_t size_product(uint64_t a, uint64_t b) {
	uint64_t product;
	bool overflows = __builtin_mul_overflow(a, b, &product);
	return overflows || product > ABSURD_SIZE ? ABSURD_SIZE : product;
}
