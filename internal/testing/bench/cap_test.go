package bench

import (
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"cotenant/internal/runner/memcap"
	"cotenant/internal/testing/rig"
)

// withAndWithoutCap gives a function that runs a program on one machine, under the cap's library or without it.
func withAndWithoutCap(b *testing.B) func(capped bool, program string, args ...string) string {
	m := rig.New(b, 24576)
	library := filepath.Join(b.TempDir(), memcap.LibraryName+".so")
	err := memcap.Build(b.Context(), []string{"gcc"}, library)
	if err != nil {
		b.Fatal(err)
	}
	counter, err := memcap.Create(memcap.Options{UUIDs: []string{"GPU-a0000000-5a1e-4c0d-9b7f-0123456789ab"}, Limit: 8 << 30})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		defer counter.Close()
		reading := counter.Read()
		if reading.Problem != 0 || reading.Peak <= memcap.ContextSize {
			b.Errorf("the allocations were not counted: %+v", reading)
		}
	})
	environments := map[bool][]string{false: m.Env, true: memcap.Environment(m.Env, library, counter.Address())}
	return func(capped bool, program string, args ...string) string {
		m.Env = environments[capped]
		return m.Exec(program, args...)
	}
}

// overhead adds a row for what the library adds to some work, which is measured with and without it in turn.
func overhead(work string, rounds int, unit time.Duration, measure func(capped bool) time.Duration) {
	var with, without []time.Duration
	for range rounds {
		with = append(with, measure(true))
		without = append(without, measure(false))
	}
	name := map[time.Duration]string{time.Microsecond: "µs", time.Millisecond: "ms"}[unit]
	spell := func(d time.Duration) string { return figure{float64(d) / float64(unit), name}.String() }
	added := median(with) - median(without)
	capTable.add(work, spell(median(with)), spell(median(without)), spell(added), verdict("under "+spell(unit), added < unit))
}

func BenchmarkCapLibrary(b *testing.B) {
	run := withAndWithoutCap(b)
	pairs := rig.Compile(b, "gcc", "internal/runner/memcap/testdata/pairs.c")
	allocations := func(kind string) func(bool) time.Duration {
		return func(capped bool) time.Duration {
			nanoseconds, err := strconv.Atoi(run(capped, pairs, kind, "500000"))
			if err != nil {
				b.Fatal(err)
			}
			return time.Duration(nanoseconds)
		}
	}
	starts := func(program string, args ...string) func(bool) time.Duration {
		return func(capped bool) time.Duration { return timed(func() { run(capped, program, args...) }) }
	}
	linked := rig.Compile(b, "gcc", "internal/runner/memcap/testdata/linked.c", "-l:libcuda.so.1")

	overhead("`cuMemAlloc` and its free", 9, time.Microsecond, allocations("plain"))
	overhead("`cuMemAllocAsync` and its free", 9, time.Microsecond, allocations("pooled"))
	overhead("running `true`", 501, time.Millisecond, starts("true"))
	overhead("running a program that starts CUDA and allocates", 501, time.Millisecond, starts(linked))
}
