package admit

import (
	"reflect"
	"slices"

	"cotenant/scheduler"
)

const mostShapes = 64

// demand counts the jobs of each recent shape, the last seen last. Fragments are measured against it.
type demand []scheduler.Demand

func (d *demand) add(need scheduler.Need) {
	shape := scheduler.Demand{Need: need, Count: 1}
	i := slices.IndexFunc(*d, func(known scheduler.Demand) bool { return reflect.DeepEqual(known.Need, need) })
	if i >= 0 {
		shape.Count += (*d)[i].Count
		*d = slices.Delete(*d, i, i+1)
	}
	if len(*d) == mostShapes {
		*d = (*d)[1:]
	}
	*d = append(*d, shape)
}

// Remember counts a job toward the demand that fragments are measured against.
func (g *Gate) Remember(r Request) {
	if need := g.Need(r); need.GPUs > 0 {
		g.demand.add(need)
	}
}
