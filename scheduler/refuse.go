package scheduler

import (
	"fmt"
	"slices"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// Refuse says why a job could never start on this machine or in this queue, and what would cure that.
// It is nil for a job that might start, as when GPUs or clusters cannot be read now.
func Refuse(s State, need Need) error { return NewPlanner(&s).Refuse(need) }

// Refuse is the function of that name, for the planner's state.
func (p *Planner) Refuse(need Need) error {
	if r := refuse(p.nodes, need); r != nil {
		return r
	}
	return nil
}

// refuse gives the refusal of the node that comes nearest to serving a job, or nil if one might serve it.
func refuse(nodes []node, need Need) *refusal {
	w := waiter{Job: &Job{Need: need}}
	var nearest *refusal
	for i := range nodes {
		n := &nodes[i]
		if !n.serves(&w.Need) {
			continue
		}
		r := n.refusal(w)
		if r == nil || n.Cluster != "" && n.NoGPUs != "" {
			return nil
		}
		if nearest == nil || r.lacks == nearest.lacks && r.most > nearest.most {
			nearest = r
		}
	}
	return nearest
}

// A refusal is both an error and the reason of a job that was queued before it became impossible.
type refusal struct {
	lacks resource
	most  float64 // how much of it the node has

	format string
	args   []any
}

// A resource is what nodes can have more or less of.
type resource int

const (
	hostCores resource = iota + 1
	hostRAM
	anyGPUs
	modelGPUs
	gpuMemory
)

// refusef is for what no larger node would cure.
func refusef(format string, args ...any) *refusal { return &refusal{format: format, args: args} }

func tooLittle(of resource, most float64, format string, args ...any) *refusal {
	return &refusal{lacks: of, most: most, format: format, args: args}
}

func (r *refusal) Error() string  { return fmt.Sprintf(r.format, r.args...) }
func (r *refusal) String() string { return r.Error() }

func (n *node) where() string {
	if n.Cluster != "" {
		return "the largest node"
	}
	return "this machine"
}

func (n *node) refusal(w waiter) *refusal {
	limits := n.limits
	switch {
	case n.CPUs > 0 && w.CPUs > n.CPUs+epsilon:
		return tooLittle(hostCores, n.CPUs, "it needs %s, and %s has %s: lower --cpus", cores(w.CPUs), n.where(), number(n.CPUs))
	case limits.CPUs > 0 && w.CPUs > limits.CPUs+epsilon:
		return refusef("it needs %s, and this queue may use %s: lower --cpus, or raise queue.cpus", cores(w.CPUs), number(limits.CPUs))
	case n.RAM > 0 && w.RAM > n.RAM:
		return tooLittle(hostRAM, float64(n.RAM), "it needs %s of RAM, and %s has %s: lower --ram", w.RAM, n.where(), roundDown(n.RAM))
	case limits.MaxGPUs > 0 && w.GPUs > limits.MaxGPUs:
		return refusef("it needs %d GPUs, and this queue may use %d: lower --gpus, or raise queue.max_gpus", w.GPUs, limits.MaxGPUs)
	case len(w.On) > 0 && w.GPUs > len(w.On):
		return refusef("it needs %d GPUs, and --on names %d: name more, or lower --gpus", w.GPUs, len(w.On))
	case w.GPUs == 0 || n.NoGPUs != "":
		return nil
	}
	return n.gpuRefusal(w)
}

// A census sorts a node's GPUs by how far each is from ever serving a job.
type census struct {
	named    int      // by --on and the models
	unsplit  int      // those of them that are no slices, where that matters
	excluded []string // the labels of those of them that are not in queue.gpus
	// sizes has the most that the job could claim on each of the rest, ascending.
	sizes []config.Bytes
}

func (n *node) census(w waiter) census {
	var c census
	for i := range n.gpus {
		g := &n.gpus[i]
		if !g.named(&w.Need) {
			continue
		}
		c.named++
		if g.Slice && w.GPUs > 1 {
			continue
		}
		c.unsplit++
		switch {
		case g.Excluded:
			c.excluded = append(c.excluded, g.Label)
		case g.sizeUnknown():
			c.sizes = append(c.sizes, unlimited) // it may come back, at any size
		case g.Unified:
			c.sizes = append(c.sizes, max(0, g.Usable-n.rules.Headroom-w.RAM))
		default:
			c.sizes = append(c.sizes, max(0, g.Usable-n.rules.Headroom))
		}
	}
	slices.Sort(c.sizes)
	return c
}

func (n *node) gpuRefusal(w waiter) *refusal {
	c := n.census(w)
	wanted := text.Count(w.GPUs, "GPU")
	keep := n.limits.KeepFree
	if w.Preemptible {
		keep = 0
	}
	switch {
	case len(n.gpus) == 0:
		return refusef("it needs %s, and %s has none: use --gpus 0 for a job without one", wanted, n.where())
	case len(n.gpus) < w.GPUs:
		return tooLittle(anyGPUs, float64(len(n.gpus)), "it needs %s, and %s has %d: lower --gpus", wanted, n.where(), len(n.gpus))
	case c.named < w.GPUs && len(w.On) > 0:
		if slices.ContainsFunc(n.gpus, func(g gpu) bool { return g.Unavailable != "" }) {
			return nil // a lost GPU may not give its UUID
		}
		return refusef("it needs %s, and %s has %d of those that --on names: see `cotenant status`", wanted, n.where(), c.named)
	case c.named < w.GPUs:
		return tooLittle(modelGPUs, float64(c.named), "it needs %s of model %s, and %s has %d", wanted, text.Clean(text.List(w.Models)), n.where(), c.named)
	case c.unsplit < w.GPUs:
		return refusef("it needs %s, but a job can use only one MIG slice: use --gpus 1, or GPUs that are not split", wanted)
	case len(c.sizes) < w.GPUs:
		return refusef("it needs %s, and %s not in queue.gpus: change that setting, --on or --gpus", wanted, gpuNames{labels: c.excluded}.is())
	case keep > 0 && w.GPUs > len(n.gpus)-keep:
		return refusef("it needs %s, and keep_free leaves %d of the %d to others: lower --gpus or queue.keep_free", wanted, keep, len(n.gpus))
	}
	most := c.sizes[len(c.sizes)-w.GPUs]
	if w.Memory.Bytes > most {
		return tooLittle(gpuMemory, float64(most), "it needs %s of GPU memory, and the most that it can claim is %s: lower --mem, or leave it out for a whole GPU", w.Memory.Bytes, roundDown(most))
	}
	return nil
}
