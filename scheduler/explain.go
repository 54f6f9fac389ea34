package scheduler

import (
	"cmp"
	"slices"
)

// An explainer gives each job that a plan has left its reason, against the nodes as they are with the plan's starts.
type explainer struct {
	nodes   []node
	queue   *queue
	drains  *drains
	clearer *clearer
	// firstYield tells of the first rival that was left room, if any was.
	firstYield Reason
	// behind has the reason of those that wait behind a job, by that job's rank.
	behind map[int]Reason
}

// waits are in order of arrival.
func (x *explainer) waits() []Wait {
	entries := x.queue.entries
	if !slices.ContainsFunc(entries, func(e entry) bool { return !e.started }) {
		return nil
	}
	x.behind = map[int]Reason{}
	waits := make([]Wait, len(entries))
	for rank := range entries {
		if e := &entries[rank]; !e.started {
			waits[e.arrival] = Wait{Job: e.ID, Reason: x.reason(rank)}
		}
	}
	return slices.DeleteFunc(waits, func(wait Wait) bool { return wait.Reason == nil })
}

func (x *explainer) reason(rank int) Reason {
	q := x.queue
	if head, blocked := q.behind(rank); blocked {
		if x.behind[head] == nil {
			job := q.entries[head]
			x.behind[head] = behindJob{job: job.ID, name: job.Name, policy: q.settings.Policy, starved: !q.strict()}
		}
		return x.behind[head]
	}
	w := q.waiter(rank)
	if x.clearer.clears(w) {
		n := x.clearer.node
		return awaitsStops{n.tenantsAmong(n.clearingFor(w).Stops)}
	}
	if d := x.drains.of(w.Job); d != nil {
		return drainingFor{gpus: d.labels(), why: x.why(w)}
	}
	class := q.classOf(rank)
	if class.reason == nil {
		class.reason = x.why(w)
	}
	return class.reason
}

func (x *explainer) why(w waiter) Reason {
	if w.Cluster != "" {
		return x.whyNoCluster(w)
	}
	for i := range x.nodes {
		if n := &x.nodes[i]; n.serves(&w.Need) {
			return x.whyNot(n, w)
		}
	}
	return noGPUs{"this machine has not been read yet"}
}

func (x *explainer) whyNoCluster(w waiter) Reason {
	if refusal := refuse(x.nodes, w.Need); refusal != nil {
		return refusal
	}
	r := clusterFull{cluster: w.Cluster}
	for i := range x.nodes {
		n := &x.nodes[i]
		if !n.serves(&w.Need) {
			continue
		}
		if n.bars(w) && n.fits(waiter{Job: w.Job, rank: -1}) {
			return n.drain.reason()
		}
		r.trouble = cmp.Or(r.trouble, n.NoGPUs)
		r.known = r.known || n.NoGPUs == ""
		for j := range n.gpus {
			r.gpus++
			if n.gpus[j].idle() && n.gpus[j].Unavailable == "" {
				r.idle++
			}
		}
	}
	return r
}

func (x *explainer) whyNot(n *node, w waiter) Reason {
	if n.fits(w) {
		return cmp.Or[Reason](x.firstYield, nextPlan{})
	}
	if r := n.refusal(w); r != nil {
		return r
	}
	barred := n.bars(w)
	switch n.hostObstacle(w, barred) {
	case atMaxRunning:
		return runningLimit{running: n.running, limit: n.limits.MaxRunning}
	case atCoreLimit:
		return coreLimit{used: n.ownCPUs, limit: n.limits.CPUs, need: w.CPUs}
	case lacksCores:
		return coreShortage{free: max(0, n.cpus), total: n.CPUs, need: w.CPUs}
	case lacksRAM:
		return ramShortage{room: n.ram, need: w.RAM}
	case keptForClearing:
		return n.clearings[0].reason()
	case keptForDrain:
		return n.drain.reason()
	}
	open := len(n.appendOpen(make([]int, 0, usualGPUs), w, barred))
	if open >= w.GPUs {
		return n.whyLimited(w)
	}
	nearest, obstacle := n.nearestGPU(w, barred)
	if nearest == nil {
		return noGPUs{cmp.Or(n.NoGPUs, "too few of the GPUs that it needs can be seen")}
	}
	r := n.gpuReason(nearest, obstacle, w)
	if w.GPUs > 1 {
		r = tooFewGPUs{need: w.GPUs, open: open, nearest: r}
	}
	if memory, on := n.largestThatFits(w); on != nil {
		hint := hinted{Reason: r, memory: memory}
		// The reason of a drain can name other GPUs too.
		if w.GPUs == 1 && (on != nearest || obstacle == draining && len(n.drain.gpus) > 1) {
			hint.label = on.Label
		}
		r = hint
	}
	r = n.withShrinking(w, r)
	if obstacle != booked {
		r = n.withBooked(w, r)
	}
	if nearest.Closed {
		return r
	}
	return n.withClosed(w, r)
}

// withClosed adds a closed GPU that could have served the job, since it will not come back by itself.
func (n *node) withClosed(w waiter, r Reason) Reason {
	for i := range n.gpus {
		g := &n.gpus[i]
		if g.Closed && n.suits(g, w) {
			return besideClosed{r, gpuUnavailable{g.Label, g.Unavailable}}
		}
	}
	return r
}

// whyLimited is for a job that fits enough GPUs, but may not take them.
func (n *node) whyLimited(w waiter) Reason {
	b := n.budget(w, false)
	if n.affords(n.appendOpen(nil, w, false), w.GPUs, b) {
		return n.drain.reason()
	}
	if n.affords(n.appendOpen(nil, w, false), w.GPUs, b.withoutMaxGPUs(n)) {
		return gpuLimit{used: n.limits.MaxGPUs - b.fresh, limit: n.limits.MaxGPUs}
	}
	return keptFree{idle: b.idle + n.limits.KeepFree, keep: n.limits.KeepFree}
}

func (d *drain) labels() gpuNames {
	if d.node.Cluster != "" {
		return gpuNames{node: d.node.Cluster + "/" + d.node.Name}
	}
	var names gpuNames
	for _, i := range slices.Sorted(slices.Values(d.gpus)) {
		names.labels = append(names.labels, d.node.gpus[i].Label)
	}
	return names
}

func (d *drain) reason() Reason {
	r := keptFor{gpus: d.labels(), job: d.owner.ID, who: party{name: d.owner.Name}}
	if d.owner.rival != nil {
		r.who.user = d.owner.rival.User
		r.rival = true
	}
	return r
}
