package memcap

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const perThreadStream = 2

// lookUp asks one of the driver's two cuGetProcAddress functions.
func (p *puppet) lookUp(through, name string, version, flags int) uint64 {
	p.t.Helper()
	return p.do(through, text(name), output, version, flags, 0)
}

// describe tells whose function is at an address, and its name.
func (p *puppet) describe(address uint64) string {
	p.t.Helper()
	file, symbol, _ := strings.Cut(p.ask("name", address), " ")
	if strings.HasPrefix(file, LibraryName) {
		return "wrapper " + strings.TrimPrefix(symbol, "capped_")
	}
	return "driver " + symbol
}

func TestEveryLookupIsCapped(t *testing.T) {
	t.Parallel()
	routes := map[string]func(*puppet) uint64{
		"dlsym":               func(p *puppet) uint64 { return p.function("cuMemAlloc_v2") },
		"dlsym with no file":  func(p *puppet) uint64 { return p.numbers(p.ask("dlsym", "global", "cuMemAlloc_v2"))[0] },
		"dlsym of the next":   func(p *puppet) uint64 { return p.numbers(p.ask("dlsym", "next", "cuMemAlloc_v2"))[0] },
		"cuGetProcAddress":    func(p *puppet) uint64 { return p.lookUp("cuGetProcAddress", "cuMemAlloc", 11030, 0) },
		"cuGetProcAddress_v2": func(p *puppet) uint64 { return p.lookUp("cuGetProcAddress_v2", "cuMemAlloc", 12000, 0) },
		"a lookup that was looked up": func(p *puppet) uint64 {
			p.functions["second"] = p.lookUp("cuGetProcAddress", "cuGetProcAddress", 12000, 0)
			return p.lookUp("second", "cuMemAlloc", 12000, 0)
		},
	}
	for name, route := range routes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := refusedJob(t, addressSanitised, Options{Limit: 2 * gib})
			p := j.open()
			p.functions["allocate"] = route(p)
			p.do("allocate", output, gib)
			p.expect(outOfMemory, "allocate", output, gib)
			j.expectUsed(ContextSize + gib)
		})
	}
}

func TestOnlyTheFunctionThatTheDriverGaveIsWrapped(t *testing.T) {
	t.Parallel()
	p := refusedJob(t, addressSanitised, Options{}).start()
	for _, c := range []struct {
		name           string
		version, flags int
		want           string
	}{
		{"cuMemAlloc", 2000, 0, "driver cuMemAlloc"},
		{"cuMemAlloc", 3020, 0, "wrapper cuMemAlloc_v2"},
		{"cuMemAlloc", 13000, perThreadStream, "wrapper cuMemAlloc_v2"},
		{"cuMemGetInfo", 2000, 0, "driver cuMemGetInfo"},
		{"cuMemAllocManaged", 13000, 0, "driver cuMemAllocManaged"},
		{"cuMemAllocAsync", 13000, 0, "wrapper cuMemAllocAsync"},
		{"cuMemAllocAsync", 13000, perThreadStream, "wrapper cuMemAllocAsync_ptsz"},
		{"cuCtxCreate", 11030, 0, "wrapper cuCtxCreate_v2"},
		{"cuCtxCreate", 12000, 0, "wrapper cuCtxCreate_v3"},
		{"cuCtxCreate", 13000, 0, "wrapper cuCtxCreate_v4"},
		{"cuGetProcAddress", 11030, 0, "wrapper cuGetProcAddress"},
		{"cuGetProcAddress", 12000, 0, "wrapper cuGetProcAddress_v2"},
	} {
		for _, through := range []string{"cuGetProcAddress", "cuGetProcAddress_v2"} {
			got := p.describe(p.lookUp(through, c.name, c.version, c.flags))
			if got != c.want {
				t.Errorf("%s of %+v gave the %s", through, c, got)
			}
		}
	}
	for _, name := range []string{"cuMemAlloc", "cuMemFree", "cuMemAllocManaged", "cuCtxGetDevice_v2"} {
		got := p.describe(p.function(name))
		if got != "driver "+name {
			t.Errorf("dlsym of %s gave the %s", name, got)
		}
	}
}

func TestFailedLookupsFailAsTheyDid(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{})
	j.bare = with(j.bare, "LD_LIBRARY_PATH", filepath.Join(j.tools, "old"))
	answers := func() []string {
		p := j.start()
		return []string{
			p.ask("dlsym", "default", "cuMemAlloc_v2"), // there is no driver yet
			p.ask("dlsym", "driver", "cuGetProcAddress_v2"),
			p.ask("dlsym", "driver", "cuMemAlloc_v22"),
			p.ask("dlsym", "global", "cuGetProcAddress_v2"),
			p.ask("call", p.function("cuGetProcAddress"), text("cuNothing"), output, 11030, 0),
			p.ask("call", p.function("cuGetProcAddress"), text("cuMemAlloc"), output, 12000, 0),
			p.ask("call", p.function("cuGetProcAddress"), text("cuMemAlloc"), 0, 11030, 0),
			p.ask("call", p.function("cuGetProcAddress"), 0, output, 11030, 0),
			strings.Fields(p.ask("dlsym", "driver", "cuMemFree_v2"))[1], // a success leaves no error behind
		}
	}
	j.env = Environment(j.bare, j.library, j.Address())
	got := answers()
	j.env = j.bare
	want := answers()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, and %q without the library", got, want)
	}
}

