package scheduler

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
)

// An outlook is this machine as it will be once some preemptible jobs have gone, and those that they made way for have come.
// Its methods give new ones, and change nothing.
type outlook struct {
	state   *State
	machine Node
	drain   *drain
}

// newOutlook starts from a node as a plan has left it. started are that plan's starts.
func newOutlook(s *State, n *node, started []*Job) outlook {
	o := outlook{state: s, machine: *n.Node, drain: n.drain}.withClaimsOf(n)
	for _, job := range started {
		if job.Cluster == "" {
			o = o.withTenant(waiter{Job: job})
		}
	}
	return o
}

func (o outlook) withClaimsOf(n *node) outlook {
	o.machine.GPUs = slices.Clone(o.machine.GPUs)
	for i := range n.gpus {
		o.machine.GPUs[i].Claims = n.gpus[i].claims
	}
	return o
}

func (o outlook) withTenant(w waiter) outlook {
	o.machine.Tenants = append(slices.Clip(o.machine.Tenants), Tenant{Own: w.rival == nil, CPUs: w.CPUs, RAM: w.RAM})
	return o
}

func (o outlook) load() *node {
	s := State{Admission: o.state.Admission, Queue: o.state.Queue, Nodes: []Node{o.machine}}
	n := &node{drain: o.drain}
	n.load(&s, 0)
	return n
}

// without takes some tenants away, by their IDs.
func (o outlook) without(ids []string) outlook {
	tenants := o.machine.Tenants
	o.machine.Tenants = nil
	for _, t := range tenants {
		if t.Stoppable && slices.Contains(ids, t.ID) {
			o.machine.RAMAvailable.Value += t.RAMUse
		} else {
			o.machine.Tenants = append(o.machine.Tenants, t)
		}
	}
	o.machine.GPUs = slices.Clone(o.machine.GPUs)
	for i := range o.machine.GPUs {
		o.machine.GPUs[i].dropClaims(ids)
	}
	return o
}

// onceGone is as without, at the end of the tenants' grace, when other queues' bookings are that much nearer.
func (o outlook) onceGone(ids []string) outlook {
	var takes time.Duration
	for _, t := range o.machine.Tenants {
		if t.Stoppable && slices.Contains(ids, t.ID) {
			takes = max(takes, t.Grace+noticeWithin)
		}
	}
	o = o.without(ids)
	for i := range o.machine.GPUs {
		g := &o.machine.GPUs[i]
		g.Bookings = slices.Clone(g.Bookings)
		for k := range g.Bookings {
			if !g.Bookings[k].Own {
				g.Bookings[k].BeginsIn -= takes
			}
		}
	}
	return o
}

// sparing keeps some tenants from being chosen.
func (o outlook) sparing(ids []string) outlook {
	o.machine.Tenants = slices.Clone(o.machine.Tenants)
	for i := range o.machine.Tenants {
		t := &o.machine.Tenants[i]
		t.Sheltered = t.Sheltered || slices.Contains(ids, t.ID)
	}
	return o
}

func (g *GPU) dropClaims(ids []string) {
	claims := g.Claims
	g.Claims = nil
	for _, c := range claims {
		if !c.Preemptible || !slices.Contains(ids, c.ID) {
			g.Claims = append(g.Claims, c)
			continue
		}
		g.Free += c.Use
		g.Util = config.Maybe[float64]{}
	}
	if len(claims) > 0 && len(g.Claims) == 0 {
		g.Occupancy = config.Maybe[float64]{}
	}
}

// after is the outlook once a clearing has done its work.
func (o outlook) after(c *clearing) outlook {
	o = o.without(c.Stops)
	if c.placed {
		return o
	}
	n := o.load()
	n.take(c.owner.Job, n.indicesOf(c.GPUs), "", c.owner.rival == nil)
	return o.withClaimsOf(n).withTenant(c.owner)
}

func (n *node) indicesOf(uuids []string) (gpus []int) {
	for i := range n.gpus {
		if slices.Contains(uuids, n.gpus[i].UUID) {
			gpus = append(gpus, i)
		}
	}
	return gpus
}

