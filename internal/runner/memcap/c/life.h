// A life tells others whether a process still has its memory. It names a page of System V memory that only this process
// has attached, and that the kernel removes when the process dies or executes another program.
// Unlike a PID it means the same in every PID namespace, and unlike a file lock it needs no descriptor.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// Gives 0 if it cannot.
uint64_t begin_life(void);
bool is_alive(uint64_t life);

// A process that dies loses its life first, and its GPU memory only when its files have been closed. This tells whether
// it is in between. In another PID namespace it is not seen to be.
bool is_dying(int pid);
