package scheduler

import (
	"fmt"
	"slices"
	"strconv"

	"cotenant/internal/base/text"
)

// gpusTaken is the reason of a job whose GPUs are claimed whole.
type gpusTaken struct {
	gpus gpuNames
	all  bool // the node has no others
	by   []party
}

func (n *node) takenFrom(w waiter) Reason {
	var r gpusTaken
	for i := range n.gpus {
		g := &n.gpus[i]
		if n.gpuObstacle(g, w) != takenWhole {
			continue
		}
		r.gpus.labels = append(r.gpus.labels, g.Label)
		claim := g.claims[slices.IndexFunc(g.claims, func(c Claim) bool { return c.Whole })]
		if who := (party{claim.Name, claim.User}); !slices.Contains(r.by, who) {
			r.by = append(r.by, who)
		}
	}
	r.all = len(r.gpus.labels) == len(n.gpus)
	return r
}

func (r gpusTaken) String() string {
	which := r.gpus.is()
	switch count := len(r.gpus.labels); {
	case r.all && count == 2:
		which = "both GPUs are"
	case r.all && count > 2:
		which = fmt.Sprintf("all %d GPUs are", count)
	}
	return which + " taken by " + r.takers()
}

// takers names a few jobs. Of more, it names their users.
func (r gpusTaken) takers() string {
	const mostNamed = 3
	var names []string
	if len(r.by) <= mostNamed {
		for _, who := range r.by {
			names = append(names, who.String())
		}
		return text.List(names)
	}
	for _, who := range r.by {
		if user := text.Clean(who.user); !slices.Contains(names, user) {
			names = append(names, user)
		}
	}
	if more := len(names) - mostNamed; more > 1 {
		names = append(names[:mostNamed], strconv.Itoa(more)+" more users")
	}
	return "jobs of " + text.List(names)
}
