package picture

import (
	"slices"
	"strconv"
	"strings"

	"cotenant/internal/study/kernel"
)

// TallestSM is the height of an SM's column, where there is room for it.
const TallestSM = 8

const (
	smGutter = len("warps ")
	free     = -1
)

// SMs draws a wave. An SM is a column of its warp slots, that many rows high, which its kernels fill from below.
// A mark under it says that kernels share it.
func SMs(p kernel.Placement, wave, rows int, s Style) (lines []string) {
	resident := p.Resident(wave)
	columns := s.width() - smGutter
	bands := (p.SMs + columns - 1) / columns
	perBand := (p.SMs + bands - 1) / bands
	// A few SMs are drawn wide, and apart.
	width := 1
	gap := 0
	if pitch := min(columns/p.SMs, 5); pitch >= 3 {
		width = pitch - 1
		gap = 1
	}
	for first := 0; first < p.SMs; first += perBand {
		var stacks [][]int
		var marks, numbers ruler
		for i := range min(perBand, p.SMs-first) {
			warps := make([]int, len(resident))
			kernels := 0
			for k := range resident {
				warps[k] = resident[k][first+i] * p.Grids[k].Warps()
				if warps[k] > 0 {
					kernels++
				}
			}
			stacks = append(stacks, stack(warps, p.Arch.MaxWarps, rows))
			mark := " "
			if kernels > 1 {
				mark = "^"
			}
			marks = append(marks, strings.Repeat(mark, width)+strings.Repeat(" ", gap)...)
			if gap > 0 || i == 0 || (first+i)%10 == 0 {
				numbers.label(i*(width+gap), strconv.Itoa(first+i), columns)
			}
		}
		numbers.label((len(stacks)-1)*(width+gap), strconv.Itoa(first+len(stacks)-1), columns)
		for row := rows - 1; row >= 0; row-- {
			axis := "      "
			if row == rows-1 {
				axis = "warps "
			}
			lines = append(lines, s.paint(faint, axis)+s.smRow(stacks, row, width, gap))
		}
		if shared := marks.String(); shared != "" {
			lines = append(lines, s.paint(faint, "share ")+s.paint(warning, shared))
		}
		lines = append(lines, s.paint(faint, "   SM "+numbers.String()))
	}
	return lines
}

// stack gives the kernel in each row of an SM. A kernel gets at least one, so that a small one is still seen.
func stack(warps []int, slots, rows int) (cells []int) {
	heights := make([]int, len(warps))
	total := 0
	for k, used := range warps {
		if used > 0 {
			heights[k] = max(1, (used*rows+slots/2)/slots)
			total += heights[k]
		}
	}
	for ; total > rows; total-- {
		heights[slices.Index(heights, slices.Max(heights))]--
	}
	for k, height := range heights {
		cells = append(cells, slices.Repeat([]int{k}, height)...)
	}
	return append(cells, slices.Repeat([]int{free}, rows-total)...)
}

func (s Style) smRow(stacks [][]int, row, width, gap int) string {
	var line strings.Builder
	for len(stacks) > 0 {
		k := stacks[0][row]
		run := 1
		for gap == 0 && run < len(stacks) && stacks[run][row] == k {
			run++
		}
		if k == free {
			line.WriteString(s.paint(faint, strings.Repeat(s.glyph("·", "."), run*width)))
		} else {
			line.WriteString(s.paint(kernelLook(k), strings.Repeat(kernel.Letter(k), run*width)))
		}
		stacks = stacks[run:]
		if len(stacks) > 0 {
			line.WriteString(strings.Repeat(" ", gap))
		}
	}
	return line.String()
}
