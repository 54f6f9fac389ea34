package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/study/kernel"
)

// A builtKernel is a compiled kernel as it would be launched.
type builtKernel struct {
	kernel.Compiled
	arch  kernel.Arch
	block kernel.Block
}

// compiledKernels reads build output. The launch gives what the compiler does not know: threads and dynamic memory.
func compiledKernels(path, name string, choice gpuChoice, launch kernel.Block) (built []builtKernel, err error) {
	kernels, err := readBuild(path)
	if err != nil {
		return nil, err
	}
	if name != "" {
		kernels = slices.DeleteFunc(kernels, func(c kernel.Compiled) bool {
			return !strings.Contains(c.Name, name) && !strings.Contains(c.Demangled(), name)
		})
	}
	if len(kernels) == 0 {
		return nil, fmt.Errorf("no kernel's name contains %q: leave --name out to see them all", name)
	}
	var chosen kernel.Arch
	if choice.given() || slices.ContainsFunc(kernels, func(c kernel.Compiled) bool { return c.Target == "" }) {
		chosen, _, err = choice.resolve()
		if err != nil && !choice.given() {
			return nil, fmt.Errorf("cuobjdump does not name a cubin's architecture, and it cannot be taken from this machine: %w", err)
		}
		if err != nil {
			return nil, err
		}
	}
	if choice.given() {
		kernels, err = kernel.For(chosen, kernels)
		if err != nil {
			return nil, err
		}
	}
	unknown := map[string]error{}
	for _, c := range kernels {
		arch := chosen
		if c.Target != "" && !choice.given() {
			arch, err = kernel.ParseArch(c.Target)
			if err != nil {
				unknown[c.Target] = err
				continue
			}
		}
		built = append(built, builtKernel{c, arch, c.Block(arch, launch.Threads, launch.DynamicMemory)})
	}
	targets := slices.Sorted(maps.Keys(unknown))
	if len(built) == 0 {
		return nil, fmt.Errorf("the kernels were compiled for an %w. Compile for your GPU, as with nvcc -arch=native", unknown[targets[0]])
	}
	if len(targets) > 0 {
		remark("left out the code for %s, whose limits are not known", text.Shorten(text.List(targets), 200))
	}
	return built, nil
}

func readBuild(path string) ([]kernel.Compiled, error) {
	file := os.Stdin
	label := "standard input"
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		file = opened
		label = path
	}
	build, err := kernel.Read(file)
	if _, named := errors.AsType[*os.PathError](err); err != nil && !named {
		err = fmt.Errorf("%s: %w", label, err)
	}
	if build.Incomplete > 0 {
		remark("%s has no figures for %s that it names: was the build cut short?", label, text.Count(build.Incomplete, "kernel"))
	}
	if build.Mixed {
		remark("several compilers wrote to %s at once, so figures may be mixed up: build with make -O or -j1", label)
	}
	return build.Kernels, err
}
