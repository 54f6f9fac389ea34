package scheduler

import (
	"cmp"
	"slices"
	"time"

	"cotenant/internal/base/times"
)

const maxCandidates = 8

// candidates lists a queue's next jobs that only a lack of room stops, as rivals should see them. Its own drain may be nil.
func candidates(q *queue, nodes []node, own *drain, served time.Time) []Job {
	var jobs []Job
	for _, rank := range candidateRanks(q, nodes, own) {
		job := *q.entries[rank].Job
		job.Need = *q.classOf(rank).candidate
		job.Since = times.Later(job.Since, served)
		jobs = append(jobs, job)
	}
	return jobs
}

// candidateRanks takes the drain's job, then one job of each need, and only then a second of any.
func candidateRanks(q *queue, nodes []node, own *drain) []int {
	for i := range q.entries {
		if class := q.entries[i].class; class != nil {
			class.narrowed = false
		}
	}
	var firsts, seconds []int
	consider := func(rank int) {
		class := q.classOf(rank)
		if !class.narrowed {
			class.narrowed = true
			class.candidate = narrow(q.waiter(rank), nodes, own)
			if class.candidate != nil {
				firsts = append(firsts, rank)
			}
			return
		}
		if class.candidate != nil && len(seconds) < maxCandidates && !slices.Contains(firsts, rank) {
			seconds = append(seconds, rank)
		}
	}
	if own != nil {
		consider(own.owner.rank)
	}
	for rank := 0; rank < len(q.entries) && len(firsts) < maxCandidates; rank++ {
		e := &q.entries[rank]
		// Preemptible jobs must not push out those that rivals have to make room for.
		if e.started || e.lane() != localGPUs || e.Preemptible && len(firsts) > 0 && !q.entries[firsts[0]].Preemptible {
			continue
		}
		consider(rank)
		if q.strict() {
			break
		}
	}
	ranks := slices.Concat(firsts, seconds)
	ranks = ranks[:min(len(ranks), maxCandidates)]
	slices.Sort(ranks)
	return ranks
}

// narrow limits a job's need to the GPUs that the queue's limits allow. It is nil if they stop the job.
func narrow(w waiter, nodes []node, own *drain) *Need {
	for i := range nodes {
		n := &nodes[i]
		gpus := n.permitted(w, own)
		if len(gpus) < w.GPUs {
			continue
		}
		need := w.Need
		if len(gpus) < len(n.gpus) {
			need.On = n.uuids(gpus)
		}
		return &need
	}
	return nil
}

// permitted lists GPUs of which the queue's limits, and its own drain, would let a job take any that it fits.
func (n *node) permitted(w waiter, own *drain) []int {
	barred := n.bars(w)
	obstacle := n.hostObstacle(w, barred)
	if !n.serves(&w.Need) || obstacle == atMaxRunning || obstacle == atCoreLimit || obstacle == keptForDrain {
		return nil
	}
	b := n.budget(w, barred)
	barredByOwn := barred && n.drain == own
	var gpus []int
	for i := range n.gpus {
		g := &n.gpus[i]
		if barredByOwn && g.drained {
			continue
		}
		if n.suits(g, w) && b.allows(g) {
			gpus = append(gpus, i)
		}
	}
	if w.GPUs == 1 {
		return gpus
	}
	// The budget may not cover them all together, so keep those being drained for it, and then the nearest.
	distance := func(i int) float64 {
		if own.covers(i) && own.owner.Job == w.Job {
			return -1
		}
		return n.shortfall(i, w)
	}
	slices.SortStableFunc(gpus, func(i, j int) int { return cmp.Compare(distance(i), distance(j)) })
	gpus = n.afford(gpus, len(gpus), b)
	slices.Sort(gpus)
	return gpus
}

func (n *node) uuids(gpus []int) []string {
	var uuids []string
	for _, i := range gpus {
		uuids = append(uuids, n.gpus[i].UUID)
	}
	return uuids
}
