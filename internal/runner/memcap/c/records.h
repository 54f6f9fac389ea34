// What this process has been given by the driver, so that each free gives back what its allocation took.
//
// A record is taken out before the driver frees its subject, because another thread may get the same address at once.
#pragma once
#include "driver.h"
#include "reserve.h"

enum kind { LINEAR, ARRAY, MIPMAP, CONTEXT, PRIMARY_CONTEXT, HANDLE, MAPPING };

// Counted memory. It goes back with the last record that refers to it.
struct block {
	int gpu;
	uint64_t bytes;
	_Atomic unsigned references;
};

struct record {
	enum kind kind;
	uint64_t key;        // the address, handle or device
	uint64_t length;     // of a mapping
	void *context;       // the one that was current
	uint64_t serial;     // later records have higher ones
	struct block *block; // NULL for a mapping of uncounted memory
	struct record *next;
};

// After the driver's call, one of these ends a reservation. They give the call's result.
CUresult keep(const struct reservation *reservation, enum kind kind, uint64_t key);
CUresult cancel(const struct reservation *reservation, CUresult failure);

// Adds a record that refers to a block, or to none. It takes over a reference that the caller holds.
void add_record(enum kind kind, uint64_t key, uint64_t length, struct block *block);

// Both give a list of records, which may be empty. The function is called with the lock held.
typedef bool selector(const struct record *record, const void *argument);
struct record *take_record(enum kind kind, uint64_t key);
struct record *take_records(selector *selects, const void *argument);

// Ends records that were taken: gives their memory back if the driver freed it, or else puts them back. It gives the result.
CUresult finish_free(struct record *records, CUresult result);

// These two need the lock.
struct record *find_record(enum kind kind, uint64_t key);
struct record *search_records(selector *selects, const void *argument);

void drop_reference(struct block *block);
uint64_t next_serial(void);
