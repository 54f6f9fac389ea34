// Finds the counter's GPU for one of CUDA's devices, whose numbers differ from process to process.
#pragma once
#include "driver.h"

// These are for a call that takes memory. They join the counter, and give UNCOUNTED for a call that is to pass through.
int gpu_of(int device);
int current_gpu(void);
int gpu_of_placement(const struct placement *placement);

// This is for a question, which may well be about a GPU that is not the job's.
int find_gpu(int device);
