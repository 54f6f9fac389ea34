package memcap

import (
	"math"
	"testing"

	"cotenant/config"
)

// CUDA's constants.
const (
	pinned           = 1
	onDevice         = 1
	onHost           = 2
	formatUint8      = 0x01
	formatHalf       = 0x10
	formatFloat      = 0x20
	sparseArray      = 0x40
	releaseThreshold = 4
)

func placed(location, device int) string { return structure(pinned, pair(location, device)) }

// expectCount holds the count against both what the test expects beside the context and what the driver says.
func (j *cappedJob) expectCount(p *puppet, want config.Bytes) {
	j.t.Helper()
	j.expectUsed(ContextSize + want)
	taken := p.taken()
	if taken != ContextSize+want {
		j.t.Fatalf("the count is %s, but the driver has given %s", ContextSize+want, taken)
	}
}

// A way takes 1G of memory with one call, whose first output the other call frees.
type way struct {
	take      string
	arguments func(*puppet) []any
	free      func(p *puppet, key uint64)
}

func given(arguments ...any) func(*puppet) []any {
	return func(*puppet) []any { return arguments }
}

func freeWith(name string) func(*puppet, uint64) {
	return func(p *puppet, key uint64) { p.do(name, key) }
}

func freeInStream(suffix string) func(*puppet, uint64) {
	return func(p *puppet, key uint64) {
		p.do("cuMemFreeAsync"+suffix, key, 0)
		p.do("cuStreamSynchronize"+suffix, 0)
	}
}

func fromDefaultPool(p *puppet) []any {
	return []any{gib, p.do("cuDeviceGetDefaultMemPool", output, 0), 0}
}

func fromNewPool(p *puppet) []any {
	return []any{gib, p.do("cuMemPoolCreate", output, placed(onDevice, 0)), 0}
}

var ways = map[string]way{
	"plain":                    {"cuMemAlloc_v2", given(gib), freeWith("cuMemFree_v2")},
	"plain, freed in a stream": {"cuMemAlloc_v2", given(gib), freeInStream("")},
	"pitched":                  {"cuMemAllocPitch_v2", given(output, 513, 1<<20, 4), freeWith("cuMemFree_v2")},
	"async":                    {"cuMemAllocAsync", given(gib, 0), freeInStream("")},
	"async, per thread":        {"cuMemAllocAsync_ptsz", given(gib, 0), freeInStream("_ptsz")},
	"default pool":             {"cuMemAllocFromPoolAsync", fromDefaultPool, freeInStream("")},
	"new pool, per thread":     {"cuMemAllocFromPoolAsync_ptsz", fromNewPool, freeInStream("_ptsz")},
	"physical":                 {"cuMemCreate", given(gib, placed(onDevice, 0), 0), freeWith("cuMemRelease")},
	"array":                    {"cuArrayCreate_v2", given(structure(8192, 8192, pair(formatFloat, 4))), freeWith("cuArrayDestroy")},
	"3D array":                 {"cuArray3DCreate_v2", given(structure(1024, 1024, 256, pair(formatHalf, 2))), freeWith("cuArrayDestroy")},
	"mipmap":                   {"cuMipmappedArrayCreate", given(structure(1024, 1024, 1024, pair(formatUint8, 1)), 1), freeWith("cuMipmappedArrayDestroy")},
}

func forEachWay(t *testing.T, test func(*testing.T, way)) {
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, way)
		})
	}
}

func (w way) try(p *puppet, want uint64) uint64 {
	p.t.Helper()
	return p.expect(want, w.take, append([]any{output}, w.arguments(p)...)...)[0]
}

func TestEveryWayIsCountedRefusedAndGivenBack(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, way way) {
		const limit = ContextSize + gib
		j := refusedJob(t, addressSanitised, Options{Limit: limit})
		p := j.open()
		key := way.try(p, success)
		j.expectCount(p, gib)

		way.try(p, outOfMemory)
		j.expectCount(p, gib)
		refusal := j.Read().LastRefusal
		if refusal.Size != gib || refusal.Need != limit+gib || refusal.Recovered {
			t.Errorf("the refusal is %+v", refusal)
		}

		way.free(p, key)
		j.expectCount(p, 0)
		way.try(p, success)
		reading := j.Read()
		if reading.Refusals != 1 || !reading.LastRefusal.Recovered || reading.Peak != limit {
			t.Errorf("after it tried again: %+v", reading)
		}
	})
}

func TestWhatTheDriverRefusesIsNotCounted(t *testing.T) {
	t.Parallel()
	forEachWay(t, func(t *testing.T, way way) {
		j := newJob(t, addressSanitised, gib, Options{Limit: 8 * gib})
		p := j.open()
		way.try(p, outOfMemory)
		p.expect(invalidValue, way.take, append([]any{0}, way.arguments(p)...)...)
		j.expectCount(p, 0)
		reading := j.Read()
		if reading.Refusals != 0 || reading.Peak != ContextSize || j.driverFailures() != 1 {
			t.Errorf("the driver failed %d times; %+v", j.driverFailures(), reading)
		}
	})
}

