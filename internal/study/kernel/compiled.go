package kernel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// Compiled is what the compiler reports of a kernel.
type Compiled struct {
	Name string // mangled
	// Target is the architecture as the compiler spelled it. cuobjdump gives none for a bare cubin.
	Target string
	Regs   int
	// Spills is the bytes of registers that the code stores to memory. Only ptxas reports it.
	Spills config.Maybe[int]

	barriers int
	memory   int
	dumped   bool // by cuobjdump
}

// Block gives the kernel's needs on an architecture, for a launch with that many threads and dynamic bytes.
func (c Compiled) Block(arch Arch, threads, dynamicMemory int) Block {
	memory := c.memory
	// From sm_90 on, cuobjdump counts the reserved share, in a module that has any shared memory. ptxas never does.
	if c.dumped && arch.Capability >= 90 {
		memory = max(0, memory-arch.reservedMemory)
	}
	return Block{Threads: threads, Regs: c.Regs, StaticMemory: memory, DynamicMemory: dynamicMemory, Barriers: c.barriers}
}

// Demangled is the name as the source spells it, without parameters.
func (c Compiled) Demangled() string {
	const upTo4096 = 12 // a power of two; a short name can stand for a vast one
	return demangle.Filter(c.Name, demangle.NoParams, demangle.NoRust, demangle.MaxLength(upTo4096))
}

// For keeps the code that a GPU would load: for each kernel, that of the GPU's own architecture, or else of
// the nearest earlier one with the same major version.
func For(arch Arch, kernels []Compiled) ([]Compiled, error) {
	best := map[string]int{}
	var targets []string
	for _, c := range kernels {
		if built := capability(c.Target); built/10 == arch.Capability/10 && built <= arch.Capability {
			best[c.Name] = max(best[c.Name], built)
		}
		if len(targets) < 20 && !slices.Contains(targets, c.Target) {
			targets = append(targets, c.Target)
		}
	}
	kept := slices.DeleteFunc(slices.Clone(kernels), func(c Compiled) bool {
		built, ok := best[c.Name]
		return c.Target != "" && (!ok || capability(c.Target) != built)
	})
	if len(kept) == 0 {
		return nil, fmt.Errorf("its kernels were compiled for %s, and none for %s: compile with -arch=%[2]s", strings.TrimSpace(text.List(targets)), arch)
	}
	return kept, nil
}
