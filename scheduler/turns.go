package scheduler

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
)

// turns shares out room between queues. Every queue ranks them all alike, from what is in the ledger,
// so the first one that has a job that fits yields to nobody.
type turns struct {
	state  *State
	placer *placer
	drains *drains

	held   holdings
	own    standing
	rivals []contender

	yielded    []Yield
	firstYield Reason
}

// A standing is what a queue is ranked by.
type standing struct {
	id, user string
	since    time.Time
}

// A contender is a rival during one plan.
type contender struct {
	standing
	// left are the candidates still to be tried, and unfit those that have been.
	left, unfit []waiter
}

// holdings has each user's claims on this machine, in thousandths of a GPU.
type holdings map[string]int64

// add counts a claim on one GPU. Its memory is zero for the whole of it.
func (h holdings) add(user string, g *gpu, memory config.Bytes) {
	if memory == 0 || memory >= g.Usable {
		h[user] += 1000
		return
	}
	h[user] += max(1, int64(1000*memory/g.Usable))
}

func (h holdings) addStart(user string, n *node, gpus []int, memory config.Bytes) {
	if n.Cluster != "" {
		return
	}
	for _, i := range gpus {
		h.add(user, &n.gpus[i], memory)
	}
}

func holdingsOn(nodes []node) holdings {
	h := holdings{}
	for i := range nodes {
		if nodes[i].Cluster != "" {
			continue
		}
		for j := range nodes[i].gpus {
			g := &nodes[i].gpus[j]
			for _, c := range g.claims {
				if c.Whole {
					c.Memory = 0
				}
				h.add(c.User, g, c.Memory)
			}
		}
	}
	return h
}

// compare puts first the queue whose turn it is.
func (h holdings) compare(a, b standing) int {
	return cmp.Or(cmp.Compare(h[a.user], h[b.user]), a.since.Compare(b.since), cmp.Compare(a.id, b.id))
}

func (t *turns) begin(q *queue, nodes []node) {
	*t = turns{state: t.state, placer: t.placer, drains: t.drains}
	s := t.state
	if len(s.Rivals) == 0 {
		return
	}
	t.held = holdingsOn(nodes)
	t.own = standing{id: s.ID, user: s.User, since: earliest(candidates(q, nodes, t.drains.own, s.Served))}
	for i := range s.Rivals {
		t.rivals = append(t.rivals, newContender(&s.Rivals[i]))
	}
}

func newContender(rival *Rival) contender {
	c := contender{standing: standing{id: rival.ID, user: rival.User, since: earliest(rival.Candidates)}}
	for rank := range rival.Candidates {
		job := &rival.Candidates[rank]
		if job.competes() {
			c.left = append(c.left, waiter{Job: job, rival: rival, rank: rank})
		}
	}
	return c
}

// contends is false for a rival that waits only with preemptible jobs, which must change nothing for others.
func (r Rival) contends() bool {
	firm := func(j Job) bool { return !j.Preemptible }
	return len(r.Candidates) == 0 || slices.ContainsFunc(r.Candidates, firm)
}

// competes reports whether a rival's need is one for this machine's GPUs. It comes from another user's file,
// and a negative amount would make room that is not there.
func (need *Need) competes() bool {
	return need.lane() == localGPUs && min(need.Memory.Bytes, need.RAM) >= 0 && min(need.Memory.Percent, need.Util, need.CPUs) >= 0
}

func earliest(jobs []Job) time.Time {
	if len(jobs) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(jobs, func(a, b Job) int { return a.Since.Compare(b.Since) }).Since
}

// noteStart counts a start of this queue's.
func (t *turns) noteStart(n *node, gpus []int, memory config.Bytes) {
	if len(t.rivals) > 0 {
		t.held.addStart(t.own.user, n, gpus, memory)
	}
}

// yield leaves room on the nodes for the rivals' candidates that go before this queue's next job, and fit now.
func (t *turns) yield(own *Job) {
	for rival := t.next(own); rival != nil; rival = t.next(own) {
		w := rival.left[0]
		rival.left = rival.left[1:]
		n, _ := t.placer.place(w, nil)
		if n == nil {
			rival.unfit = append(rival.unfit, w)
			continue
		}
		if t.firstYield == nil {
			t.firstYield = rivalsTurn{who: party{w.Name, rival.user}, holdsLess: t.held[rival.user] < t.held[t.own.user]}
		}
		gpus := t.placer.gpusOn(n, w)
		memory := n.take(w.Job, gpus, rival.user, false)
		if c := n.clearingFor(w); c != nil {
			c.placed = true
		}
		t.held.addStart(rival.user, n, gpus, memory)
		t.yielded = append(t.yielded, Yield{Rival: rival.id, Job: w.ID})
	}
}

// next gives the first of the rivals that go before this queue, or nil.
func (t *turns) next(own *Job) *contender {
	var first *contender
	for i := range t.rivals {
		rival := &t.rivals[i]
		if !t.goesFirst(rival, own) {
			continue
		}
		if first == nil || t.held.compare(rival.standing, first.standing) < 0 {
			first = rival
		}
	}
	return first
}

// goesFirst holds for a candidate that is urgent, or owns the drain, whatever its user holds. Preemptible jobs go last.
func (t *turns) goesFirst(rival *contender, own *Job) bool {
	if len(rival.left) == 0 {
		return false
	}
	w := rival.left[0]
	if w.Preemptible != own.Preemptible {
		return own.Preemptible
	}
	return w.Urgent || t.drains.of(w.Job) != nil || t.held.compare(rival.standing, t.own) < 0
}

// reconsider gives the candidates that did not fit another try.
func (t *turns) reconsider() {
	for i := range t.rivals {
		rival := &t.rivals[i]
		rival.left = slices.Concat(rival.unfit, rival.left)
		rival.unfit = nil
	}
}
