// Arrays for textures. They count for their elements; the driver's padding is not known.
#include "devices.h"
#include "records.h"

enum { LAYERED = 0x01, CUBEMAP = 0x04, SPARSE = 0x40, MAPPED_LATER = 0x80 };
enum { UINT8 = 0x01, UINT16 = 0x02, UINT32 = 0x03, INT8 = 0x08, INT16 = 0x09, INT32 = 0x0a, HALF = 0x10, FLOAT = 0x20 };

static uint64_t element_size(const struct array_3d *shape) {
	switch (shape->format) {
	case UINT8:
	case INT8:
		return shape->channels;
	case UINT16:
	case INT16:
	case HALF:
		return size_product(2, shape->channels);
	case UINT32:
	case INT32:
	case FLOAT:
		return size_product(4, shape->channels);
	default:
		return 1; // about the least of the packed and compressed formats
	}
}

static uint64_t extent_at(size_t extent, unsigned level) {
	return extent >> level ? extent >> level : 1;
}

static uint64_t array_size(const struct array_3d *shape, unsigned levels) {
	if (!shape || shape->flags & (SPARSE | MAPPED_LATER)) return 0; // their memory comes from cuMemCreate
	bool has_layers = shape->flags & (LAYERED | CUBEMAP);
	uint64_t bytes = 0;
	for (unsigned level = 0; level < 64; level++) {
		uint64_t width = extent_at(shape->width, level);
		uint64_t height = extent_at(shape->height, level);
		uint64_t depth = extent_at(shape->depth, has_layers ? 0 : level);
		bytes += size_product(size_product(width, height), size_product(depth, element_size(shape)));
		bool is_smallest = width == 1 && height == 1 && (depth == 1 || has_layers);
		if (is_smallest || level + 1 >= levels) break;
	}
	return bytes;
}

CUresult cuArrayCreate_v2(void **array, const struct array_2d *shape) {
	if (!shape) return driver.cuArrayCreate_v2(array, shape);
	struct array_3d flat = {.width = shape->width, .height = shape->height, .format = shape->format, .channels = shape->channels};
	struct reservation reservation;
	if (!reserve(&reservation, current_gpu(), array_size(&flat, 1))) return OUT_OF_MEMORY;
	CUresult result = driver.cuArrayCreate_v2(array, shape);
	if (result != SUCCESS) return cancel(&reservation, result);
	return keep(&reservation, ARRAY, (uintptr_t)*array);
}

CUresult cuArray3DCreate_v2(void **array, const struct array_3d *shape) {
	struct reservation reservation;
	if (!reserve(&reservation, current_gpu(), array_size(shape, 1))) return OUT_OF_MEMORY;
	CUresult result = driver.cuArray3DCreate_v2(array, shape);
	if (result != SUCCESS) return cancel(&reservation, result);
	return keep(&reservation, ARRAY, (uintptr_t)*array);
}

CUresult cuMipmappedArrayCreate(void **array, const struct array_3d *shape, unsigned levels) {
	struct reservation reservation;
	if (!reserve(&reservation, current_gpu(), array_size(shape, levels))) return OUT_OF_MEMORY;
	CUresult result = driver.cuMipmappedArrayCreate(array, shape, levels);
	if (result != SUCCESS) return cancel(&reservation, result);
	return keep(&reservation, MIPMAP, (uintptr_t)*array);
}

CUresult cuArrayDestroy(void *array) {
	struct record *record = take_record(ARRAY, (uintptr_t)array);
	return finish_free(record, driver.cuArrayDestroy(array));
}

CUresult cuMipmappedArrayDestroy(void *array) {
	struct record *record = take_record(MIPMAP, (uintptr_t)array);
	return finish_free(record, driver.cuMipmappedArrayDestroy(array));
}
