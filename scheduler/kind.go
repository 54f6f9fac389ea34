package scheduler

import (
	"math"
	"slices"

	"cotenant/config"
)

// cells is how finely a GPU's memory is cut, to look up what a gap is worth.
const cells = 200

// A kind is the GPUs of one model and size, and the demand as they see it. Amounts of GPU memory are shares of one GPU.
type kind struct {
	model  string
	usable config.Bytes
	remote bool
	size   config.Bytes
	count  int

	epoch int32
	// sliver is how much of a gap of so many cells can be expected to stay unused.
	sliver [cells + 1]float64
	// cpus and ram are what jobs ask for with each GPU's worth of memory.
	cpus, ram float64
	gangs     []gang
	// scarcity is how much of the kind is wanted by jobs that cannot use every kind.
	scarcity float64
	typical  []typicalJob // for FGD
}

// A gang is the jobs that need several GPUs of one node, and their share of the GPUs asked for.
type gang struct {
	gpus  int
	share float64
}

func (k *kind) serves(need *Need) bool {
	return need.GPUs > 0 && k.remote == (need.Cluster != "") && need.Memory.Bytes <= k.size &&
		(len(need.Models) == 0 || slices.Contains(need.Models, k.model))
}

// portion is the share of one GPU that a job takes.
func portion(need *Need, size config.Bytes) float64 {
	switch {
	case need.Memory.Percent > 0:
		return need.Memory.Percent / 100
	case need.Memory.Bytes > 0 && need.Memory.Bytes < size:
		return float64(need.Memory.Bytes) / float64(size)
	}
	return 1
}

func (k *kind) learn(d *demand) {
	k.cpus = 0
	k.ram = 0
	k.scarcity = 0
	k.gangs = k.gangs[:0]
	var sizes [cells + 1]float64
	var all, served float64
	for _, s := range d.needs {
		gpus := s.weight * float64(s.GPUs) * portion(s.Need, k.size)
		all += gpus
		if !k.serves(s.Need) {
			continue
		}
		served += gpus
		k.cpus += s.weight * s.CPUs
		k.ram += s.weight * float64(s.RAM)
		k.scarcity += gpus * d.crowding(k, s.Need)
		if s.shares() {
			size := int(math.Ceil(portion(s.Need, k.size)*cells - epsilon))
			sizes[min(cells, max(1, size))] += s.weight
		}
		if s.GPUs > 1 {
			k.addGang(s.GPUs, gpus)
		}
	}
	k.cpus = ratio(k.cpus, served)
	k.ram = ratio(k.ram, served)
	k.scarcity = ratio(k.scarcity, all)
	weight := gangWeight
	if d.fromHistoryAlone && !k.remote {
		// No such job waits, and no balancing of clusters pulls jobs apart, so this need only break ties.
		weight /= 100
	}
	for i := range k.gangs {
		k.gangs[i].share *= weight / served
	}
	k.learnSlivers(&sizes)
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func (k *kind) addGang(gpus int, share float64) {
	if at := slices.IndexFunc(k.gangs, func(g gang) bool { return g.gpus == gpus }); at >= 0 {
		k.gangs[at].share += share
	} else {
		k.gangs = append(k.gangs, gang{gpus, share})
	}
}

// lastChance is the odds, against those of any job coming, that a gap is never offered another.
const lastChance = 0.1

// learnSlivers follows each gap as jobs drawn from the demand fill it, and notes what is left at the end.
func (k *kind) learnSlivers(sizes *[cells + 1]float64) {
	var total float64
	var asked [cells]int
	count := 0
	for size, weight := range sizes {
		if weight > 0 {
			total += weight
			asked[count] = size
			count++
		}
	}
	stop := max(lastChance*total, epsilon)
	for gap := range k.sliver {
		left := stop * float64(gap) / cells
		odds := stop
		for _, size := range asked[:count] {
			if size > gap {
				break
			}
			left += sizes[size] * k.sliver[gap-size]
			odds += sizes[size]
		}
		k.sliver[gap] = left / odds
	}
}
