package scheduler

import (
	"math"
	"slices"

	"cotenant/config"
)

// A class is the jobs that need the same, so that what is worked out for one serves all.
type class struct {
	need Need
	next *class // with the same hash
	// costs has one for each node, where there are several.
	costs []cachedCost
	classPlan
}

// classPlan is what has been worked out for a class in one plan.
type classPlan struct {
	plan     int
	failedIn int // the round
	// drainHelps is whether a job would start if every claim ended.
	drainHelps config.Maybe[bool]
	reason     Reason
	// candidate is the need as rivals should see it, once narrowed is set; nil if they should not.
	candidate *Need
	narrowed  bool
	retried   bool // without the rivals' candidates
	inDemand  int  // one more than its place in the demand
}

// classes has every class so far, by its need's hash.
type classes struct{ byHash map[uint64]*class }

// of gives a need's class, without what was worked out for it in earlier plans.
func (all *classes) of(need *Need, plan int) *class {
	hash := need.hash()
	c := all.byHash[hash]
	for c != nil && !c.need.equal(need) {
		c = c.next
	}
	if c == nil {
		if all.byHash == nil {
			all.byHash = map[uint64]*class{}
		}
		c = &class{need: *need, next: all.byHash[hash]}
		all.byHash[hash] = c
	}
	if c.plan != plan {
		c.classPlan = classPlan{plan: plan}
	}
	return c
}

// hash is written out because a general one took most of a plan's time. It need not cover every field.
func (need *Need) hash() uint64 {
	h := uint64(need.GPUs)
	for _, part := range [...]uint64{
		uint64(need.Memory.Bytes), math.Float64bits(need.Memory.Percent), math.Float64bits(need.Util),
		math.Float64bits(need.CPUs), uint64(need.RAM), uint64(need.TimeLimit),
	} {
		h = (h ^ h>>29 ^ part) * 0x9e3779b97f4a7c15
	}
	return h
}

func (need *Need) equal(other *Need) bool {
	return need.GPUs == other.GPUs && need.Memory == other.Memory && need.Util == other.Util && need.CPUs == other.CPUs &&
		need.MaxUtil == other.MaxUtil && need.MaxOccupancy == other.MaxOccupancy && need.RAM == other.RAM &&
		need.Cluster == other.Cluster && need.TimeLimit == other.TimeLimit && need.Urgent == other.Urgent &&
		need.UtilGuessed == other.UtilGuessed && need.JoinsUnmeasured == other.JoinsUnmeasured &&
		need.Preemptible == other.Preemptible && need.Grace == other.Grace &&
		need.Trial == other.Trial && need.LeastMemory == other.LeastMemory && need.Borrows == other.Borrows &&
		slices.Equal(need.On, other.On) && slices.Equal(need.Models, other.Models)
}
