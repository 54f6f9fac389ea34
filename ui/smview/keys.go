package smview

import (
	"slices"

	"cotenant/internal/study/kernel"
)

// The directions in which a key acts.
const (
	more = +1
	less = -1
)

// A binding has a key for more, and maybe one for less.
type binding struct {
	more, less  string
	label, help string
	hint        string // in the footer
	act         func(v *view, direction int)
}

func bindings() []binding {
	return []binding{
		{
			more: "right", less: "left", act: (*view).changeThreads, hint: "left/right threads",
			label: "Right Left", help: "threads in a block, from one side of a warp's edge to the next",
		},
		{
			more: "up", less: "down", act: (*view).changeBlocks, hint: "up/down blocks",
			label: "Up Down", help: "a block more or less",
		},
		{
			more: "pgup", less: "pgdown", act: (*view).changeBlocksPerSM,
			label: "PgUp PgDn", help: "a block more or less for every SM",
		},
		{
			more: "r", less: "R", act: (*view).changeRegisters,
			label: "r R", help: "8 registers more or less",
		},
		{
			more: "s", less: "S", act: (*view).changeSharedMemory,
			label: "s S", help: "1 KiB of shared memory more or less",
		},
		{
			more: "tab", less: "shift+tab", act: (*view).selectNext, hint: "tab kernel",
			label: "Tab", help: "select the next kernel",
		},
		{
			more: "a", less: "x", act: (*view).addOrRemove,
			label: "a x", help: "add a copy of the selected kernel, or remove it",
		},
		{
			more: "w", less: "W", act: (*view).showWave,
			label: "w W", help: "show the next wave, or the one before",
		},
		{
			more: "c", act: (*view).toggleComparison, hint: "c compare",
			label: "c", help: "compare with round-robin",
		},
		{
			more: "?", act: (*view).showHelp,
			label: "?", help: "this help",
		},
	}
}

func (v *view) changeThreads(direction int) {
	grid := v.selectedGrid()
	grid.Threads = nextEdge(grid.Threads, direction)
	v.replaceSelected(grid)
}

func (v *view) changeBlocks(by int) {
	grid := v.selectedGrid()
	grid.Blocks = max(1, grid.Blocks+by)
	v.replaceSelected(grid)
}

func (v *view) changeBlocksPerSM(direction int) {
	v.changeBlocks(direction * v.scene.Placements[0].SMs)
}

func (v *view) changeRegisters(direction int) {
	const unit = 8
	grid := v.selectedGrid()
	grid.Regs = step(grid.Regs, direction, unit, unit, kernel.MaxRegs)
	v.replaceSelected(grid)
}

func (v *view) changeSharedMemory(direction int) {
	const unit = 1024
	grid := v.selectedGrid()
	grid.StaticMemory = step(grid.StaticMemory, direction, unit, 0, kernel.Unlimited)
	v.replaceSelected(grid)
}

// nextEdge goes 1, 32, 33, 64, 65, since only the number of warps changes a placement.
func nextEdge(threads, direction int) int {
	below := (threads - 1) / kernel.WarpSize * kernel.WarpSize
	above := below + kernel.WarpSize
	switch {
	case direction == more:
		return max(above, threads+1)
	case threads > below+1:
		return below + 1
	}
	return max(below, 1)
}

// step moves to the next multiple of a unit.
func step(value, direction, unit, least, most int) int {
	if direction == more {
		return min((value/unit+1)*unit, most)
	}
	return max((value-1)/unit*unit, min(least, value))
}

// grids gives a copy, to edit.
func (v *view) grids() []kernel.Grid { return slices.Clone(v.scene.Placements[0].Grids) }

func (v *view) selectedGrid() kernel.Grid { return v.grids()[v.selected] }

func (v *view) replaceSelected(grid kernel.Grid) {
	grids := v.grids()
	grids[v.selected] = grid
	v.change(grids, v.comparing())
}

func (v *view) kernels() int    { return len(v.scene.Placements[0].Grids) }
func (v *view) comparing() bool { return len(v.scene.Placements) > 1 }

func (v *view) selectNext(direction int) {
	v.selected = (v.selected + direction + v.kernels()) % v.kernels()
}

func (v *view) addOrRemove(direction int) {
	if direction == more {
		v.addCopy()
	} else {
		v.removeSelected()
	}
}

func (v *view) addCopy() {
	added := v.selectedGrid()
	added.On = nil
	v.change(append(v.grids(), added), v.comparing())
	if v.refusal == "" {
		v.selected = v.kernels() - 1
	}
}

func (v *view) removeSelected() {
	if v.kernels() == 1 {
		v.refusal = "a launch has at least one kernel"
		return
	}
	v.change(slices.Delete(v.grids(), v.selected, v.selected+1), v.comparing())
}

func (v *view) showWave(direction int) {
	waves := v.scene.Placements[0].Waves
	fromZero := v.scene.Wave - 1
	v.scene.Wave = 1 + (fromZero+direction+waves)%waves
}

func (v *view) toggleComparison(int) { v.change(v.grids(), !v.comparing()) }

func (v *view) showHelp(int) { v.helping = true }
