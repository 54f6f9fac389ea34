package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cotenant/internal/base/text"
)

// A Clearing asks some preemptible jobs to make way for a waiting one, and keeps the GPUs for it meanwhile.
type Clearing struct {
	For Job
	// Stops are the IDs of the tenants that must go. Several clearings can count on the same one.
	Stops []string
	GPUs  []string // UUIDs
	Since time.Time
	// Cleared is when the last of them had gone, or zero.
	Cleared time.Time
}

const (
	// MostClearings is how many of a queue's jobs can have room made for them at once.
	MostClearings = 16
	// The readings go on showing a job that has ended. Until they have settled, no other is stopped in its place.
	settlesWithin = 5 * time.Second
	// longestClearing is past the longest grace, and ends one whose jobs never go.
	longestClearing = 3 * time.Minute
)

func (c *Clearing) over(now time.Time) bool {
	settled := !c.Cleared.IsZero() && now.Sub(c.Cleared) > settlesWithin
	return settled || now.Sub(c.Since).Abs() > longestClearing
}

// A clearing is one that is in force on a node.
type clearing struct {
	Clearing
	queueID string
	owner   waiter
	// placed is set once the plan has put a rival's job in its room.
	placed bool
}

func (c *clearing) isFor(w waiter) bool { return c.owner.rival == w.rival && c.For.ID == w.ID }

func (n *node) clearingFor(w waiter) *clearing {
	for i := range n.clearings {
		if n.clearings[i].isFor(w) {
			return &n.clearings[i]
		}
	}
	return nil
}

// keeping gives the clearing that keeps a job off a GPU, or nil.
func (n *node) keeping(g *gpu, w waiter) (other *clearing) {
	for i := range n.clearings {
		c := &n.clearings[i]
		if !slices.Contains(c.GPUs, g.UUID) {
			continue
		}
		if c.isFor(w) {
			return nil
		}
		other = cmp.Or(other, c)
	}
	return other
}

// A clearer makes room on this machine, by stopping preemptible jobs.
type clearer struct {
	state *State
	queue *queue
	node  *node // nil where there are only clusters
	// next is the first rank that this plan has yet to look at.
	next int
}

// begin puts in force the clearings that stand from earlier plans, of all queues, the oldest first.
func (cl *clearer) begin(nodes []node) {
	cl.node = nil
	cl.next = 0
	if len(nodes) == 0 || nodes[0].Cluster != "" {
		return
	}
	cl.node = &nodes[0]
	standing := slices.Concat(cl.ofRivals(), cl.ownStanding())
	standing = slices.DeleteFunc(standing, func(c clearing) bool { return c.over(cl.queue.now) })
	slices.SortStableFunc(standing, func(a, b clearing) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.queueID, b.queueID)) })
	cl.node.clearings = standing
	cl.dropOutrun()
}

func (cl *clearer) ofRivals() (standing []clearing) {
	for i := range cl.state.Rivals {
		rival := &cl.state.Rivals[i]
		for _, c := range rival.Clearings {
			if c.For.competes() || c.For.GPUs == 0 {
				standing = append(standing, clearing{Clearing: c, queueID: rival.ID, owner: waiter{Job: &c.For, rival: rival}})
			}
		}
	}
	return standing
}

// ownStanding leaves out those whose jobs no longer wait, or now ask for something else.
func (cl *clearer) ownStanding() (standing []clearing) {
	for _, c := range cl.state.Clearings {
		rank := slices.IndexFunc(cl.queue.entries, func(e entry) bool { return e.ID == c.For.ID })
		if rank < 0 {
			continue
		}
		w := cl.queue.waiter(rank)
		if w.Preemptible || w.GPUs != c.For.GPUs || w.Memory != c.For.Memory {
			continue
		}
		if c.Cleared.IsZero() && len(cl.node.tenantsAmong(c.Stops)) == 0 {
			c.Cleared = cl.queue.now
		}
		standing = append(standing, clearing{Clearing: c, queueID: cl.state.ID, owner: w})
	}
	return standing
}

// dropOutrun gives up the room that a rival chose at the same moment, and a little sooner.
func (cl *clearer) dropOutrun() {
	n := cl.node
	if len(n.clearings) < 2 {
		return
	}
	then := newOutlook(cl.state, n, nil)
	var kept []clearing
	for _, c := range n.clearings {
		contests := func(older clearing) bool { return older.owner.rival != nil && overlap(older.GPUs, c.GPUs) }
		if c.owner.rival == nil && slices.ContainsFunc(kept, contests) && !then.without(c.Stops).fitsOn(c.owner, c.GPUs) {
			continue
		}
		kept = append(kept, c)
		then = then.after(&c)
	}
	n.clearings = kept
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(one string) bool { return slices.Contains(b, one) })
}

// clears reports whether room is being made for a job, which sets it apart from those that need the same.
func (cl *clearer) clears(w waiter) bool { return cl.node != nil && cl.node.clearingFor(w) != nil }

