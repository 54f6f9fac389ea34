#include "devices.h"
#include "counter.h"
#include <string.h>

enum { PINNED = 1, ON_DEVICE = 1, REMEMBERED_DEVICES = 64, NOT_THE_JOBS = -2 };

// Gives UNCOUNTED for a device that does not exist, of which the driver will tell the program.
static int match_uuid(int device) {
	unsigned char uuid[16];
	// The first version gives a MIG slice the UUID of its card.
	CUresult result = driver.cuDeviceGetUuid_v2 ? driver.cuDeviceGetUuid_v2(uuid, device) : CALL(cuDeviceGetUuid, uuid, device);
	if (result == NOT_FOUND) report(UNKNOWN_DRIVER);
	if (result != SUCCESS) return UNCOUNTED;
	for (unsigned gpu = 0; gpu < counter->gpu_count && gpu < MAX_GPUS; gpu++) {
		if (memcmp(uuid, counter->gpus[gpu].uuid, sizeof uuid) == 0) return gpu;
	}
	return NOT_THE_JOBS;
}

static int match(int device) {
	static _Atomic int gpu_plus_one[REMEMBERED_DEVICES];
	if (device < 0 || device >= REMEMBERED_DEVICES) return match_uuid(device);
	if (!gpu_plus_one[device]) gpu_plus_one[device] = match_uuid(device) + 1;
	return gpu_plus_one[device] - 1;
}

int find_gpu(int device) {
	if (!open_counter()) return UNCOUNTED;
	int gpu = match(device);
	return gpu == NOT_THE_JOBS ? UNCOUNTED : gpu;
}

int gpu_of(int device) {
	if (!join_counter()) return UNCOUNTED;
	int gpu = match(device);
	if (gpu != NOT_THE_JOBS) return gpu;
	report(OTHER_GPU);
	return UNCOUNTED;
}

int current_gpu(void) {
	if (!open_counter()) return UNCOUNTED;
	int device;
	CUresult result = CALL(cuCtxGetDevice, &device);
	if (result == NOT_FOUND) report(UNKNOWN_DRIVER);
	return result == SUCCESS ? gpu_of(device) : UNCOUNTED;
}

int gpu_of_placement(const struct placement *placement) {
	bool is_on_gpu = placement && placement->kind == PINNED && placement->location_kind == ON_DEVICE;
	return is_on_gpu ? gpu_of(placement->device) : UNCOUNTED;
}
