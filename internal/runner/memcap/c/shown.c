// Shows a job a GPU of its own size, if cotenant has given one.
#include "counter.h"
#include "devices.h"
#include "pools.h"

static uint64_t shown_size(int gpu) {
	return gpu == UNCOUNTED ? 0 : counter->gpus[gpu].shown;
}

static void lower(size_t *value, uint64_t most) {
	if (value && *value > most) *value = most;
}

CUresult cuDeviceTotalMem_v2(size_t *total, int device) {
	CUresult result = driver.cuDeviceTotalMem_v2(total, device);
	if (result != SUCCESS) return result;
	uint64_t shown = shown_size(find_gpu(device));
	if (shown) lower(total, shown);
	return SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *unused, size_t *total) {
	CUresult result = driver.cuMemGetInfo_v2(unused, total);
	if (result != SUCCESS) return result;
	int gpu = current_gpu();
	uint64_t shown = shown_size(gpu);
	if (!shown || is_damaged(gpu)) return SUCCESS;
	recount_pools();
	clear_dead_slots();
	uint64_t count = count_on(gpu);
	lower(unused, count < shown ? shown - count : 0);
	lower(total, shown);
	return SUCCESS;
}
