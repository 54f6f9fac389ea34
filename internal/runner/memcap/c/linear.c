// Plain allocations, and every way to free one.
#include "counter.h"
#include "devices.h"
#include "pools.h"
#include "records.h"

// The driver chooses the pitch, and has long rounded to this.
enum { USUAL_PITCH = 512 };

CUresult cuMemAlloc_v2(address_t *address, size_t bytes) {
	struct reservation reservation;
	if (!reserve(&reservation, current_gpu(), bytes)) return OUT_OF_MEMORY;
	CUresult result = driver.cuMemAlloc_v2(address, bytes);
	if (result != SUCCESS) return cancel(&reservation, result);
	return keep(&reservation, LINEAR, *address);
}

static void correct(struct reservation *reservation, uint64_t bytes) {
	if (reservation->gpu == UNCOUNTED || bytes == reservation->bytes) return;
	reservation->count = add_regardless(reservation->gpu, bytes - reservation->bytes); // wraps round if it is less
	reservation->bytes = bytes;
}

CUresult cuMemAllocPitch_v2(address_t *address, size_t *pitch, size_t width, size_t height, unsigned element) {
	uint64_t likely_pitch = size_product(width / USUAL_PITCH + (width % USUAL_PITCH != 0), USUAL_PITCH);
	struct reservation reservation;
	if (!reserve(&reservation, current_gpu(), size_product(likely_pitch, height))) return OUT_OF_MEMORY;
	CUresult result = driver.cuMemAllocPitch_v2(address, pitch, width, height, element);
	if (result != SUCCESS) return cancel(&reservation, result);
	correct(&reservation, size_product(*pitch, height));
	return keep(&reservation, LINEAR, *address);
}

// An address without a record is a pool's, or is not counted.
CUresult cuMemFree_v2(address_t address) {
	struct record *record = take_record(LINEAR, address);
	CUresult result = driver.cuMemFree_v2(address);
	if (!record) recount_pools();
	return finish_free(record, result);
}

CUresult cuMemFreeAsync(address_t address, void *stream) {
	struct record *record = take_record(LINEAR, address);
	return finish_free(record, driver.cuMemFreeAsync(address, stream));
}

CUresult cuMemFreeAsync_ptsz(address_t address, void *stream) {
	struct record *record = take_record(LINEAR, address);
	return finish_free(record, driver.cuMemFreeAsync_ptsz(address, stream));
}
