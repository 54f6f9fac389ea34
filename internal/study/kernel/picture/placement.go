package picture

import (
	"fmt"
	"slices"
	"strings"

	"cotenant/internal/base/text"
	"cotenant/internal/study/kernel"
)

// A Scene is a launch as it is shown: one wave of it, under one policy or more.
type Scene struct {
	// Placements begins with the hardware's policy.
	Placements []kernel.Placement
	Cliffs     []kernel.Cliff
	Wave       int
}

// NewScene simulates a launch, under round-robin too if asked, and shows its first wave.
func NewScene(launch kernel.Launch, roundRobin bool) (Scene, error) {
	policies := []kernel.Policy{kernel.MostRoom}
	if roundRobin {
		policies = append(policies, kernel.RoundRobin)
	}
	scene := Scene{Cliffs: launch.Cliffs(), Wave: 1}
	for _, policy := range policies {
		placement, err := launch.Place(policy)
		if err != nil {
			return Scene{}, err
		}
		scene.Placements = append(scene.Placements, placement)
	}
	return scene, nil
}

// NoKernel is the selection of a scene that cannot be changed.
const NoKernel = -1

// Draw gives the kernels, with one of them selected, the SMs in columns of that many rows, and the cliffs.
func (scene Scene) Draw(selected, rows int, s Style) []string {
	hardware := scene.Placements[0]
	arch := hardware.Arch
	lines := []string{fmt.Sprintf("%s (%s): %s of %d warps", arch, arch.Family, text.Count(hardware.SMs, "SM"), arch.MaxWarps)}
	for k, grid := range hardware.Grids {
		lead := s.paint(kernelLook(k), kernel.Letter(k)) + " "
		if k == selected {
			lead = s.paint(bold, s.glyph("▸ ", "> ")) + lead
		} else if selected != NoKernel {
			lead = "  " + lead
		}
		lines = append(lines, s.Paragraph(lead, s.paint(bold, grid.String())+": "+describeBlocks(hardware, k))...)
	}
	for _, p := range scene.Placements {
		lines = append(lines, "")
		lines = append(lines, s.Paragraph("", caption(p, scene.Wave, s))...)
		lines = append(lines, SMs(p, scene.Wave, rows, s)...)
	}
	if len(scene.Cliffs) > 0 {
		lines = append(lines, "")
	}
	for _, cliff := range scene.Cliffs {
		lines = append(lines, s.Paragraph(s.paint(warning, "Cliff:")+" ", cliff.Summary+".")...)
	}
	return lines
}

func caption(p kernel.Placement, wave int, s Style) string {
	title := s.paint(bold, "Most-room") + ", as the hardware places"
	if p.Policy == kernel.RoundRobin {
		title = s.paint(bold, "Round-robin") + ", for comparison"
	}
	if wave > p.Waves {
		return title + ": it ends with wave " + fmt.Sprint(p.Waves) + "."
	}
	if p.Waves > 1 {
		title += fmt.Sprintf(", wave %d of %d", wave, p.Waves)
	}
	var pairs []string
	for _, sharing := range p.Sharing(wave) {
		pairs = append(pairs, sharing.String())
	}
	switch {
	case len(p.Grids) == 1:
		return title + "."
	case len(pairs) == 0:
		return title + ": no SM is shared."
	}
	return title + ": " + strings.Join(firstFew(pairs, 6), ", ") + "."
}

// describeBlocks says where a kernel's blocks start, and which of them wait.
func describeBlocks(p kernel.Placement, k int) string {
	placed := p.Kernels[k]
	grid := p.Grids[k]
	_, started := placed.Wave(1)
	var clauses []string
	if started > 0 {
		clauses = append(clauses, fmt.Sprintf("%s on %s", text.Count(started, "block"), whichSMs(placed.SMs[:started], p.SMs)))
	}
	if started < grid.Blocks {
		who := fmt.Sprintf("blocks %d-%d wait", started, grid.Blocks-1)
		when := fmt.Sprintf("wave %d", placed.Waves[started])
		if placed.Waiting() == 1 {
			who = fmt.Sprintf("block %d waits", started)
		}
		first := placed.Waves[started]
		last := placed.Waves[grid.Blocks-1]
		if last > first {
			when = fmt.Sprintf("waves %d-%d", first, last)
		}
		clauses = append(clauses, who+" for "+when)
	}
	return fmt.Sprintf("%s. An empty SM holds %d.", strings.Join(clauses, "; "), p.Arch.Occupancy(grid.Block).Blocks)
}

func whichSMs(blocks []int32, all int) string {
	var sms []int
	for _, sm := range slices.Compact(slices.Sorted(slices.Values(blocks))) {
		sms = append(sms, int(sm))
	}
	spans := text.Ranges(sms)
	switch {
	case len(sms) == 1:
		return "SM " + spans[0]
	case len(sms) == all:
		return "every SM"
	case len(spans) > 8:
		return text.Count(len(sms), "SM")
	default:
		return "SMs " + strings.Join(spans, ", ")
	}
}

func firstFew(items []string, few int) []string {
	if len(items) <= few {
		return items
	}
	return append(items[:few:few], fmt.Sprintf("and %d more", len(items)-few))
}
