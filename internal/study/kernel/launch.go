package kernel

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// The limits of a simulation.
const (
	MaxSMs     = 1024
	MaxKernels = 26 // a letter each
	MaxBlocks  = 10_000_000

	// largestAmount is far beyond any GPU, and keeps the arithmetic from overflowing.
	largestAmount = 1 << 24
)

// DefaultRegs is assumed of a kernel whose registers are not given. That many limit no block size.
const DefaultRegs = 32

// A Launch is kernels that start together on one GPU, each on its own stream, in this order.
type Launch struct {
	Arch  Arch
	SMs   int
	Grids []Grid
}

// A Grid is the blocks of one kernel.
type Grid struct {
	Blocks int `json:"blocks"`
	Block
	// On pins a kernel that is already running: its blocks are dealt to these SMs in turn.
	On []int `json:"-"`
}

// Letter names a launch's kernels: A, B, C.
func Letter(kernel int) string { return string(rune('A' + kernel)) }

// check says why a launch cannot be simulated.
func (l Launch) check() error {
	switch {
	case l.SMs < 1 || l.SMs > MaxSMs:
		return fmt.Errorf("a GPU has 1 to %d SMs, not %d", MaxSMs, l.SMs)
	case len(l.Grids) > MaxKernels:
		return fmt.Errorf("%d kernels are too many: the limit is %d", len(l.Grids), MaxKernels)
	}
	blocks := 0
	for k, grid := range l.Grids {
		if reasons := l.Arch.Obstacles(grid.Block); len(reasons) > 0 {
			return fmt.Errorf("kernel %s (%s) cannot be launched: %s", Letter(k), grid, strings.Join(reasons, "; "))
		}
		if len(grid.On) > 0 && slices.Max(grid.On) >= l.SMs {
			return fmt.Errorf("kernel %s is on SM %d, and the SMs are numbered 0 to %d", Letter(k), slices.Max(grid.On), l.SMs-1)
		}
		if len(grid.On) > 0 && k > 0 && len(l.Grids[k-1].On) == 0 {
			return fmt.Errorf("kernel %s has on=, so it is already running: put it before the kernels that are launched", Letter(k))
		}
		blocks += grid.Blocks
	}
	if blocks > MaxBlocks {
		return fmt.Errorf("%d blocks are too many: the limit is %d in all", blocks, MaxBlocks)
	}
	return nil
}

// ParseGrid reads a kernel such as 8x33, 8x33,regs=32,smem=4K or 4x256,on=1-4.
func ParseGrid(s string) (Grid, error) {
	grid, err := parseGrid(strings.ReplaceAll(strings.ToLower(s), "×", "x"))
	if err != nil {
		return Grid{}, fmt.Errorf("kernel %q: %w", text.Shorten(s, 60), err)
	}
	return grid, nil
}

func parseGrid(s string) (grid Grid, err error) {
	shape, options, _ := strings.Cut(s, ",")
	blocks, threads, ok := strings.Cut(shape, "x")
	if !ok || strings.Contains(threads, "x") {
		return grid, errors.New("write BLOCKSxTHREADS, as in 8x128 or 8x128,regs=64,smem=4096")
	}
	grid.Regs = DefaultRegs
	grid.Barriers = 1
	grid.Blocks, err = parseCount(blocks, "blocks", 1, MaxBlocks)
	if err != nil {
		return grid, err
	}
	grid.Threads, err = ParseThreads(threads)
	if err != nil {
		return grid, err
	}
	for _, option := range strings.FieldsFunc(options, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		switch strings.TrimSpace(key) {
		case "regs":
			grid.Regs, err = ParseRegs(value)
		case "smem":
			grid.StaticMemory, err = ParseMemory(value)
		case "on":
			grid.On, err = parseSMs(value)
		default:
			err = fmt.Errorf("unknown option %q: there are regs=, smem= and on=", text.Shorten(key, 20))
		}
		if err != nil {
			return grid, err
		}
	}
	return grid, nil
}

// ParseThreads reads a block's size, as a number or as its dimensions: 256 or 16x16.
func ParseThreads(s string) (int, error) {
	threads := 1
	for side := range strings.SplitSeq(strings.ToLower(s), "x") {
		length, err := parseCount(side, "threads", 1, largestAmount/threads)
		if err != nil {
			return 0, err
		}
		threads *= length
	}
	return threads, nil
}

// ParseRegs reads a thread's registers.
func ParseRegs(s string) (int, error) { return parseCount(s, "registers", 0, largestAmount) }

// ParseMemory reads shared memory in bytes, as the compiler gives it, or with a unit: 4096 or 4K.
func ParseMemory(s string) (int, error) {
	if size, err := config.ParseBytes(s); err == nil {
		s = strconv.FormatInt(int64(size), 10)
	}
	return parseCount(s, "bytes", 0, largestAmount)
}

func parseCount(s, noun string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(s))
	switch {
	case err != nil && !errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%q is not a whole number of %s", text.Shorten(s, 20), noun)
	case n < least:
		return 0, fmt.Errorf("the number of %s is at least %d", noun, least)
	case n > most:
		return 0, fmt.Errorf("too many %s: the limit is %d", noun, most)
	}
	return n, nil
}

// parseSMs reads 1-4 or 0+2+6-7.
func parseSMs(s string) (sms []int, err error) {
	for span := range strings.SplitSeq(s, "+") {
		from, to, isRange := strings.Cut(strings.TrimSpace(span), "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || last < first || last >= MaxSMs || len(sms)+last-first >= MaxSMs {
			return nil, fmt.Errorf("on= takes SMs from 0 to %d, as in on=1-4 or on=0+2+6-7", MaxSMs-1)
		}
		for sm := first; sm <= last; sm++ {
			sms = append(sms, sm)
		}
	}
	return sms, nil
}

// String is the text that ParseGrid reads back.
func (g Grid) String() string {
	s := fmt.Sprintf("%dx%d", g.Blocks, g.Threads)
	if g.Regs != DefaultRegs {
		s += fmt.Sprintf(",regs=%d", g.Regs)
	}
	if g.SharedMemory() > 0 {
		s += fmt.Sprintf(",smem=%d", g.SharedMemory())
	}
	if len(g.On) > 0 {
		s += ",on=" + strings.Join(text.Ranges(g.On), "+")
	}
	return s
}
