package smview

import "cotenant/internal/study/kernel"

// A binding has a key for more, and maybe one for less. It acts with a direction of +1 or -1.
type binding struct {
	keys        []string
	label, help string
	hint        string // in the footer
	act         func(v *view, direction int)
}

func bindings() []binding {
	return []binding{
		{[]string{"right", "left"}, "Right Left", "threads in a block, from one side of a warp's edge to the next", "left/right threads",
			onGrid(func(g *kernel.Grid, direction, _ int) { g.Threads = nextEdge(g.Threads, direction) })},
		{[]string{"up", "down"}, "Up Down", "a block more or less", "up/down blocks",
			onGrid(func(g *kernel.Grid, direction, _ int) { g.Blocks = max(1, g.Blocks+direction) })},
		{[]string{"pgup", "pgdown"}, "PgUp PgDn", "a block more or less for every SM", "",
			onGrid(func(g *kernel.Grid, direction, sms int) { g.Blocks = max(1, g.Blocks+direction*sms) })},
		{[]string{"r", "R"}, "r R", "8 registers more or less", "",
			onGrid(func(g *kernel.Grid, direction, _ int) { g.Regs = step(g.Regs, direction, 8, 8, kernel.MaxRegs) })},
		{[]string{"s", "S"}, "s S", "1 KiB of shared memory more or less", "",
			onGrid(func(g *kernel.Grid, direction, _ int) {
				g.StaticMemory = step(g.StaticMemory, direction, 1024, 0, kernel.Unlimited)
			})},
		{[]string{"tab", "shift+tab"}, "Tab", "select the next kernel", "tab kernel", (*view).selectNext},
		{[]string{"a", "x"}, "a x", "add a copy of the selected kernel, or remove it", "", (*view).addOrRemove},
		{[]string{"w", "W"}, "w W", "show the next wave, or the one before", "", (*view).showWave},
		{[]string{"c"}, "c", "compare with round-robin", "c compare", (*view).toggleComparison},
		{[]string{"?"}, "?", "this help", "", func(v *view, _ int) { v.helping = true }},
	}
}

// nextEdge goes 1, 32, 33, 64, 65, since only the number of warps changes a placement.
func nextEdge(threads, direction int) int {
	below := (threads - 1) / kernel.WarpSize * kernel.WarpSize
	switch above := below + kernel.WarpSize; {
	case direction > 0:
		return max(above, threads+1)
	case threads > below+1:
		return below + 1
	}
	return max(below, 1)
}

// step moves to the next multiple of a unit.
func step(value, direction, unit, least, most int) int {
	if direction > 0 {
		return min((value/unit+1)*unit, most)
	}
	return max((value-1)/unit*unit, min(least, value))
}

func onGrid(edit func(g *kernel.Grid, direction, sms int)) func(*view, int) {
	return func(v *view, direction int) {
		v.change(func(grids []kernel.Grid) []kernel.Grid {
			edit(&grids[v.selected], direction, v.scene.Placements[0].SMs)
			return grids
		}, v.comparing())
	}
}

func (v *view) kernels() int    { return len(v.scene.Placements[0].Grids) }
func (v *view) comparing() bool { return len(v.scene.Placements) > 1 }

func (v *view) selectNext(direction int) {
	v.selected = (v.selected + direction + v.kernels()) % v.kernels()
}

func (v *view) addOrRemove(direction int) {
	if direction < 0 && v.kernels() == 1 {
		v.refusal = "a launch has at least one kernel"
		return
	}
	v.change(func(grids []kernel.Grid) []kernel.Grid {
		if direction < 0 {
			return append(grids[:v.selected], grids[v.selected+1:]...)
		}
		added := grids[v.selected]
		added.On = nil
		return append(grids, added)
	}, v.comparing())
	if direction > 0 && v.refusal == "" {
		v.selected = v.kernels() - 1
	}
}

func (v *view) showWave(direction int) {
	waves := v.scene.Placements[0].Waves
	v.scene.Wave = (v.scene.Wave-1+direction+waves)%waves + 1
}

func (v *view) toggleComparison(int) {
	v.change(func(grids []kernel.Grid) []kernel.Grid { return grids }, !v.comparing())
}
