#include "records.h"
#include "counter.h"
#include "process.h"
#include <stdlib.h>

enum { FIRST_BITS = 8 };

// A hash table with chains. Its first buckets are static, so that it always has some.
static struct record *first_buckets[1 << FIRST_BITS];
static struct record **buckets = first_buckets;
static unsigned bits = FIRST_BITS;
static size_t record_count;
static _Atomic uint64_t serial;

// A child cannot safely free its parent's records. It keeps pointers to them, or LeakSanitizer would fail it as it exits.
static void *volatile inherited[1 << FIRST_BITS], *volatile inherited_buckets;

void forget_records(void) {
	for (size_t i = 0; i < 1 << FIRST_BITS; i++) {
		if (first_buckets[i]) inherited[i] = first_buckets[i];
		first_buckets[i] = NULL;
	}
	if (buckets != first_buckets) inherited_buckets = buckets;
	buckets = first_buckets;
	bits = FIRST_BITS;
	record_count = 0;
}

uint64_t next_serial(void) {
	return ++serial;
}

static size_t bucket_count(void) {
	return (size_t)1 << bits;
}

static struct record **bucket_of(uint64_t key) {
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	return &buckets[(key ^ key >> 21) * golden_ratio >> (64 - bits)];
}

static void push(struct record **list, struct record *record) {
	record->next = *list;
	*list = record;
}

static struct record *pop(struct record **list) {
	struct record *record = *list;
	*list = record->next;
	record->next = NULL;
	return record;
}

static void grow(void) {
	size_t old_count = bucket_count();
	struct record **old = buckets;
	struct record **larger = calloc(2 * old_count, sizeof *larger);
	if (!larger) return;
	buckets = larger;
	bits++;
	for (size_t i = 0; i < old_count; i++) {
		while (old[i]) {
			struct record *record = pop(&old[i]);
			push(bucket_of(record->key), record);
		}
	}
	if (old != first_buckets) free(old);
}

static void insert(struct record *record) {
	if (record_count == bucket_count()) grow();
	push(bucket_of(record->key), record);
	record_count++;
}

static struct record **link_to(enum kind kind, uint64_t key) {
	struct record **link = bucket_of(key);
	while (*link && ((*link)->kind != kind || (*link)->key != key)) link = &(*link)->next;
	return link;
}

static struct record *unlink_record(struct record **link) {
	if (!*link) return NULL;
	record_count--;
	return pop(link);
}

struct record *find_record(enum kind kind, uint64_t key) {
	return *link_to(kind, key);
}

struct record *search_records(selector *selects, const void *argument) {
	for (size_t i = 0; i < bucket_count(); i++) {
		for (struct record *record = buckets[i]; record; record = record->next) {
			if (selects(record, argument)) return record;
		}
	}
	return NULL;
}

struct record *take_record(enum kind kind, uint64_t key) {
	lock();
	struct record *record = unlink_record(link_to(kind, key));
	unlock();
	return record;
}

struct record *take_records(selector *selects, const void *argument) {
	struct record *taken = NULL;
	lock();
	for (size_t i = 0; i < bucket_count(); i++) {
		struct record **link = &buckets[i];
		while (*link) {
			if (selects(*link, argument)) push(&taken, unlink_record(link));
			else link = &(*link)->next;
		}
	}
	unlock();
	return taken;
}

void drop_reference(struct block *block) {
	if (!block || --block->references > 0) return;
	give_back(block->gpu, block->bytes);
	free(block);
}

CUresult finish_free(struct record *records, CUresult result) {
	while (records) {
		struct record *record = pop(&records);
		if (result == SUCCESS) {
			drop_reference(record->block);
			free(record);
		} else {
			lock();
			insert(record);
			unlock();
		}
	}
	return result;
}

void add_record(enum kind kind, uint64_t key, uint64_t length, struct block *block) {
	struct record *record = malloc(sizeof *record);
	if (!record) {
		report(NO_HOST_MEMORY);
		drop_reference(block);
		return;
	}
	*record = (struct record){.kind = kind, .key = key, .length = length, .serial = next_serial(), .block = block};
	if (driver.cuCtxGetCurrent) driver.cuCtxGetCurrent(&record->context);

	// Only a handle can be held twice. Any other record with this key is of something that was freed out of our sight.
	struct record *stale = NULL;
	lock();
	if (kind != HANDLE) stale = unlink_record(link_to(kind, key));
	insert(record);
	unlock();
	finish_free(stale, SUCCESS);
}

CUresult cancel(const struct reservation *reservation, CUresult failure) {
	give_back(reservation->gpu, reservation->bytes);
	return failure;
}

CUresult keep(const struct reservation *reservation, enum kind kind, uint64_t key) {
	if (reservation->gpu == UNCOUNTED) return SUCCESS;
	struct block *block = malloc(sizeof *block);
	if (!block) {
		report(NO_HOST_MEMORY);
		return cancel(reservation, SUCCESS);
	}
	*block = (struct block){.gpu = reservation->gpu, .bytes = reservation->bytes, .references = 1};
	add_record(kind, key, 0, block);
	note_success(reservation->gpu, reservation->bytes, reservation->count);
	return SUCCESS;
}