// Nobody answers here, so none of these calls may ask.
func TestOddCallsGetTheDriversOwnAnswer(t *testing.T) {
	t.Parallel()
	const huge, unknown uint64 = math.MaxUint64, 12345
	calls := [][]any{
		{"cuMemAlloc_v2", output, 0}, {"cuMemAlloc_v2", output, huge}, {"cuMemAllocAsync", output, huge, 0},
		{"cuMemAllocAsync", output, 0, 0}, {"cuMemAllocAsync", output, mib, unknown},
		{"cuMemAllocFromPoolAsync", output, mib, 0, 0}, {"cuMemAllocFromPoolAsync", output, mib, unknown, 0},
		{"cuMemAllocPitch_v2", output, 0, 512, 2, 4}, {"cuMemAllocPitch_v2", output, output, huge, huge, 4},
		{"cuMemCreate", output, 2 * mib, 0, 0}, {"cuMemCreate", output, 2 * mib, placed(onDevice, 99), 0},
		{"cuMemPoolCreate", output, 0}, {"cuMemPoolCreate", 0, placed(onDevice, 0)},
		{"cuArrayCreate_v2", output, 0}, {"cuArray3DCreate_v2", output, 0}, {"cuMipmappedArrayCreate", output, 0, 1},
		{"cuMipmappedArrayCreate", output, structure(4, 4, 4, pair(formatFloat, 1)), math.MaxUint32},
		{"cuCtxCreate_v2", 0, 0, 0}, {"cuCtxCreate_v2", output, 0, 99}, {"cuDevicePrimaryCtxRetain", output, huge},
		{"cuDevicePrimaryCtxRelease_v2", 99}, {"cuDevicePrimaryCtxReset_v2", 99},
		{"cuMemFree_v2", 0}, {"cuMemFree_v2", unknown}, {"cuMemFreeAsync", unknown, 0}, {"cuMemRelease", unknown},
		{"cuMemMap", unknown, mib, 0, unknown, 0}, {"cuMemUnmap", unknown, mib}, {"cuMemUnmap", huge, huge},
		{"cuMemRetainAllocationHandle", 0, unknown}, {"cuArrayDestroy", 0}, {"cuMipmappedArrayDestroy", unknown},
		{"cuCtxDestroy_v2", 0}, {"cuMemPoolDestroy", 0}, {"cuMemPoolDestroy", unknown}, {"cuMemPoolTrimTo", unknown, 0},
		{"cuMemGetInfo_v2", 0, 0}, {"cuDeviceTotalMem_v2", 0, 0}, {"cuDeviceTotalMem_v2", output, 99},
	}
	j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib, Shown: gib})
	capped := j.start()
	j.env = j.bare
	bare := j.start()
	compare := func(when string) {
		for _, call := range calls {
			name := call[0].(string)
			got := capped.ask("call", capped.function(name), line(call[1:]...))
			want := bare.ask("call", bare.function(name), line(call[1:]...))
			if got != want {
				t.Errorf("%s, %v gave %q, and %q without the library", when, call, got, want)
			}
		}
	}
	compare("before cuInit")
	capped.do("cuInit", 0)
	bare.do("cuInit", 0)
	compare("without a context")
	j.expectUsed(0)
	capped.openContext()
	bare.openContext()
	compare("with a context")
	j.expectUsed(ContextSize)
}

func TestFrees(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: 4 * gib})
	p := j.open()

	managed := p.do("cuMemAllocManaged", output, 8*gib, 1)
	j.expectUsed(ContextSize)
	p.do("cuMemFree_v2", managed)
	j.expectCount(p, 0)

	address := p.do("cuMemAlloc_v2", output, gib)
	p.expect(invalidHandle, "cuMemFreeAsync", address, 12345)
	j.expectCount(p, gib)
	p.do("cuMemFree_v2", address)
	p.expect(invalidValue, "cuMemFree_v2", address)
	j.expectCount(p, 0)

	var many []uint64
	for range 600 {
		many = append(many, p.do("cuMemAlloc_v2", output, mib))
	}
	j.expectCount(p, 600*mib)
	for _, address := range many {
		p.do("cuMemFree_v2", address)
	}
	j.expectCount(p, 0)
}

