package cuda

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/runner/memcap"
	"cotenant/internal/runner/memcap/library"
	"cotenant/internal/testing/rig"
)

// parts is where fetch-cuda installs.
var parts string

func TestMain(m *testing.M) {
	cache, errCache := os.UserCacheDir()
	parts = filepath.Join(cache, "cotenant-cuda")
	// Both run go, whose cache must stay where it is.
	tools, errTools := rig.Tools()
	_, errBinary := rig.Binary()
	errSet := os.Setenv("XDG_CACHE_HOME", filepath.Join(filepath.Dir(tools), "cache"))
	err := errors.Join(errCache, errTools, errBinary, errSet)
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// part gives a path in one of the folders that fetch-cuda installs.
func part(t *testing.T, name, path string) string {
	t.Helper()
	folder := filepath.Join(parts, name)
	_, err := os.Stat(filepath.Join(folder, "fetched"))
	if err != nil {
		t.Skipf("%s is missing: run internal/testing/rig/fetch-cuda", folder)
	}
	return filepath.Join(folder, path)
}

func testdata(name string) string {
	return filepath.Join(rig.Root(), "internal", "testing", "cuda", "testdata", name)
}

// capLibrary is found as a job's is, in the cache of the rig's machines.
func capLibrary(t *testing.T) string {
	t.Helper()
	path, err := library.Path(t.Context())
	must(t, err)
	return path
}

// impose caps all that the machine runs from now on. It sees GPUs of the limit's size, and is refused any more.
func impose(t *testing.T, m *rig.Machine, limit config.Bytes) *memcap.Counter {
	t.Helper()
	options := memcap.Options{Limit: limit, Shown: limit}
	for _, gpu := range rig.JSON[machine.View](m, "status").GPUs {
		options.UUIDs = append(options.UUIDs, gpu.UUID)
	}
	counter, err := memcap.Create(options)
	must(t, err)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		counter.Watch(t.Context(), func() {
			for _, request := range counter.Pending() {
				counter.Refuse(request)
			}
		})
	})
	t.Cleanup(counter.Close)
	t.Cleanup(watcher.Wait)
	m.Env = memcap.Environment(m.Env, capLibrary(t), counter.Address())
	return counter
}
