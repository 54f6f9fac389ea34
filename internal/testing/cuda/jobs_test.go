package cuda

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

// onEachDriver runs a test on the rig's current driver, and on its old one.
func onEachDriver(t *testing.T, test func(t *testing.T, m *rig.Machine, old bool)) {
	for name, folder := range map[string]string{"current": "", "old": "/old"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t, 24576)
			tools, _ := rig.Tools() // New has checked it
			m.Env = append(m.Env, "LD_LIBRARY_PATH="+tools+folder)
			test(t, m, folder != "")
		})
	}
}

func job(m *rig.Machine, options string) rig.Result {
	return m.Try("gpurig", strings.Fields("job --work 0 "+options)...)
}

func expect(t *testing.T, result rig.Result, status int, printed string) {
	t.Helper()
	if result.Status != status || !strings.Contains(result.Stdout+result.Stderr, printed) {
		t.Errorf("got %+v, want status %d and %q", result, status, printed)
	}
}

// The loader tells of every symbol that it finds by name, for dlsym too.
func TestAJobAsksTheLoaderOnlyForTheDriversLookup(t *testing.T) {
	t.Parallel()
	binding := regexp.MustCompile("libcuda.so.1 .*: normal symbol `(cu\\w+)")
	onEachDriver(t, func(t *testing.T, m *rig.Machine, old bool) {
		m.Env = append(m.Env, "LD_DEBUG=bindings")
		result := job(m, "--mem 2048 --grow-to 4096")
		var names []string
		for _, match := range binding.FindAllStringSubmatch(result.Stderr, -1) {
			names = append(names, match[1])
		}
		want := []string{"cuGetProcAddress_v2", "cuGetProcAddress"}
		if old {
			want = want[1:]
		}
		if result.Status != 0 || !slices.Equal(names, want) {
			t.Errorf("the job ended with %d, and bound %v; want %v", result.Status, names, want)
		}
	})
}

func TestAJobsMemoryIsCountedExactly(t *testing.T) {
	t.Parallel()
	onEachDriver(t, func(t *testing.T, m *rig.Machine, _ bool) {
		expect(t, job(m, "--mem 2048 --grow-to 8193"), 0, "running on GPU 0")
		counter := impose(t, m, 8*config.GiB)
		expect(t, job(m, "--mem 2048 --grow-to 8192"), 0, "running on GPU 0")
		expect(t, job(m, "--mem 2048 --grow-to 8193"), 1, "CUDA out of memory. Tried to allocate 6145.00 MiB. 6144.00 MiB is free.")
		reading := counter.Read()
		if reading.Peak != 8*config.GiB || reading.LastRefusal.Need != 8193*config.MiB || m.Stats().OOMs != 0 {
			t.Errorf("the counter has %+v, and the rig %+v", reading, m.Stats())
		}
	})
}

func TestAJobWithoutRoomTellsOfItsWholeSize(t *testing.T) {
	t.Parallel()
	onEachDriver(t, func(t *testing.T, m *rig.Machine, _ bool) {
		expect(t, job(m, "--mem 24176"), 0, "running on GPU 0")
		expect(t, job(m, "--mem 24177"), 1, "Tried to allocate 24177.00 MiB. 24176.00 MiB is free.")
		if stats := m.Stats(); stats.OOMs != 1 || stats.Finished != 1 {
			t.Errorf("the rig counted %+v", stats)
		}
	})
}

func TestACachingJobFreesItsCacheWhenRefused(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	const caching = "--mem 2048 --cache 4096 --grow-to "
	if result := job(m, caching+"6144"); result != (rig.Result{Stdout: "running on GPU 0\n"}) {
		t.Errorf("with room, it should keep its cache: %+v", result)
	}
	expect(t, job(m, caching+"22000"), 0, "freed 4096 MiB of cache")

	counter := impose(t, m, 8*config.GiB)
	expect(t, job(m, caching+"6144"), 0, "freed 4096 MiB of cache")
	if reading := counter.Read(); reading.Refusals != 1 || !reading.LastRefusal.Recovered {
		t.Errorf("it should have recovered from one refusal: %+v", reading)
	}
	expect(t, job(m, caching+"9000"), 1, "Tried to allocate 6952.00 MiB")
}

func TestAFractionIsOfTheGPUThatAJobSees(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	expect(t, job(m, "--fraction 0.5"), 0, "taking 12088 of 24176 MiB")
	impose(t, m, 10*config.GiB)
	expect(t, job(m, "--fraction 0.9"), 0, "taking 9216 of 10240 MiB")
}

func TestAModulesMemoryIsTakenButNotCounted(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	counter := impose(t, m, 2*config.GiB)
	expect(t, job(m, "--mem 1024 --unseen 23152"), 0, "running on GPU 0")
	expect(t, job(m, "--mem 1024 --unseen 23153"), 1, "out of memory")
	if reading := counter.Read(); reading.Peak != config.GiB || reading.Refusals != 0 {
		t.Errorf("the counter has %+v", reading)
	}
}
