package scheduler

import (
	"fmt"
	"slices"

	"cotenant/config"
)

type shrinkHint struct {
	Reason
	job    int
	memory config.Bytes
}

func (r shrinkHint) String() string {
	return fmt.Sprintf("%s; `cotenant set %d --mem %s` would make room", r.Reason, r.job, r.memory.Exact())
}

// withShrinking adds a job of this queue that claims more than it needs, if a smaller claim would let the waiter start.
func (n *node) withShrinking(w waiter, r Reason) Reason {
	if !w.shares() || w.Preemptible {
		return r
	}
	for i := range n.gpus {
		for _, c := range n.gpus[i].claims {
			spares := c.Job > 0 && c.Enough > 0 && (c.Whole || c.Enough < c.Memory)
			if spares && n.shrunk(c.Job, c.Enough).fits(w) {
				return shrinkHint{Reason: r, job: c.Job, memory: c.Enough}
			}
		}
	}
	return r
}

// shrunk is the node as it would be if one of this queue's jobs claimed so much.
func (n *node) shrunk(job int, memory config.Bytes) *node {
	then := *n
	then.gpus = slices.Clone(n.gpus)
	for i, g := range n.gpus {
		at := slices.IndexFunc(g.claims, func(c Claim) bool { return c.Job == job })
		if at < 0 {
			continue
		}
		claims := slices.Clone(g.claims)
		claims[at].Whole = false
		claims[at].Memory = memory
		then.gpus[i] = viewGPU(g.GPU, claims, n.rules)
		then.gpus[i].drained = g.drained
	}
	return &then
}