func TestPhysicalMemoryGoesBackOnceReleasedAndUnmapped(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: 4 * gib})
	p := j.open()
	base := p.do("cuMemAddressReserve", output, 8*gib, 0, 0, 0)
	at := func(gibs uint64) uint64 { return base + gibs<<30 }
	mapped := func(places ...uint64) uint64 {
		handle := p.do("cuMemCreate", output, gib, placed(onDevice, 0), 0)
		for _, place := range places {
			p.do("cuMemMap", at(place), gib, 0, handle, 0)
		}
		return handle
	}

	handle := mapped(0)
	p.do("cuMemUnmap", at(0), gib)
	j.expectCount(p, gib)
	p.do("cuMemRelease", handle)
	j.expectCount(p, 0)

	p.do("cuMemRelease", mapped(0, 1))
	p.do("cuMemUnmap", at(0), gib)
	j.expectCount(p, gib)
	retained := p.do("cuMemRetainAllocationHandle", output, at(1)+100)
	p.do("cuMemUnmap", at(1), gib)
	j.expectCount(p, gib)
	p.do("cuMemRelease", retained)
	j.expectCount(p, 0)

	for _, place := range []uint64{0, 1, 3} {
		p.do("cuMemRelease", mapped(place))
	}
	j.expectCount(p, 3*gib)
	p.do("cuMemUnmap", at(0), 4*gib)
	j.expectCount(p, 0)
}

func TestWhatTakesNoGPUMemoryIsNotCounted(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: gib})
	p := j.open()
	p.do("cuMemCreate", output, 8*gib, placed(onHost, 0), 0)
	p.do("cuMemAllocFromPoolAsync", output, 8*gib, p.do("cuMemPoolCreate", output, placed(onHost, 0)), 0)
	p.do("cuArray3DCreate_v2", output, structure(2048, 2048, 2048, pair(formatFloat, 1), sparseArray))
	stream := p.do("cuStreamCreate", output, 0)
	p.do("cuStreamBeginCapture_v2", stream, 0)
	p.do("cuMemAllocAsync", output, 8*gib, stream)
	j.expectCount(p, 0)
}

func TestAMipmapCountsItsLevels(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: gib})
	p := j.open()
	p.do("cuMipmappedArrayCreate", output, structure(8192, 8192, 0, pair(formatFloat, 1)), 3)
	j.expectCount(p, (256+64+16)*mib)
}

func TestAPoolCountsForWhatItKeeps(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: ContextSize + 2*gib})
	p := j.open()
	pool := p.do("cuMemPoolCreate", output, placed(onDevice, 0))
	p.do("cuDeviceSetMemPool", 0, pool)
	p.do("cuMemPoolSetAttribute", pool, releaseThreshold, structure(uint64(math.MaxUint64)))
	borrow := func(size config.Bytes) { p.do("cuMemFreeAsync", p.do("cuMemAllocAsync", output, size, 0), 0) }

	borrow(1)
	j.expectCount(p, 32*mib)
	borrow(1536 * mib)
	p.do("cuCtxSynchronize")
	j.expectCount(p, 1536*mib)
	p.expect(outOfMemory, "cuMemAlloc_v2", output, gib)

	// What it keeps serves again, also towards something larger.
	borrow(gib)
	borrow(2 * gib)
	j.expectCount(p, 2*gib)
	p.do("cuMemPoolTrimTo", pool, gib)
	j.expectCount(p, gib)
	p.do("cuMemPoolDestroy", pool)
	j.expectCount(p, 0)
}

func TestAPoolsStepMayNotPassTheLimit(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: ContextSize + 40*mib})
	p := j.open()
	p.expect(outOfMemory, "cuMemAllocAsync", output, 33*mib, 0)
	j.expectCount(p, 0)
	refusal := j.Read().LastRefusal
	if refusal.Need != ContextSize+64*mib {
		t.Errorf("the refusal is %+v", refusal)
	}
}

func TestThreadsDoNotCountOnTheSameIdleMemory(t *testing.T) {
	t.Parallel()
	const limit = ContextSize + gib
	j := newJob(t, plain, limit, Options{Limit: limit})
	go refuseAll(t.Context(), j.Counter)
	got := j.run(j.env, compile(t, "rivals", "-rdynamic", "-l:libcuda.so.1"))
	failures := j.driverFailures()
	if failures > 0 || got != "50 of 50" {
		t.Errorf("the cap was passed %d times, and one thread won in %s rounds", failures, got)
	}
}

