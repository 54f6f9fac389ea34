// Memory from cuMemCreate. It goes back once every handle of it is released and every mapping of it is gone.
#include "counter.h"
#include "devices.h"
#include "process.h"
#include "records.h"

struct range {
	address_t start, end;
};

CUresult cuMemCreate(uint64_t *handle, size_t bytes, const struct placement *placement, uint64_t flags) {
	struct reservation reservation;
	if (!reserve(&reservation, gpu_of_placement(placement), bytes)) return OUT_OF_MEMORY;
	CUresult result = driver.cuMemCreate(handle, bytes, placement, flags);
	if (result != SUCCESS) return cancel(&reservation, result);
	return keep(&reservation, HANDLE, *handle);
}

CUresult cuMemRelease(uint64_t handle) {
	struct record *record = take_record(HANDLE, handle);
	return finish_free(record, driver.cuMemRelease(handle));
}

static struct block *refer_to_block_of(const struct record *record) {
	if (!record || !record->block) return NULL;
	record->block->references++;
	return record->block;
}

CUresult cuMemMap(address_t address, size_t bytes, size_t offset, uint64_t handle, uint64_t flags) {
	CUresult result = driver.cuMemMap(address, bytes, offset, handle, flags);
	if (result != SUCCESS || !open_counter()) return result;
	lock();
	struct block *block = refer_to_block_of(find_record(HANDLE, handle));
	unlock();
	add_record(MAPPING, address, bytes, block);
	return SUCCESS;
}

static bool is_mapped_in(const struct record *record, const void *argument) {
	const struct range *range = argument;
	return record->kind == MAPPING && record->key < range->end && record->key + record->length > range->start;
}

// Mappings mostly lie end to end, and only a gap makes it search through all the records.
static struct record *take_mappings(struct range range) {
	struct record *taken = NULL;
	struct record **end = &taken;
	while (range.start < range.end) {
		*end = take_record(MAPPING, range.start);
		if (!*end) {
			*end = take_records(is_mapped_in, &range);
			break;
		}
		range.start += (*end)->length;
		end = &(*end)->next;
	}
	return taken;
}

CUresult cuMemUnmap(address_t address, size_t bytes) {
	struct record *mappings = take_mappings((struct range){address, address + bytes});
	return finish_free(mappings, driver.cuMemUnmap(address, bytes));
}

CUresult cuMemRetainAllocationHandle(uint64_t *handle, void *address) {
	CUresult result = driver.cuMemRetainAllocationHandle(handle, address);
	if (result != SUCCESS) return result;
	struct range byte = {(uintptr_t)address, (uintptr_t)address + 1};
	lock();
	struct record *mapping = find_record(MAPPING, byte.start);
	if (!mapping) mapping = search_records(is_mapped_in, &byte);
	struct block *block = refer_to_block_of(mapping);
	unlock();
	if (block) add_record(HANDLE, *handle, 0, block);
	return SUCCESS;
}
