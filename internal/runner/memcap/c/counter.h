// The job's counter, and this process's slot in it.
//
// The count on a GPU is the sum of the slots' shares, and each process changes only its own, in one step. So there is
// no lock between processes, and one that is killed at any point leaves nothing but its slot to clear.
#pragma once
#include "layout.h"
#include <stdbool.h>

// In place of a GPU's index in the counter: the call passes through.
enum { UNCOUNTED = -1 };

// It is set once open_counter has succeeded.
extern struct layout *counter;

bool open_counter(void);
// Opens the counter, and takes a slot in it. The functions that change a count need that.
bool join_counter(void);
void report(enum problem problem);
// The counter is in the program's memory, where a stray pointer can write over it. This also reports that.
bool is_damaged(int gpu);

struct share *own_share(int gpu);
uint64_t count_on(int gpu);
bool fits(int gpu, uint64_t bytes);

// Both give the count with these bytes in it. The first gives false, and adds nothing, if that would pass the limit.
bool add_within_limit(int gpu, uint64_t bytes, uint64_t *count);
uint64_t add_regardless(int gpu, uint64_t bytes);
void give_back(int gpu, uint64_t bytes);

// Gives back what processes held that have died or executed another program.
void clear_dead_slots(void);

// Records an allocation that the driver has made, at this count.
void note_success(int gpu, uint64_t bytes, uint64_t count);