func TestContexts(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: 2*ContextSize + 3*gib})
	p := j.open()
	p.do("cuDevicePrimaryCtxRetain", output, 0)
	ways["plain"].try(p, success)
	j.expectCount(p, gib)

	for name, arguments := range map[string][]any{
		"cuCtxCreate_v2": {output, 0, 0}, "cuCtxCreate_v3": {output, 0, 0, 0, 0}, "cuCtxCreate_v4": {output, 0, 0, 0},
	} {
		context := p.do(name, arguments...)
		ways["plain"].try(p, success)
		ways["array"].try(p, success)
		j.expectCount(p, ContextSize+3*gib)
		p.expect(outOfMemory, name, arguments...)
		p.do("cuCtxDestroy_v2", context)
		j.expectCount(p, gib)
	}

	// Physical memory belongs to no context.
	ways["physical"].try(p, success)
	p.do("cuDevicePrimaryCtxRelease_v2", 0)
	j.expectCount(p, 2*gib)
	p.do("cuDevicePrimaryCtxRelease_v2", 0)
	j.expectUsed(gib)

	p.openContext()
	ways["mipmap"].try(p, success)
	p.do("cuDevicePrimaryCtxReset_v2", 0)
	j.expectUsed(gib)
}

func TestAJobSeesItsOwnSizeOnlyIfItIsGivenOne(t *testing.T) {
	t.Parallel()
	expect := func(p *puppet, free, total config.Bytes) {
		t.Helper()
		gotFree := config.Bytes(p.do("cuMemGetInfo_v2", output, 0))
		gotTotal := config.Bytes(p.do("cuMemGetInfo_v2", 0, output))
		size := config.Bytes(p.do("cuDeviceTotalMem_v2", output, 0))
		if gotFree != free || gotTotal != total || size != total {
			t.Errorf("it sees %s free of %s, on a GPU of %s; want %s of %s", gotFree, gotTotal, size, free, total)
		}
	}
	expect(refusedJob(t, addressSanitised, Options{Limit: 8 * gib}).open(), 24*gib-ContextSize, 24*gib)
	expect(refusedJob(t, addressSanitised, Options{Limit: 8 * gib, Shown: 30 * gib}).open(), 24*gib-ContextSize, 24*gib)

	j := refusedJob(t, addressSanitised, Options{Limit: 10 * gib, Shown: 8 * gib})
	p := j.open()
	sibling := j.open()
	sibling.do("cuMemAlloc_v2", output, gib)
	expect(p, 7*gib-2*ContextSize, 8*gib)
	sibling.do("cuMemAlloc_v2", output, 8*gib)
	expect(p, 0, 8*gib)
	sibling.kill()
	expect(p, 8*gib-ContextSize, 8*gib)

	// It is never told of more than a neighbour has left.
	j.env = j.bare
	j.open().do("cuMemAlloc_v2", output, 20*gib)
	expect(p, 4*gib-2*ContextSize, 8*gib)
}

func TestGPUsAreKnownByUUID(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{UUIDs: []string{uuidOf(0), uuidOf(1)}, Limit: 8 * gib})
	env := j.env
	var want [2]config.Bytes
	for _, c := range []struct {
		visible, order string
		gpu            int
	}{
		{uuidOf(0) + "," + uuidOf(1), "", 0},
		{uuidOf(1) + "," + uuidOf(0), "", 1},
		{"0,1", "FASTEST_FIRST", 1},
		{"0,1", "PCI_BUS_ID", 0},
		{"1", "PCI_BUS_ID", 1},
	} {
		j.env = with(env, "CUDA_VISIBLE_DEVICES", c.visible)
		j.env = with(j.env, "CUDA_DEVICE_ORDER", c.order)
		j.open().do("cuMemAlloc_v2", output, gib)
		want[c.gpu] += ContextSize + gib
		got := j.Read().GPUs
		if got[0].Used != want[0] || got[1].Used != want[1] {
			t.Fatalf("after %+v the counts are %+v, want %v", c, got, want)
		}
	}
}

func TestMemoryCountsWhereItIsPutNotWhereTheThreadIs(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{UUIDs: []string{uuidOf(0), uuidOf(1)}, Limit: 8 * gib})
	p := j.open()
	p.do("cuCtxCreate_v2", output, 0, 1)
	stream := p.do("cuStreamCreate", output, 0)
	p.do("cuCtxPopCurrent_v2", output)

	p.do("cuMemAllocAsync", output, gib, stream)
	p.do("cuMemCreate", output, gib, placed(onDevice, 1), 0)
	p.do("cuMemAllocFromPoolAsync", output, gib, p.do("cuMemPoolCreate", output, placed(onDevice, 1)), 0)
	got := j.Read().GPUs
	if got[0].Used != ContextSize || got[1].Used != ContextSize+3*gib || p.do("cuCtxGetCurrent", output) != p.context {
		t.Errorf("the counts are %+v, or the thread's context has changed", got)
	}
}

func TestAMIGSliceIsNotTakenForItsCard(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{UUIDs: []string{"MIG" + uuidOf(17)[3:]}, Limit: gib})
	j.gpurig("mig", "0", "4096", "4096")
	j.open().expect(outOfMemory, "cuMemAlloc_v2", output, gib)
	j.expectUsed(ContextSize)
}
