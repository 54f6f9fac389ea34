// Package kernel computes how many blocks of a CUDA kernel an SM holds, and which SMs the blocks of
// concurrent kernels go to. It also reads what the compiler reports of a kernel. It never touches a GPU.
package kernel

import (
	"fmt"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
)

// The limits that every architecture shares.
const (
	WarpSize   = 32
	MaxThreads = 1024 // of a block
	MaxRegs    = 255  // of a thread

	registerFile = 65536
	registerUnit = 256 // a warp's registers are rounded up to this
	// defaultSharedMemory is what a block may use unless its program asks for more.
	defaultSharedMemory = 48 * kib
	kib                 = 1024
)

// An Arch is the limits of one SM of an architecture.
type Arch struct {
	Capability int // 86 for sm_86
	Family     string
	MaxWarps   int
	// MaxBlockMemory is the most shared memory that a block can ask for.
	MaxBlockMemory int

	maxBlocks      int
	partitions     int // of the register file; all of a warp's registers lie in one
	sharedMemory   int
	reservedMemory int // the system's share in every block
	memoryUnit     int
	barriers       int // 0 where they never limit
	// measured says that placement has been checked against a card.
	measured bool
}

var architectures = [...]Arch{
	{60, "Pascal", 64, 48 * kib, 32, 2, 64 * kib, 0, 256, 0, false},
	{61, "Pascal", 64, 48 * kib, 32, 4, 96 * kib, 0, 256, 0, true},
	{70, "Volta", 64, 96 * kib, 32, 4, 96 * kib, 0, 256, 0, true},
	{75, "Turing", 32, 64 * kib, 16, 4, 64 * kib, 0, 256, 0, true},
	{80, "Ampere", 64, 163 * kib, 32, 4, 164 * kib, kib, 128, 0, true},
	{86, "Ampere", 48, 99 * kib, 16, 4, 100 * kib, kib, 128, 0, true},
	{89, "Ada", 48, 99 * kib, 24, 4, 100 * kib, kib, 128, 0, false},
	{90, "Hopper", 64, 227 * kib, 32, 4, 228 * kib, kib, 128, 64, false},
	{100, "Blackwell", 64, 227 * kib, 32, 4, 228 * kib, kib, 128, 64, false},
	{120, "Blackwell", 48, 99 * kib, 24, 4, 100 * kib, kib, 128, 24, false},
}

func (a Arch) String() string { return "sm_" + strconv.Itoa(a.Capability) }

// Measured reports whether the placement model has been checked against a card of this architecture.
func (a Arch) Measured() bool { return a.measured }

// ArchNames lists the architectures that are known.
func ArchNames() []string { return archNames(func(Arch) bool { return true }) }

func archNames(keep func(Arch) bool) (names []string) {
	for _, arch := range architectures {
		if keep(arch) {
			names = append(names, arch.String())
		}
	}
	return names
}

// ParseArch reads an architecture as the tools spell it: sm_86, sm_90a, compute_86, 8.6 or 86.
func ParseArch(name string) (Arch, error) {
	wanted := capability(name)
	for _, arch := range architectures {
		if arch.Capability == wanted {
			return arch, nil
		}
	}
	return Arch{}, fmt.Errorf("unknown architecture %q: the known ones are %s", text.Shorten(name, 40), text.List(ArchNames()))
}

// capability is 0 for what is no architecture's name.
func capability(name string) int {
	digits := strings.ToLower(strings.TrimSpace(name))
	for _, prefix := range []string{"compute", "sm", "_"} {
		digits = strings.TrimPrefix(digits, prefix)
	}
	digits = strings.TrimRight(digits, "af")
	if major, minor, dotted := strings.Cut(digits, "."); dotted && len(minor) == 1 {
		digits = major + minor
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return 0
	}
	return int(number)
}
