package scheduler

import (
	"cmp"
	"errors"
	"slices"

	"cotenant/config"
)

// explain gives each job that is left its reason, against the nodes as they are with the plan's starts.
func (p *Planner) explain() []Wait {
	if len(p.queue) == len(p.result.Starts) {
		return nil
	}
	waits := make([]Wait, len(p.queue))
	behind := map[int]Reason{}
	for rank := range p.queue {
		e := &p.queue[rank]
		if e.started {
			continue
		}
		var reason Reason
		if head, ok := p.behind(rank); ok {
			if reason = behind[head]; reason == nil {
				reason = behindJob{job: p.queue[head].ID, name: p.queue[head].Name, policy: p.state.Queue.Policy, starved: !p.strict()}
				behind[head] = reason
			}
		} else if h := p.holdOf(e.Job); h != nil {
			reason = drainingFor{h.labels(), p.why(p.ask(rank))}
		} else {
			c := p.classOf(rank)
			if c.reason == nil {
				c.reason = p.why(p.ask(rank))
			}
			reason = c.reason
		}
		waits[e.arrival] = Wait{e.ID, reason}
	}
	return slices.DeleteFunc(waits, func(w Wait) bool { return w.Reason == nil })
}

func (p *Planner) why(a ask) Reason {
	if a.Cluster != "" {
		return p.whyNoCluster(a)
	}
	for i := range p.nodes {
		if n := &p.nodes[i]; n.serves(&a.Need) {
			return p.whyNot(n, a)
		}
	}
	return noGPUs{"this machine has not been read yet"}
}

func (p *Planner) whyNoCluster(a ask) Reason {
	if never, refused := errors.AsType[*refusal](p.Refuse(a.Need)); refused {
		return never
	}
	r := clusterFull{cluster: a.Cluster}
	for i := range p.nodes {
		n := &p.nodes[i]
		if !n.serves(&a.Need) {
			continue
		}
		if n.hold != nil && p.bars(n, a) && p.fits(n, ask{Job: a.Job, rank: -1}) {
			return n.hold.reason()
		}
		r.trouble = cmp.Or(r.trouble, n.NoGPUs)
		r.known = r.known || n.NoGPUs == ""
		for j := range n.gpus {
			if r.gpus++; n.gpus[j].idle() && n.gpus[j].Unavailable == "" {
				r.idle++
			}
		}
	}
	return r
}

func (p *Planner) whyNot(n *node, a ask) Reason {
	if p.fits(n, a) {
		return cmp.Or[Reason](p.turns.first, nextPlan{})
	}
	if r := n.never(a); r != nil {
		return r
	}
	barred := p.bars(n, a)
	switch n.hostObstacle(a, barred) {
	case atMaxRunning:
		return runningLimit{n.running, n.limits.MaxRunning}
	case atCoreLimit:
		return coreLimit{n.ownCPUs, n.limits.CPUs, a.CPUs}
	case lacksCores:
		return coreShortage{max(0, n.cpus), n.CPUs, a.CPUs}
	case lacksRAM:
		return ramShortage{n.ram, a.RAM}
	case heldForDrain:
		return n.hold.reason()
	}
	open := len(p.open(n, a, barred))
	if open >= a.GPUs {
		return p.whyLimited(n, a)
	}
	r := n.nearestGPU(a, barred)
	if r == nil {
		return noGPUs{cmp.Or(n.NoGPUs, "too few of the GPUs that it needs can be seen")}
	}
	if a.GPUs > 1 {
		r = tooFewGPUs{a.GPUs, open, r}
	}
	return n.withClosed(a, p.withHint(n, a, r))
}

// withClosed adds a closed GPU that could have served the job, since it will not come back by itself.
func (n *node) withClosed(a ask, r Reason) Reason {
	for i := range n.gpus {
		g := &n.gpus[i]
		if g.Closed && n.suits(g, a) {
			return besideClosed{r, gpuUnavailable{g.Label, g.Unavailable}}
		}
	}
	return r
}

// whyLimited is for a job that fits enough GPUs, but may not take them.
func (p *Planner) whyLimited(n *node, a ask) Reason {
	b := n.budget(a, false)
	if len(n.afford(p.open(n, a, false), a.GPUs, b)) == a.GPUs {
		return n.hold.reason()
	}
	if b.fresh = len(n.gpus); len(n.afford(p.open(n, a, false), a.GPUs, b)) == a.GPUs {
		return gpuLimit{n.limits.MaxGPUs - n.budget(a, false).fresh, n.limits.MaxGPUs}
	}
	return keptFree{b.idle + n.limits.KeepFree, n.limits.KeepFree}
}