// noteStart ends the clearing of a job that has started. It reports whether there was one.
func (cl *clearer) noteStart(w waiter) bool {
	if !cl.clears(w) {
		return false
	}
	cl.node.clearings = slices.DeleteFunc(cl.node.clearings, func(c clearing) bool { return c.isFor(w) })
	return true
}

// extend makes room for this queue's jobs before some rank that did not fit, where stops would do that. started are the plan's starts.
func (cl *clearer) extend(started []*Job, before int) (extended bool) {
	for cl.next < before && cl.queue.entries[cl.next].started {
		cl.next++
	}
	from := cl.next
	cl.next = max(from, before)
	n := cl.node
	if n == nil || from >= before {
		return false
	}
	if len(n.clearings) == 0 && !slices.ContainsFunc(n.Tenants, func(t Tenant) bool { return t.Stoppable }) {
		return false
	}
	then := newOutlook(cl.state, n, started).sparing(cl.unheeded())
	for i := range n.clearings {
		then = then.after(&n.clearings[i])
	}
	count := len(cl.published())
	hopeless := map[*class]bool{}
	for rank := from; rank < before && count < MostClearings; rank++ {
		w := cl.queue.waiter(rank)
		if w.Preemptible || w.Cluster != "" || !cl.queue.hasTurn(rank) || cl.clears(w) || hopeless[cl.queue.classOf(rank)] {
			continue
		}
		c, helps := cl.choose(then, w)
		if !helps {
			hopeless[cl.queue.classOf(rank)] = w.GivesUpAt.IsZero()
			continue
		}
		n.clearings = append(n.clearings, c)
		then = then.after(&c)
		count++
		extended = true
	}
	return extended
}

// unheeded lists the jobs that were asked to make way in a clearing that has run out, as a suspended `map` would be.
func (cl *clearer) unheeded() (ids []string) {
	for _, c := range cl.state.Clearings {
		if c.Cleared.IsZero() && c.over(cl.queue.now) {
			ids = append(ids, c.Stops...)
		}
	}
	return ids
}

func (cl *clearer) choose(then outlook, w waiter) (c clearing, helps bool) {
	stops, helps := then.fewestStops(w, cl.queue.now)
	if !helps {
		return clearing{}, false
	}
	cleared := then.onceGone(stops).load()
	gpus := cleared.openTo(w, then.gpusOf(stops))
	c = clearing{Clearing: Clearing{For: *w.Job, Stops: stops, GPUs: cleared.uuids(gpus), Since: cl.queue.now}, queueID: cl.state.ID, owner: w}
	// It may count on room that is being made for another job, and must go on asking if that one gives up.
	for _, earlier := range cl.node.clearings {
		if overlap(earlier.GPUs, c.GPUs) {
			c.Stops = slices.Concat(c.Stops, earlier.Stops)
		}
	}
	slices.Sort(c.Stops)
	c.Stops = slices.Compact(c.Stops)
	return c, len(c.Stops) > 0
}

// published are this queue's clearings.
func (cl *clearer) published() (own []Clearing) {
	if cl.node == nil {
		return nil
	}
	for _, c := range cl.node.clearings {
		if c.owner.rival == nil {
			own = append(own, c.Clearing)
		}
	}
	return own
}

func (n *node) tenantsAmong(ids []string) (names []string) {
	for _, t := range n.Tenants {
		if t.ID != "" && slices.Contains(ids, t.ID) {
			names = append(names, party{t.Name, t.User}.String())
		}
	}
	return names
}

// preempts reports whether a job can have others make way for it, which one of the first release cannot.
func (w waiter) preempts() bool { return !w.Preemptible && (w.rival == nil || w.rival.Preempts) }

func (r Rival) waitsOnFirstRelease() bool { return !r.Preempts && len(r.Candidates) > 0 }

// lent reports whether a GPU has only preemptible jobs, so that anyone can have it back.
func (g *gpu) lent() bool {
	firm := func(c Claim) bool { return !c.Preemptible }
	return len(g.claims) > 0 && !g.heldOutside && !g.busyOutside && !slices.ContainsFunc(g.claims, firm)
}

type (
	awaitsStops struct{ who []string }
	roomKept    struct{ who party }
)

func (r awaitsStops) String() string {
	const mostNamed = 3
	switch {
	case len(r.who) == 0:
		return "room has been made for it"
	case len(r.who) > mostNamed:
		return fmt.Sprintf("waits for %d preemptible jobs to make way", len(r.who))
	}
	return fmt.Sprintf("waits for preemptible %s to make way", text.List(r.who))
}

func (r roomKept) String() string { return fmt.Sprintf("room is being made for %s", r.who) }

func (c *clearing) reason() Reason {
	who := party{name: c.For.Name}
	if c.owner.rival != nil {
		who.user = c.owner.rival.User
	}
	return roomKept{who}
}
