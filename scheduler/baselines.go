package scheduler

import (
	"cmp"
	"math"
	"slices"

	"cotenant/config"
)

// The published placements, for replay to compare with: Weng and others, "Beware of Fragmentation", 2023.
const (
	FGD     config.Placement = "fgd"
	BestFit config.Placement = "best-fit"
	Random  config.Placement = "random"
)

// typicalShare is how much of the demand FGD's classes cover.
const typicalShare = 0.95

// A typicalJob is one of FGD's classes. Like the paper, it counts in thousandths of a GPU.
type typicalJob struct {
	gpus, milli  int
	cpus, weight float64
}

func thousandths(share float64) int { return int(share*1000 + epsilon) }

// commonestFirst merges the needs that FGD cannot tell apart.
func commonestFirst(needs []weightedNeed) []weightedNeed {
	var classes []weightedNeed
	byHash := map[uint64][]int{}
	for _, s := range needs {
		need := &Need{GPUs: s.GPUs, Memory: s.Memory, CPUs: s.CPUs, Models: s.Models, Cluster: s.Cluster}
		hash := need.hash()
		same := byHash[hash]
		found := slices.IndexFunc(same, func(i int) bool { return classes[i].equal(need) })
		if found >= 0 {
			classes[same[found]].weight += s.weight
			continue
		}
		byHash[hash] = append(same, len(classes))
		classes = append(classes, weightedNeed{Need: need, weight: s.weight})
	}
	slices.SortStableFunc(classes, func(x, y weightedNeed) int { return cmp.Compare(y.weight, x.weight) })
	return classes
}

// learnTypical keeps the commonest classes, and of those the ones that could use the kind.
func (k *kind) learnTypical(needs []weightedNeed) {
	k.typical = k.typical[:0]
	var covered float64
	for _, c := range commonestFirst(needs) {
		if covered >= typicalShare {
			break
		}
		covered += c.weight
		if k.serves(c.Need) {
			k.typical = append(k.typical, typicalJob{gpus: c.GPUs, milli: thousandths(portion(c.Need, k.size)), cpus: c.CPUs, weight: c.weight})
		}
	}
	for i := range k.typical {
		k.typical[i].weight /= covered
	}
	slices.SortStableFunc(k.typical, func(x, y typicalJob) int { return cmp.Compare(x.milli, y.milli) })
}

// fragments is the free share of a node that a job drawn from the classes could not use. It sorts the gaps.
func (k *kind) fragments(gaps []int, cpus float64) float64 {
	slices.Sort(gaps)
	var total int
	for _, gap := range gaps {
		total += gap
	}
	fragments := float64(total)
	usable := total
	for _, job := range k.typical {
		for len(gaps) > 0 && gaps[0] < job.milli {
			usable -= gaps[0]
			gaps = gaps[1:]
		}
		if len(gaps) == 0 {
			break
		}
		if len(gaps) >= job.gpus && job.cpus <= cpus+epsilon {
			fragments -= job.weight * float64(usable)
		}
	}
	return fragments
}

// fgdScore rounds as the paper's program does, which makes near-ties pack.
func (p *placer) fgdScore(n *node, w waiter, gpus []int) float64 {
	if len(n.gpus) == 0 {
		return 50
	}
	k := p.demand.kindOf(n, 0)
	gaps := func(taken []int) []int {
		p.gaps = p.gaps[:0]
		for i := range n.gpus {
			p.gaps = append(p.gaps, thousandths(n.gpus[i].free()))
		}
		for _, i := range taken {
			p.gaps[i] = max(0, p.gaps[i]-thousandths(portion(&w.Need, n.gpus[i].size)))
		}
		return p.gaps
	}
	current := stamp{version: n.version, epoch: k.epoch}
	if n.tallied != current {
		n.tallied = current
		n.wasted = k.fragments(gaps(nil), n.cpus)
	}
	gain := n.wasted - k.fragments(gaps(gpus), n.cpus-w.CPUs)
	return math.Floor(100/(1+math.Exp(-gain/1000)) + epsilon)
}

// bestFitScore weighs what is left of cores and GPUs alike, against the paper's largest node of 128 cores and 8 GPUs.
func bestFitScore(n *node, w waiter, gpus []int) float64 {
	left := n.spare
	for _, i := range gpus {
		left -= portion(&w.Need, n.gpus[i].size)
	}
	var cpus float64
	if n.CPUs > 0 {
		cpus = n.cpus - w.CPUs
	}
	return math.Floor(100*(1-cpus/256-left/16) + epsilon)
}

// randomCost depends only on the seed, the job and the place.
func randomCost(seed uint64, w waiter, n *node, gpu int) float64 {
	x := seed
	for _, part := range [...]int{w.ID, n.index, gpu} {
		x = (x + uint64(part) + 1) * 0x9e3779b97f4a7c15
		x = (x ^ x>>31) * 0xbf58476d1ce4e5b9
		x ^= x >> 29
	}
	return float64(x>>11) / (1 << 53)
}
