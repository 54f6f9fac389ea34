package kernel

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"cotenant/config"
)

func sample(name string) string {
	return string(must(os.ReadFile(filepath.Join("testdata", "compiler", name+".txt"))))
}

func read(output string) Build { return must(Read(strings.NewReader(output))) }

// needs gives each kernel's registers and shared memory, by architecture and name.
func needs(output, cubinArch string) map[string][2]int {
	all := map[string][2]int{}
	for _, c := range read(output).Kernels {
		arch := must(ParseArch(c.Target + cubinArch))
		block := c.Block(arch, 256, 0)
		all[arch.String()+" "+c.Demangled()] = [2]int{block.Regs, block.StaticMemory}
	}
	return all
}

func TestPtxasAndCuobjdumpAgree(t *testing.T) {
	t.Parallel()
	pairs := []struct {
		ptxas, cuobjdump, cubinArch string
		kernels                     int
	}{
		{"all_archs", "all_archs", "", 80}, {"no_shared", "no_shared", "", 3}, {"static_only", "static_only", "", 6},
		{"sm75", "cubin_sm75", "sm_75", 8}, {"sm86", "cubin_sm86", "sm_86", 8}, {"sm90", "cubin_sm90", "sm_90", 8},
		{"separate", "separate", "", 8},
	}
	if files := must(filepath.Glob("testdata/compiler/[pc]*.txt")); len(files) != 2*len(pairs) {
		t.Errorf("not every one of %v is read", files)
	}
	for _, pair := range pairs {
		compiled := needs(sample("ptxas_"+pair.ptxas), "")
		dumped := needs(sample("cuobjdump_"+pair.cuobjdump), pair.cubinArch)
		if len(compiled) != pair.kernels || !maps.Equal(compiled, dumped) {
			t.Errorf("%s:\n    ptxas %v\ncuobjdump %v", pair.ptxas, compiled, dumped)
		}
		for _, name := range []string{"ptxas_" + pair.ptxas, "cuobjdump_" + pair.cuobjdump} {
			if build := read(sample(name)); build.Mixed || build.Incomplete > 0 {
				t.Errorf("%s: mixed %t, %d incomplete", name, build.Mixed, build.Incomplete)
			}
		}
	}
}

func TestFiguresAreTheSources(t *testing.T) {
	t.Parallel()
	want := map[string][2]int{
		"sm_90 saxpy": {10, 0}, "sm_90 empty": {4, 0}, "sm_90 dyn_reduce": {10, 0}, "sm_90 many_regs": {254, 0}, "sm_90 spills": {64, 0},
		"sm_90 tile_matmul<16>": {32, 2 * 16 * 16 * 4}, "sm_90 tile_matmul<32>": {32, 2 * 32 * 32 * 4}, "sm_90 demo::with_stack": {31, 0},
	}
	if got := needs(sample("ptxas_sm90"), ""); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if spills := read(sample("ptxas_sm90")).Kernels[1]; spills.Spills != config.Known(1532) {
		t.Errorf("got %+v", spills)
	}
}

func TestOutputAsBuildsSaveIt(t *testing.T) {
	t.Parallel()
	eachLine := func(before, after string) func(string) string {
		return func(s string) string { return before + strings.ReplaceAll(s, "\n", after+"\n"+before) }
	}
	variants := map[string]func(string) string{
		"CRLF":            eachLine("", "\r"),
		"docker build":    eachLine("#12 3.417 ", ""),
		"MSBuild":         eachLine("1>  ", "\r"),
		"colours":         eachLine("\x1b[1;32m", "\x1b[0m"),
		"other output":    eachLine("", "\n[ 42%] Building CUDA object x.o\nx.cu(3): warning: 7 registers\n"),
		"BOM":             func(s string) string { return "\ufeff" + s },
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"from a web page": strings.NewReplacer(" ", "\u00a0").Replace,
		"twice":           func(s string) string { return s + s },
		"no last LF":      strings.TrimSpace,
		"a long command":  func(s string) string { return "nvcc" + strings.Repeat(" -I/include", 20_000) + "\n\xff\x00\n" + s },
		"UTF-16": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
	}
	for _, name := range []string{"ptxas_sm90", "cuobjdump_static_only"} {
		for kind, vary := range variants {
			if got, want := read(vary(sample(name))), read(sample(name)); !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got %+v", name, kind, got)
			}
		}
	}
}

func TestParallelCompilers(t *testing.T) {
	t.Parallel()
	lines := func(name, target, regs string) []string {
		return []string{
			"ptxas info    : Compiling entry function '" + name + "' for '" + target + "'\n",
			"ptxas info    : Function properties for " + name + "\n",
			"ptxas info    : Used " + regs + " registers\n",
		}
	}
	a := lines("a", "sm_86", "10")
	b := lines("b", "sm_86", "20")
	twin := lines("a", "sm_90", "30")
	apart := a[0] + b[0] + a[1] + a[2] + b[1] + b[2]
	if got := needs(apart, ""); read(apart).Mixed || !maps.Equal(got, map[string][2]int{"sm_86 a": {10}, "sm_86 b": {20}}) {
		t.Errorf("got %v", got)
	}
	for _, ambiguous := range []string{
		a[0] + b[0] + a[1] + b[1] + a[2] + b[2], a[0] + a[1] + b[0] + a[2] + b[1] + b[2], a[0] + twin[0] + a[1] + a[2] + twin[1] + twin[2],
	} {
		if !read(ambiguous).Mixed {
			t.Errorf("no warning for\n%s", ambiguous)
		}
	}
	if got := read(apart + twin[0]).Incomplete; got != 1 {
		t.Errorf("%d incomplete", got)
	}
}

func TestForKeepsTheCodeThatAGPUWouldLoad(t *testing.T) {
	t.Parallel()
	kernels := read(sample("ptxas_no_shared")).Kernels // for sm_86, sm_90 and sm_120
	for arch, want := range map[string]string{"sm_86": "sm_86", "sm_89": "sm_86", "sm_120": "sm_120", "sm_80": "", "sm_100": ""} {
		got, err := For(must(ParseArch(arch)), kernels)
		if (err != nil) != (want == "") || (err == nil && (len(got) != 1 || got[0].Target != want)) {
			t.Errorf("%s: got %v, %v", arch, got, err)
		}
	}
	all := must(For(must(ParseArch("sm_89")), read(sample("ptxas_all_archs")).Kernels))
	if len(all) != 8 || slices.ContainsFunc(all, func(c Compiled) bool { return c.Target != "sm_89" }) {
		t.Errorf("got %v", all)
	}
}

func TestWhatIsNoCompilersOutput(t *testing.T) {
	t.Parallel()
	for output, want := range map[string]string{
		"": "no kernels found", sample("nvcc_version"): "no kernels found", strings.Repeat("\x00", longestLine+1): "a line of over 16M",
	} {
		if _, err := Read(strings.NewReader(output)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"ptxas_no_shared", "ptxas_sm90", "cuobjdump_static_only", "cuobjdump_cubin_sm90"} {
		f.Add(sample(name))
	}
	f.Fuzz(func(t *testing.T, output string) {
		build, err := Read(strings.NewReader(output))
		if (err == nil) != (len(build.Kernels) > 0) {
			t.Fatalf("%d kernels, and %v", len(build.Kernels), err)
		}
		arch := must(ParseArch("sm_90"))
		for _, c := range build.Kernels {
			if o := arch.Occupancy(c.Block(arch, 256, 0)); o.Percent < 0 || o.Percent > 100 {
				t.Fatalf("%s: %+v", c.Demangled(), o)
			}
		}
	})
}
