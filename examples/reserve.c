// Claims 8 GiB, runs a command on the GPU that it was given, and releases the claim.
//
//	cc -Iclients/c examples/reserve.c clients/c/cotenant.c -o reserve && ./reserve 'echo $CUDA_VISIBLE_DEVICES'
#include <stdio.h>
#include <stdlib.h>

#include "cotenant.h"

int main(int argc, char **argv) {
	if (argc < 2) {
		fputs("usage: reserve COMMAND [SECONDS-TO-WAIT]\n", stderr);
		return 2;
	}
	cotenant_claim claim;
	cotenant_status status = cotenant_reserve(&claim, (size_t)8 << 30, NULL, argc > 2 ? atof(argv[2]) : -1);
	if (status != COTENANT_OK) return status == COTENANT_TIMED_OUT ? 124 : 1;

	// A CUDA program does this before its first CUDA call, then allocates, works and frees.
	setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
	setenv("CUDA_VISIBLE_DEVICES", claim.visible, 1);
	int failed = system(argv[1]) != 0;

	cotenant_release(&claim);
	return failed;
}
