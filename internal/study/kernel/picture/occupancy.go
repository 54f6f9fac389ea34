package picture

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/study/kernel"
)

// Occupancy gives a block's occupancy, its three plots, and the changes that would raise it.
func Occupancy(arch kernel.Arch, block kernel.Block, s Style) []string {
	occupancy := arch.Occupancy(block)
	lines := s.Paragraph("", fmt.Sprintf("%s (%s): %s, %s, %s of shared memory", arch, arch.Family,
		text.Count(block.Threads, "thread"), text.Count(block.Regs, "register"), text.Count(block.SharedMemory(), "byte")))
	if obstacles := arch.Obstacles(block); len(obstacles) > 0 {
		lines = append(lines, s.Paragraph("", s.paint(warning, "It cannot be launched:")+" "+strings.Join(obstacles, "; ")+".")...)
	} else {
		lines = append(lines, s.Paragraph("", fmt.Sprintf("Occupancy %s: %s per SM, %d of %d warps. Limited by %s.",
			s.paint(bold, Percent(occupancy.Percent)), text.Count(occupancy.Blocks, "block"), occupancy.Warps, arch.MaxWarps, limiters(occupancy)))...)
		lines = append(lines, s.Paragraph("", "Limits, in blocks: "+describeLimits(occupancy.Limits)+".")...)
	}
	for _, c := range curves(arch, block, s.width()-gutter) {
		if !c.empty() {
			lines = append(lines, "")
			lines = append(lines, c.draw(s)...)
		}
	}
	lines = append(lines, "")
	gains := arch.Gains(block)
	for i, gain := range gains {
		lead := "Smallest change: "
		if i > 0 {
			lead = "Or: "
		}
		lines = append(lines, s.Paragraph("", fmt.Sprintf("%s%s gives %s, with %s per SM.",
			s.paint(bold, lead), gain, Percent(gain.Occupancy.Percent), text.Count(gain.Occupancy.Blocks, "block")))...)
	}
	switch {
	case occupancy.Warps == arch.MaxWarps:
		lines = append(lines, s.Paragraph("", "Every warp slot is used. If the GPU still reads low, the grid has too few blocks to fill its SMs.")...)
	case len(gains) == 0:
		lines = append(lines, s.Paragraph("", "Neither another block size alone, nor fewer registers and less shared memory alone, gains a step.")...)
	}
	for _, caveat := range arch.Caveats(block) {
		lines = append(lines, s.Paragraph("", caveat)...)
	}
	return lines
}

// Percent keeps one decimal, since a step can be less than two points.
func Percent(p float64) string { return strconv.FormatFloat(math.Round(p*10)/10, 'f', -1, 64) + "%" }

func limiters(occupancy kernel.Occupancy) string {
	var names []string
	for _, resource := range occupancy.Limiters() {
		names = append(names, resource.String())
	}
	return text.List(names)
}

func describeLimits(limits kernel.Limits) string {
	var parts []string
	for resource, limit := range limits {
		if limit != kernel.Unlimited {
			parts = append(parts, fmt.Sprintf("%s %d", kernel.Resource(resource), limit))
		}
	}
	return strings.Join(parts, ", ")
}
