"""Takes GPU memory in each way that the cap counts, through NVIDIA's bindings, and prints what came of it."""

import functools

import cuda.bindings.driver as cu

MIB = 1 << 20


class Refused(Exception):
    pass


def check(answer):
    result, *values = answer
    if result == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise Refused
    assert result == cu.CUresult.CUDA_SUCCESS, result
    return values[0] if len(values) == 1 else values


# Each way takes so many MiB, and gives the function that frees them.


def plain(mib):
    address = check(cu.cuMemAlloc(mib * MIB))
    return lambda: check(cu.cuMemFree(address))


def pitched(mib):
    address, _ = check(cu.cuMemAllocPitch(MIB, mib, 4))
    return lambda: check(cu.cuMemFree(address))


def free_in_order(address):
    check(cu.cuMemFreeAsync(address, 0))
    check(cu.cuStreamSynchronize(0))


def in_stream(mib):
    return functools.partial(free_in_order, check(cu.cuMemAllocAsync(mib * MIB, 0)))


def from_pool(mib):
    properties = cu.CUmemPoolProps()
    properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    pool = check(cu.cuMemPoolCreate(properties))
    return functools.partial(free_in_order, check(cu.cuMemAllocFromPoolAsync(mib * MIB, pool, 0)))


def mapped(mib):
    properties = cu.CUmemAllocationProp()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    memory = check(cu.cuMemCreate(mib * MIB, properties, 0))
    address = check(cu.cuMemAddressReserve(mib * MIB, 0, 0, 0))
    check(cu.cuMemMap(address, mib * MIB, 0, memory, 0))
    check(cu.cuMemRelease(memory))
    return lambda: check(cu.cuMemUnmap(address, mib * MIB))


def array(mib):
    shape = cu.CUDA_ARRAY_DESCRIPTOR()
    shape.Width, shape.Height = MIB // 16, mib
    shape.Format, shape.NumChannels = cu.CUarray_format.CU_AD_FORMAT_FLOAT, 4
    made = check(cu.cuArrayCreate(shape))
    return lambda: check(cu.cuArrayDestroy(made))


def volume_of(mib):
    shape = cu.CUDA_ARRAY3D_DESCRIPTOR()
    shape.Width, shape.Height, shape.Depth = 1024, 256, mib
    shape.Format, shape.NumChannels = cu.CUarray_format.CU_AD_FORMAT_HALF, 2
    return shape


def volume(mib):
    made = check(cu.cuArray3DCreate(volume_of(mib)))
    return lambda: check(cu.cuArrayDestroy(made))


def mipmap(mib):
    made = check(cu.cuMipmappedArrayCreate(volume_of(mib), 1))
    return lambda: check(cu.cuMipmappedArrayDestroy(made))


def used_mib():
    free, total = check(cu.cuMemGetInfo())
    return (total - free) // MIB


def outcome(take, mib):
    try:
        free = take(mib)
    except Refused:
        return "refused"
    held = used_mib()
    free()
    return held


check(cu.cuInit(0))
device = check(cu.cuDeviceGet(0))
check(cu.cuCtxSetCurrent(check(cu.cuDevicePrimaryCtxRetain(device))))
print("total", check(cu.cuDeviceTotalMem(device)) // MIB)
for way in plain, pitched, in_stream, from_pool, mapped, array, volume, mipmap:
    print(way.__name__, outcome(way, 1024), outcome(way, 4096), used_mib())