func TestAnOldDriverIsCapped(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{Limit: gib})
	j.env = with(j.env, "LD_LIBRARY_PATH", filepath.Join(j.tools, "old"))
	p := j.open()
	p.functions["allocate"] = p.lookUp("cuGetProcAddress", "cuMemAlloc", 11030, 0)
	p.expect(outOfMemory, "allocate", output, gib)
	j.expectUsed(ContextSize)
}

func TestCallsByNameAreCapped(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{Limit: gib})
	refused := fmt.Sprint(outOfMemory)
	for name, command := range map[string][]string{
		"a program":                       {compile(t, "linked", "-l:libcuda.so.1")},
		"one that is bound at once":       {compile(t, "linked", "-l:libcuda.so.1", "-fno-plt", "-Wl,-z,now")},
		"one at a fixed address":          {compile(t, "linked", "-l:libcuda.so.1", "-fno-pie", "-no-pie")},
		"a plug-in that is bound at once": {compile(t, "host"), compile(t, "linked", "-l:libcuda.so.1", "-shared", "-fPIC", "-fno-plt", "-Wl,-z,now")},
		"a plug-in with its own scope":    {compile(t, "host"), compile(t, "linked", "-l:libcuda.so.1", "-shared", "-fPIC"), "deep"},
		"a plug-in":                       {compile(t, "host"), compile(t, "linked", "-l:libcuda.so.1", "-shared", "-fPIC")},
	} {
		got := j.run(j.env, command[0], command[1:]...)
		if got != refused {
			t.Errorf("%s got %s", name, got)
		}
	}
}

func TestAPlugInThatGoesRoundTheLibraryIsSeenNotToBeCapped(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{Limit: gib})
	got := j.run(j.env, compile(t, "host"), compile(t, "loader", "-shared", "-fPIC"), "deep")
	if got != fmt.Sprint(success) || j.Read().Joined {
		t.Errorf("it got %s; %+v", got, j.Read())
	}
}

// Each tracer finds the next with RTLD_NEXT. If that were answered for the library, one would be left out or call itself.
func TestTheUsersOwnLibrariesSeeTheCalls(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{Limit: gib})
	program := compile(t, "linked", "-l:libcuda.so.1")
	first := compile(t, "tracer", "-shared", "-fPIC", `-DNAME="first"`)
	second := compile(t, "tracer", "-shared", "-fPIC", `-DNAME="second"`)

	env := Environment(with(j.bare, "LD_PRELOAD", first+" "+second), j.library, j.Address())
	got := j.run(env, program)
	const want = "first:cuInit second:cuInit first:cuMemAlloc_v2 second:cuMemAlloc_v2 2"
	if got != want {
		t.Errorf("before the library: %s", got)
	}

	// A job's script may add one after the library, and a program may be linked with one, as with MPI's.
	got = j.run(with(j.env, "LD_PRELOAD", first+":"+j.library+":"+second), program)
	if got != want {
		t.Errorf("on both sides of the library: %s", got)
	}
	oldStyle := compile(t, "tracer", "-shared", "-fPIC", `-DNAME="second"`, "-Wl,--hash-style=sysv")
	got = j.run(j.env, compile(t, "linked", "-Wl,--no-as-needed", first, oldStyle, "-l:libcuda.so.1"))
	if got != want {
		t.Errorf("linked into the program: %s", got)
	}
}

func TestVariablesWithTheDriversNamesStayTheProgramsOwn(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{Limit: gib})
	loader := compile(t, "loader", "-shared", "-fPIC")
	for name, command := range map[string][]string{
		"in a program":        {compile(t, "loader", "-rdynamic")},
		"in a plug-in":        {compile(t, "host"), loader},
		"in a linked library": {compile(t, "host", "-Wl,--no-as-needed", loader), loader},
		"beside the driver":   {compile(t, "host", "-Wl,--no-as-needed", loader, "-l:libcuda.so.1"), loader},
	} {
		got := j.run(j.env, command[0], command[1:]...)
		if got != fmt.Sprint(outOfMemory) {
			t.Errorf("%s, the call got %s", name, got)
		}
	}
}

func TestTheLibraryIsNotTakenForADriver(t *testing.T) {
	t.Parallel()
	j := newJob(t, plain, gib, Options{})
	got := j.run(j.env, compile(t, "prober"))
	if got != "no driver" {
		t.Errorf("it found %s", got)
	}
}

func TestLinksAreRedirectedAmidLoadsAndForks(t *testing.T) {
	t.Parallel()
	j := newJob(t, plain, gib, Options{})
	var plugIns []string
	for _, flag := range []string{"-fplt", "-fno-plt", "-Wl,-z,now"} {
		plugIns = append(plugIns, compile(t, "linked", "-l:libcuda.so.1", "-shared", "-fPIC", flag))
	}
	j.run(j.env, compile(t, "churn"), plugIns...)
}
