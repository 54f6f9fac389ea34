package picture

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"cotenant/internal/study/kernel"
)

const (
	gutter   = len("100% |")
	plotRows = 4
)

// A curve is occupancy against one of a block's figures, with a bar for each step from first to last.
type curve struct {
	title             string
	first, last, step int
	current           int
	barWidth          int
	percent           func(value int) float64
	label             func(value int) string
}

func curves(arch kernel.Arch, block kernel.Block, columns int) []curve {
	const kib = 1024
	all := []curve{{
		title: "Threads per block", first: kernel.WarpSize, last: kernel.MaxThreads, step: kernel.WarpSize,
		current: block.Threads, label: strconv.Itoa,
		percent: func(threads int) float64 {
			b := block
			b.Threads = threads
			return arch.Occupancy(b).Percent
		},
	}, {
		title: "Registers per thread", first: 8, last: kernel.MaxRegs, step: 8,
		current: block.Regs, label: strconv.Itoa,
		percent: func(regs int) float64 {
			b := block
			b.Regs = regs
			return arch.Occupancy(b).Percent
		},
	}, {
		title: "Shared memory per block", last: arch.MaxBlockMemory, step: kib,
		current: block.SharedMemory(),
		label: func(bytes int) string {
			if bytes == 0 || bytes%kib != 0 {
				return strconv.Itoa(bytes)
			}
			return strconv.Itoa(bytes/kib) + "K"
		},
		percent: func(bytes int) float64 { return arch.Occupancy(block.WithSharedMemory(bytes)).Percent },
	}}
	for i := range all {
		c := &all[i]
		for c.bars() > columns {
			c.step *= 2
			c.first *= 2
		}
		c.barWidth = min(2, columns/c.bars())
	}
	return all
}

func (c curve) bars() int { return c.barOf(c.last) + 1 }

// barOf rounds up, as the hardware does.
func (c curve) barOf(value int) int { return (max(value-c.first, 0) + c.step - 1) / c.step }

// value is what a bar stands for. The bar that the block itself falls in shows the block.
func (c curve) value(bar int) int {
	if c.isCurrent(bar) {
		return c.current
	}
	return min(c.first+bar*c.step, c.last)
}

func (c curve) isCurrent(bar int) bool { return c.current <= c.last && bar == c.barOf(c.current) }

// empty says that the block cannot be launched, whatever this figure is.
func (c curve) empty() bool { return c.percent(c.first) == 0 }

func (c curve) draw(s Style) []string {
	fills := []rune(s.glyph(" ▁▂▃▄▅▆▇█", " ___===##"))
	lines := []string{s.paint(bold, c.title)}
	for row := plotRows - 1; row >= 0; row-- {
		var before, current, after strings.Builder
		part := &before
		for bar := range c.bars() {
			eighths := int(math.Round(c.percent(c.value(bar)) / 100 * plotRows * 8))
			cell := strings.Repeat(string(fills[min(max(eighths-row*8, 0), 8)]), c.barWidth)
			if c.isCurrent(bar) {
				current.WriteString(cell)
				part = &after
			} else {
				part.WriteString(cell)
			}
		}
		axis := fmt.Sprintf("%3d%% %s", 100*(row+1)/plotRows, s.glyph("│", "|"))
		bars := s.paint(accent, before.String()) + s.paint(warning, current.String()) + s.paint(accent, after.String())
		lines = append(lines, s.paint(faint, axis)+strings.TrimRight(bars, " "))
	}
	return append(lines, strings.Repeat(" ", gutter)+c.scale(s))
}

// scale labels the bars from their left edges, and points at the block's own.
func (c curve) scale(s Style) string {
	var line ruler
	limit := s.width() - gutter
	here := "^" + c.label(c.current)
	if c.current > c.last {
		here = c.label(c.current) + ">"
	}
	column := c.barOf(min(c.current, c.last)) * c.barWidth
	if column+len(here) > limit && c.current <= c.last {
		here = c.label(c.current) + "^"
		column -= len(here) - 1
	}
	line.label(max(0, min(column, limit-len(here))), here, limit)
	every := c.step * 8 / c.barWidth
	for value := 0; value < c.last+c.step; value += every {
		shown := min(max(value, c.first), c.last)
		line.label(c.barOf(shown)*c.barWidth, c.label(shown), limit)
	}
	before, after, _ := strings.Cut(line.String(), here)
	return s.paint(faint, before) + s.paint(warning, strings.Replace(here, "^", s.glyph("▲", "^"), 1)) + s.paint(faint, after)
}
