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
	// quotes has one for each node, where there are several.
	quotes []quote
	verdicts
}

// verdicts hold for one plan.
type verdicts struct {
	plan      int
	failedIn  int // the round
	drainable config.Maybe[bool]
	reason    Reason
	// candidate is the need as rivals should see it, once offered is set; nil if they should not.
	candidate *Need
	offered   bool
	retried   bool // without the rivals' candidates
	weighed   int  // one more than its place in the demand
}

func (p *Planner) classOf(rank int) *class {
	e := &p.queue[rank]
	if e.class != nil {
		return e.class
	}
	hash := e.hash()
	c := p.classes[hash]
	for c != nil && !c.need.equal(&e.Need) {
		c = c.next
	}
	if c == nil {
		c = &class{need: e.Need, next: p.classes[hash]}
		p.classes[hash] = c
	}
	if c.plan != p.plan {
		c.verdicts = verdicts{plan: p.plan}
	}
	e.class = c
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
		slices.Equal(need.On, other.On) && slices.Equal(need.Models, other.Models)
}

// A lane is the jobs that can wait behind one another: those for one destination, with GPUs or without.
type lane struct {
	cluster string
	gpus    bool
}

var localGPUs = lane{gpus: true}

func (need *Need) lane() lane { return lane{need.Cluster, need.GPUs > 0} }