// nearestGPU tells of the GPU that the job is nearest to fitting, of those that it does not fit.
func (n *node) nearestGPU(a ask, barred bool) Reason {
	var nearest *gpu
	var what obstacle
	for i := range n.gpus {
		g := &n.gpus[i]
		o := n.gpuObstacle(g, a)
		if o == none && barred && g.drained {
			o = draining
		}
		if o > unsuited && (o > what || o == what && nearer(g, nearest, o)) {
			nearest, what = g, o
		}
	}
	if nearest == nil {
		return nil
	}
	return n.gpuReason(nearest, what, a)
}

func nearer(g, than *gpu, o obstacle) bool {
	switch o {
	case overloaded:
		return g.load < than.load
	case busierThanAsked:
		return g.busy < than.busy
	}
	return g.room > than.room
}

func (n *node) gpuReason(g *gpu, o obstacle, a ask) Reason {
	switch o {
	case unavailable:
		return gpuUnavailable{g.Label, g.Unavailable}
	case takenWhole:
		c := g.claims[slices.IndexFunc(g.claims, func(c Claim) bool { return c.Whole })]
		return gpuTaken{g.Label, party{c.Name, c.User}}
	case inExclusiveUse:
		return gpuExclusive{g.Label, g.largest().party}
	case notIdle:
		if len(g.claims) == 0 && !g.heldOutside {
			return gpuNotIdle{label: g.Label, busiest: g.busiest(), load: g.load}
		}
		return gpuNotIdle{label: g.Label, holder: g.largest()}
	case lacksMemory:
		return gpuShortage{g.Label, n.roomFor(g, &a.Need), g.largest()}
	case tooHot:
		return gpuHot{g.Label, g.Temperature.Value, n.rules.MaxTemperature}
	case overloaded:
		return gpuOverloaded{g.Label, g.busiest(), g.load, a.Util, n.rules.MaxUtil}
	case busierThanAsked:
		return gpuBusy{g.Label, g.busiest(), min(g.busy, 100), a.MaxUtil.Value}
	case tooOccupied:
		return gpuOccupied{g.Label, g.busiest(), g.Occupancy.Value, n.occupancyLimit(g, &a.Need)}
	}
	return n.hold.reason()
}

// smallestHint is about what a CUDA context takes, so that no job could use a smaller claim.
const smallestHint = 256 * config.MiB

// withHint adds the largest --mem with which the job would start now, if there is one.
func (p *Planner) withHint(n *node, a ask, r Reason) Reason {
	smaller := *a.Job
	a.Job = &smaller
	best := hinted{Reason: r}
	for i := range n.gpus {
		size := roundDown(n.roomFor(&n.gpus[i], &a.Need))
		if smaller.Memory = (config.Memory{Bytes: size}); size >= smallestHint && size > best.memory && p.fits(n, a) {
			best.memory, best.label = size, n.gpus[i].Label
		}
	}
	if best.memory == 0 {
		return r
	}
	if a.GPUs > 1 {
		best.label = ""
	}
	return best
}

// largest is whoever holds most of a GPU's memory.
func (g *gpu) largest() holder {
	most := holder{others: len(g.claims) + len(g.Outsiders) - 1}
	for _, c := range g.claims {
		if size := max(c.Memory, c.Use); size >= most.size {
			most.party, most.size, most.verb = party{c.Name, c.User}, size, "holds"
			if c.Use < c.Memory {
				most.verb = "claims"
			}
		}
	}
	for _, o := range g.Outsiders {
		if o.peak() >= most.size {
			most.party, most.size, most.verb = party{o.Name, o.User}, o.peak(), "holds"
			if o.Now < o.peak()-o.peak()/20 {
				most.verb = "recently held"
			}
		}
	}
	return most
}

func (g *gpu) busiest() party {
	var who party
	most := g.Uncredited
	if most > 0 {
		who = party{name: "credited to no process"}
	}
	for _, c := range g.claims {
		if c.Util > most {
			who, most = party{c.Name, c.User}, c.Util
		}
	}
	for _, o := range g.Outsiders {
		if o.Util > most {
			who, most = party{o.Name, o.User}, o.Util
		}
	}
	return who
}

func (h *hold) labels() gpuNames {
	if h.node.Cluster != "" {
		return gpuNames{node: h.node.Cluster + "/" + h.node.Name}
	}
	var names gpuNames
	for _, i := range slices.Sorted(slices.Values(h.gpus)) {
		names.labels = append(names.labels, h.node.gpus[i].Label)
	}
	return names
}

func (h *hold) reason() Reason {
	r := keptFor{gpus: h.labels(), job: h.owner.ID, who: party{name: h.owner.Name}}
	if h.owner.rival != nil {
		r.who.user, r.rival = h.owner.rival.User, true
	}
	return r
}
