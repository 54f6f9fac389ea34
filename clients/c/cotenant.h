// Claim GPU memory through `cotenant reserve`. Compile cotenant.c with your program.
#ifndef COTENANT_H
#define COTENANT_H

#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
	char uuid[96]; // of the GPU
	pid_t holder;  // private
	int link;      // private
	// For CUDA_VISIBLE_DEVICES, with CUDA_DEVICE_ORDER=PCI_BUS_ID: the GPU's index where that is safe, and else its UUID.
	// Some programs, such as vLLM, crash on a UUID there.
	char visible[96];
} cotenant_claim;

typedef enum {
	COTENANT_OK,
	COTENANT_TIMED_OUT,
	COTENANT_FAILED, // standard error says why
} cotenant_status;

// Waits for room, and claims bytes on one GPU until cotenant_release or the end of this process.
// on lists the only GPUs that may serve, by index or UUID as in "2,3", or is NULL for any.
// A negative timeout waits for ever. The cotenant binary must be on the PATH.
cotenant_status cotenant_reserve(cotenant_claim *claim, size_t bytes, const char *on, double timeout_seconds);

// Ends the claim, and returns when others can have the room. Free the memory first.
// It does nothing to a claim that failed or was released already.
void cotenant_release(cotenant_claim *claim);

#ifdef __cplusplus
}
#endif

#endif
