package kernel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Cliff is a nearby block size for one kernel at which other kernels share SMs than do now.
type Cliff struct {
	Kernel  int    `json:"kernel"`
	Threads int    `json:"threads"`
	Summary string `json:"summary"`
}

// Cliffs tries each kernel with a warp less and a warp more in a block, and gives the nearest cliff first.
// It looks at the first wave only, since the rest depend on when blocks end.
func (l Launch) Cliffs() []Cliff {
	cliffs := []Cliff{}
	now, err := l.place(MostRoom, 1)
	if err != nil {
		return cliffs
	}
	sharing := now.Sharing(1)
	for k, grid := range l.Grids {
		for _, threads := range []int{(grid.Warps() - 1) * WarpSize, grid.Warps()*WarpSize + 1} {
			if threads == 0 || len(grid.On) > 0 {
				continue
			}
			nearby := l
			nearby.Grids = slices.Clone(l.Grids)
			nearby.Grids[k].Threads = threads
			then, err := nearby.place(MostRoom, 1)
			if err != nil {
				continue // no such size can be launched
			}
			if changes := differences(sharing, then.Sharing(1)); len(changes) > 0 {
				summary := fmt.Sprintf("with %d threads in %s's blocks instead of %d, %s", threads, Letter(k), grid.Threads, strings.Join(changes, ", and "))
				cliffs = append(cliffs, Cliff{k, threads, summary})
			}
		}
	}
	distance := func(c Cliff) int { return abs(c.Threads - l.Grids[c.Kernel].Threads) }
	slices.SortStableFunc(cliffs, func(a, b Cliff) int { return cmp.Compare(distance(a), distance(b)) })
	return cliffs
}

func differences(before, after []Sharing) (changes []string) {
	lacks := func(all []Sharing, one Sharing) bool {
		return !slices.ContainsFunc(all, func(s Sharing) bool { return s.Kernels == one.Kernels })
	}
	for _, sharing := range after {
		if lacks(before, sharing) {
			changes = append(changes, sharing.String())
		}
	}
	for _, sharing := range before {
		if lacks(after, sharing) {
			changes = append(changes, sharing.pair()+" share no SM")
		}
	}
	return changes
}
