package cuda

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

// Programs that were built before CUDA 3.2 ask for these, whose sizes have 32 bits. The cap leaves them alone.
var narrowCalls = []string{
	"cuArray3DCreate", "cuArrayCreate", "cuCtxCreate", "cuDeviceTotalMem", "cuMemAlloc", "cuMemAllocPitch", "cuMemFree", "cuMemGetInfo",
}

// An answer is a line that lookups.c prints.
type answer struct {
	question, result, library, symbol string
}

func stem(symbol string) string {
	name, _, _ := strings.Cut(symbol, "_")
	return name
}

// wrapperPrefix begins the symbol of each of the cap's wrappers.
const wrapperPrefix = "capped_"

// exports gives a library's CUDA calls, or those that it wraps.
func exports(t *testing.T, path string) (names []string) {
	t.Helper()
	file, err := elf.Open(path)
	must(t, err)
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	must(t, err)
	for _, symbol := range symbols {
		name := strings.TrimPrefix(symbol.Name, wrapperPrefix)
		if symbol.Section != elf.SHN_UNDEF && strings.HasPrefix(name, "cu") {
			names = append(names, name)
		}
	}
	return names
}

func withStems(symbols ...[]string) []string {
	names := slices.Concat(symbols...)
	for _, name := range names {
		names = append(names, stem(name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func lookUp(t *testing.T, m *rig.Machine, driver string, names []string) (answers []answer) {
	t.Helper()
	program := rig.Compile(t, "cc", "internal/testing/cuda/testdata/lookups.c", "-ldl")
	printed := m.Exec("env", append([]string{"LD_LIBRARY_PATH=" + filepath.Dir(driver), program}, names...)...)
	for line := range strings.Lines(printed) {
		fields := strings.Fields(line)
		answers = append(answers, answer{fields[0], fields[1], fields[2], strings.TrimPrefix(fields[3], wrapperPrefix)})
	}
	return answers
}

func realDriver(t *testing.T, version string) string {
	t.Helper()
	return part(t, "driver-"+version, "cuda-compat/libcuda.so.1")
}

func rigDriver() string {
	tools, _ := rig.Tools() // TestMain has checked it
	return filepath.Join(tools, "libcuda.so.1")
}

func TestEveryHookedNameIsLookedUpThroughTheRealDriver(t *testing.T) {
	t.Parallel()
	// Driver 575 is CUDA 12.9, and that call came with 13.
	for version, lacking := range map[string][]string{"575": {"cuCtxSynchronize_v2"}, "595": nil} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			driver := realDriver(t, version)
			library := capLibrary(t)
			hooked := exports(t, library)
			// The others are there to be left alone.
			names := withStems(hooked, exports(t, rigDriver()), []string{"cuMemAllocHost", "cuMemAlloc_v9"})

			m := rig.New(t, 24576)
			plain := lookUp(t, m, driver, names)
			impose(t, m, config.GiB)
			capped := lookUp(t, m, driver, names)
			if len(capped) != len(plain) {
				t.Fatalf("there are %d answers under the cap, and %d without", len(capped), len(plain))
			}
			for i, want := range plain {
				if slices.Contains(hooked, want.symbol) {
					want.library = filepath.Base(library)
				}
				if capped[i] != want {
					t.Errorf("got %v, want %v", capped[i], want)
				}
			}
			for _, route := range []string{"dlsym(", "cuGetProcAddress(", "cuGetProcAddress_v2("} {
				if missed := unreached(hooked, capped, route); !slices.Equal(missed, lacking) {
					t.Errorf("%s) never gives %v", route, missed)
				}
			}
			checkNoFormEscapes(t, hooked, plain)
			t.Logf("%d hooked names, %d answers", len(hooked), len(plain))
		})
	}
}

func unreached(hooked []string, answers []answer, route string) []string {
	return slices.DeleteFunc(slices.Clone(hooked), func(symbol string) bool {
		return slices.ContainsFunc(answers, func(a answer) bool { return a.symbol == symbol && strings.HasPrefix(a.question, route) })
	})
}

// checkNoFormEscapes would find a newer driver's cuMemAlloc_v3, or a function that the driver does not export.
func checkNoFormEscapes(t *testing.T, hooked []string, answers []answer) {
	t.Helper()
	hookedCalls := withStems(hooked)
	for _, a := range answers {
		name := a.question[strings.Index(a.question, "(")+1 : strings.Index(a.question, ",")]
		isCovered := a.symbol == "none" || slices.Contains(hooked, a.symbol) || slices.Contains(narrowCalls, a.symbol)
		if slices.Contains(hookedCalls, name) && !isCovered {
			t.Errorf("%s gives %s, which goes round the cap", a.question, a.symbol)
		}
	}
}

// The rig lacks many calls. Each that it has must come under the same name, version and flags as the real one.
func TestTheRigAnswersLookupsAsTheRealDriverDoes(t *testing.T) {
	t.Parallel()
	driver := realDriver(t, "595")
	names := withStems(exports(t, rigDriver()))
	m := rig.New(t)
	genuine := lookUp(t, m, driver, names)
	found := slices.DeleteFunc(lookUp(t, m, rigDriver(), names), func(a answer) bool { return a.symbol == "none" })
	if len(found) < len(names) {
		t.Fatalf("%d names gave only %d functions", len(names), len(found))
	}
	for _, a := range found {
		if !slices.Contains(genuine, a) {
			t.Errorf("the real driver does not answer %v", a)
		}
	}
}