func (o outlook) fitsOn(w waiter, uuids []string) bool {
	n := o.load()
	return !slices.ContainsFunc(n.indicesOf(uuids), func(i int) bool { return n.gpuObstacle(&n.gpus[i], w) != none })
}

// gpusOf lists the GPUs of some tenants.
func (o outlook) gpusOf(ids []string) (gpus []int) {
	for i := range o.machine.GPUs {
		if slices.ContainsFunc(o.machine.GPUs[i].Claims, func(c Claim) bool { return slices.Contains(ids, c.ID) }) {
			gpus = append(gpus, i)
		}
	}
	return gpus
}

// openTo gives the GPUs for a job that fits the node, and takes the preferred ones first.
func (n *node) openTo(w waiter, preferred []int) []int {
	barred := n.bars(w)
	open := n.appendOpen(nil, w, barred)
	others := slices.DeleteFunc(slices.Clone(open), func(i int) bool { return slices.Contains(preferred, i) })
	first := slices.DeleteFunc(slices.Clone(open), func(i int) bool { return slices.Contains(others, i) })
	budget := n.budget(w, barred)
	gpus := n.afford(slices.Concat(first, others), w.GPUs, budget)
	if len(gpus) < w.GPUs {
		return n.afford(open, w.GPUs, budget)
	}
	return gpus
}

// mostSetsTried covers every set of twelve jobs.
const mostSetsTried = 4096

// fewestStops gives the fewest preemptible jobs without which a job would fit, and of equally few the youngest.
// Among very many, it gives a set from which none can be spared.
func (o outlook) fewestStops(w waiter, now time.Time) (stops []string, helps bool) {
	enough := func(ids []string) bool { return o.onceGone(ids).load().fits(w) }
	all := o.stoppableFor(w, now)
	if !o.without(all).load().fits(w) {
		return nil, false
	}
	tried := 0
	for size := 0; size <= len(all) && tried < mostSetsTried; size++ {
		eachSet(all, size, nil, func(set []string) (goOn bool) {
			tried++
			helps = enough(set)
			stops = set
			return !helps && tried < mostSetsTried
		})
		if helps {
			return stops, true
		}
	}
	stops = all
	for _, id := range o.mostCrowdedFirst(all) {
		rest := slices.DeleteFunc(slices.Clone(stops), func(other string) bool { return other == id })
		if enough(rest) {
			stops = rest
		}
	}
	return stops, enough(stops)
}

// stoppableFor lists the jobs that would be gone before a job gives up, the youngest first.
func (o outlook) stoppableFor(w waiter, now time.Time) (ids []string) {
	tenants := slices.DeleteFunc(slices.Clone(o.machine.Tenants), func(t Tenant) bool {
		tooSlow := !w.GivesUpAt.IsZero() && now.Add(t.Grace+noticeWithin).After(w.GivesUpAt)
		return !t.Stoppable || t.Sheltered || tooSlow
	})
	slices.SortStableFunc(tenants, func(a, b Tenant) int { return b.Since.Compare(a.Since) })
	for _, t := range tenants {
		ids = append(ids, t.ID)
	}
	return ids
}

// eachSet adds size more of some IDs to those chosen, in every way. A set comes after all that end earlier in the list.
func eachSet(ids []string, size int, chosen []string, visit func([]string) (goOn bool)) (goOn bool) {
	if size == 0 {
		return visit(chosen)
	}
	for last := size - 1; last < len(ids); last++ {
		if !eachSet(ids[:last], size-1, append(slices.Clip(chosen), ids[last]), visit) {
			return false
		}
	}
	return true
}

// mostCrowdedFirst orders the jobs for being spared: those on the GPUs that would take the most stops, and then the oldest.
func (o outlook) mostCrowdedFirst(youngestFirst []string) []string {
	crowd := map[string]int{}
	for _, g := range o.machine.GPUs {
		for _, c := range g.Claims {
			crowd[c.ID] = max(crowd[c.ID], len(g.Claims))
		}
	}
	ids := slices.Clone(youngestFirst)
	slices.Reverse(ids)
	slices.SortStableFunc(ids, func(a, b string) int { return cmp.Compare(crowd[b], crowd[a]) })
	return ids
}
