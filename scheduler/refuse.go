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
	job := &Job{Need: need}
	var nearest *refusal // that of the node that came nearest
	for i := range p.nodes {
		n := &p.nodes[i]
		if !n.serves(&job.Need) {
			continue
		}
		r := n.never(ask{Job: job})
		if r == nil || n.Cluster != "" && n.NoGPUs != "" {
			return nil
		}
		if nearest == nil || r.most > nearest.most && r.format == nearest.format {
			nearest = r
		}
	}
	if nearest == nil {
		return nil
	}
	return nearest
}

// A refusal is both an error and the reason of a job that was queued before it became impossible.
type refusal struct {
	most   float64 // how much there is of what the job lacks
	format string
	args   []any
}

func refusef(most float64, format string, args ...any) *refusal { return &refusal{most, format, args} }

func (r *refusal) Error() string  { return fmt.Sprintf(r.format, r.args...) }
func (r *refusal) String() string { return r.Error() }

func (n *node) where() string {
	if n.Cluster != "" {
		return "the largest node"
	}
	return "this machine"
}

func (n *node) never(a ask) *refusal {
	switch limits := n.limits; {
	case n.CPUs > 0 && a.CPUs > n.CPUs+epsilon:
		return refusef(n.CPUs, "it needs %s, and %s has %s: lower --cpus", cores(a.CPUs), n.where(), number(n.CPUs))
	case limits.CPUs > 0 && a.CPUs > limits.CPUs+epsilon:
		return refusef(0, "it needs %s, and this queue may use %s: lower --cpus, or raise queue.cpus", cores(a.CPUs), number(limits.CPUs))
	case n.RAM > 0 && a.RAM > n.RAM:
		return refusef(float64(n.RAM), "it needs %s of RAM, and %s has %s: lower --ram", a.RAM, n.where(), roundDown(n.RAM))
	case limits.MaxGPUs > 0 && a.GPUs > limits.MaxGPUs:
		return refusef(0, "it needs %d GPUs, and this queue may use %d: lower --gpus, or raise queue.max_gpus", a.GPUs, limits.MaxGPUs)
	case len(a.On) > 0 && a.GPUs > len(a.On):
		return refusef(0, "it needs %d GPUs, and --on names %d: name more, or lower --gpus", a.GPUs, len(a.On))
	case a.GPUs == 0 || n.NoGPUs != "":
		return nil
	}
	return n.neverOnGPUs(a)
}

func (n *node) neverOnGPUs(a ask) *refusal {
	var named, whole int
	var excluded []string
	var sizes []config.Bytes
	for i := range n.gpus {
		g := &n.gpus[i]
		if !g.named(&a.Need) {
			continue
		}
		if named++; g.Slice && a.GPUs > 1 {
			continue
		}
		switch whole++; {
		case g.Excluded:
			excluded = append(excluded, g.Label)
		case g.Usable == 0 && g.Unavailable != "":
			sizes = append(sizes, unlimited) // it may come back, at any size
		case g.Unified:
			sizes = append(sizes, max(0, g.Usable-n.rules.Headroom-a.RAM))
		default:
			sizes = append(sizes, max(0, g.Usable-n.rules.Headroom))
		}
	}
	slices.Sort(sizes)
	wanted := text.Count(a.GPUs, "GPU")
	switch keep := n.limits.KeepFree; {
	case len(n.gpus) == 0:
		return refusef(0, "it needs %s, and %s has none: use --gpus 0 for a job without one", wanted, n.where())
	case len(n.gpus) < a.GPUs:
		return refusef(float64(len(n.gpus)), "it needs %s, and %s has %d: lower --gpus", wanted, n.where(), len(n.gpus))
	case named < a.GPUs && len(a.On) > 0:
		if slices.ContainsFunc(n.gpus, func(g gpu) bool { return g.Unavailable != "" }) {
			return nil // a lost GPU may not give its UUID
		}
		return refusef(0, "it needs %s, and %s has %d of those that --on names: see `cotenant status`", wanted, n.where(), named)
	case named < a.GPUs:
		return refusef(float64(named), "it needs %s of model %s, and %s has %d", wanted, text.Clean(text.List(a.Models)), n.where(), named)
	case whole < a.GPUs:
		return refusef(0, "it needs %s, but a job can use only one MIG slice: use --gpus 1, or GPUs that are not split", wanted)
	case len(sizes) < a.GPUs:
		return refusef(0, "it needs %s, and %s not in queue.gpus: change that setting, --on or --gpus", wanted, gpuNames{labels: excluded}.is())
	case keep > 0 && a.GPUs > len(n.gpus)-keep:
		return refusef(0, "it needs %s, and keep_free leaves %d of the %d to others: lower --gpus or queue.keep_free", wanted, keep, len(n.gpus))
	}
	if most := sizes[len(sizes)-a.GPUs]; a.Memory.Bytes > most {
		return refusef(float64(most), "it needs %s of GPU memory, and the most that it can claim is %s: lower --mem, or leave it out for a whole GPU", a.Memory.Bytes, roundDown(most))
	}
	return nil
}
