package scheduler

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/times"
)

// drains chooses which GPUs are kept for jobs that have waited too long, and marks them on the nodes.
type drains struct {
	state *State
	nodes []node
	queue *queue

	// own is this queue's drain on this machine, or nil. A rival's may be in force instead.
	own     *drain
	inForce []*drain

	// These are reused from one call of clearable to the next.
	gpus       []int
	shortfalls []float64
}

func (ds *drains) begin() {
	ds.own = ds.forFirstStarving(0, ds.state.Served)
	ds.enforce()
}

// noteStart reports whether a drain has lifted, because it was for this job.
func (ds *drains) noteStart(w waiter) (lifted bool) {
	switch {
	case ds.own != nil && ds.own.owner.Job == w.Job:
		ds.own = ds.forFirstStarving(w.rank+1, ds.queue.now)
	case ds.of(w.Job) == nil:
		return false
	}
	ds.enforce()
	return true
}

// of gives the drain in force for a job, or nil.
func (ds *drains) of(job *Job) *drain {
	for _, d := range ds.inForce {
		if d.owner.Job == job {
			return d
		}
	}
	return nil
}

func (ds *drains) anyForRival() bool {
	return slices.ContainsFunc(ds.inForce, func(d *drain) bool { return d.owner.rival != nil })
}

// readyFor reports whether this queue's drain is in force and has made its room, for this job or one behind it.
func (ds *drains) readyFor(w waiter) bool {
	d := ds.own
	return d != nil && d.node.drain == d && w.rank <= d.owner.rank && d.node.fits(d.owner)
}

// published is this queue's drain as rivals see it.
func (ds *drains) published(served time.Time) config.Maybe[Drain] {
	d := ds.own
	if d == nil {
		return config.Maybe[Drain]{}
	}
	return config.Known(Drain{Job: d.owner.ID, Since: times.Later(d.since, served), GPUs: d.node.uuids(d.gpus)})
}

// enforce puts the oldest drain of all queues in force, and those of the clusters.
func (ds *drains) enforce() {
	for _, d := range ds.inForce {
		d.node.setDrain(nil)
	}
	ds.inForce = ds.inForce[:0]
	if d := ds.oldest(); d != nil {
		ds.add(d)
	}
	ds.enforceOnClusters()
}

func (ds *drains) add(d *drain) {
	d.node.setDrain(d)
	ds.inForce = append(ds.inForce, d)
}

func (ds *drains) oldest() *drain {
	oldest := ds.own
	queueID := ds.state.ID
	for i := range ds.state.Rivals {
		rival := &ds.state.Rivals[i]
		d := ds.ofRival(rival)
		if d == nil {
			continue
		}
		older := oldest == nil || cmp.Or(d.since.Compare(oldest.since), cmp.Compare(rival.ID, queueID)) < 0
		if older || oldest == ds.own && !ds.rivalsKeepToOwn() {
			oldest = d
			queueID = rival.ID
		}
	}
	return oldest
}

// rivalsKeepToOwn is false while max_gpus stops the job of this queue's drain anyway.
func (ds *drains) rivalsKeepToOwn() bool {
	d := ds.own
	var drained int
	for _, i := range d.node.permitted(d.owner, d) {
		if d.covers(i) {
			drained++
		}
	}
	return drained >= d.owner.GPUs
}

// enforceOnClusters drains a node for the first starving job of each destination. These drains need no memory of the last plan:
// the node that is nearest to fitting the job stays so, unless another comes nearer.
func (ds *drains) enforceOnClusters() {
	q := ds.queue
	if q.settings.StarveAfter <= 0 {
		return
	}
	var settled []string
	for rank := range q.entries {
		e := &q.entries[rank]
		if e.Cluster == "" || e.GPUs == 0 || e.started || slices.Contains(settled, e.Cluster) {
			continue
		}
		var d *drain
		if q.starves(e.Since) && ds.couldHelp(rank) {
			d = ds.choose(q.waiter(rank), q.now)
		}
		if d != nil {
			ds.add(d)
		}
		if d != nil || q.strict() {
			settled = append(settled, e.Cluster)
		}
	}
}

// forFirstStarving gives the drain for this queue's first starving job from a rank on, or nil.
func (ds *drains) forFirstStarving(from int, served time.Time) *drain {
	q := ds.queue
	if q.settings.StarveAfter <= 0 {
		return nil
	}
	alone := !slices.ContainsFunc(ds.state.Rivals, Rival.contends)
	for rank := from; rank < len(q.entries); rank++ {
		e := &q.entries[rank]
		if e.started || e.lane() != localGPUs || e.Preemptible {
			continue
		}
		// Against other queues a job's wait counts from its queue's last turn, or a long sweep would always own the oldest drain.
		since := times.Later(e.Since, served)
		starving := q.starves(since) || alone && q.starves(e.Since)
		if starving && ds.couldHelp(rank) {
			return ds.choose(q.waiter(rank), since)
		}
		if q.strict() {
			break
		}
	}
	return nil
}

// ofRival is nil unless the rival drains for one of its candidates, and the drain can help it.
func (ds *drains) ofRival(rival *Rival) *drain {
	theirs, draining := rival.Drain.Get()
	rank := slices.IndexFunc(rival.Candidates, func(j Job) bool { return j.ID == theirs.Job && j.competes() })
	if !draining || rank < 0 {
		return nil
	}
	w := waiter{Job: &rival.Candidates[rank], rival: rival, rank: rank}
	for i := range ds.nodes {
		n := &ds.nodes[i]
		clearable, _ := ds.clearable(n, w)
		gpus := slices.DeleteFunc(clearable, func(i int) bool { return !slices.Contains(theirs.GPUs, n.gpus[i].UUID) })
		if len(gpus) >= w.GPUs {
			return &drain{owner: w, since: theirs.Since, now: ds.queue.now, node: n, gpus: slices.Clone(gpus)}
		}
	}
	return nil
}

// couldHelp reports whether a job would start if every claim ended: not so if outsiders or the queue's limits stop it.
func (ds *drains) couldHelp(rank int) bool {
	class := ds.queue.classOf(rank)
	if !class.drainHelps.Known {
		class.drainHelps = config.Known(ds.clearableAnywhere(ds.queue.waiter(rank)))
	}
	return class.drainHelps.Value
}

func (ds *drains) clearableAnywhere(w waiter) bool {
	for i := range ds.nodes {
		if _, enough := ds.clearable(&ds.nodes[i], w); enough {
			return true
		}
	}
	return false
}

// clearable lists the GPUs that a job would fit if their claims ended, the nearest to that first.
// The list is valid until the next call.
func (ds *drains) clearable(n *node, w waiter) (gpus []int, enough bool) {
	if !n.serves(&w.Need) || !n.couldHost(w) {
		return nil, false
	}
	// max_gpus is met by holding back the queue's other jobs, but no drain makes up for keep_free.
	b := n.budget(w, false).withoutMaxGPUs(n)
	if b.idle < 0 && !w.shares() {
		return nil, false
	}
	for i := len(n.vacant); i < len(n.gpus); i++ {
		n.vacant = append(n.vacant, n.gpus[i].without(nil, n.rules))
	}
	host := node{rules: n.rules, ram: unlimited} // couldHost has seen to RAM
	ds.gpus = ds.gpus[:0]
	ds.shortfalls = resize(ds.shortfalls, len(n.gpus))
	for i := range n.gpus {
		if host.gpuObstacle(&n.vacant[i], w) == none {
			ds.gpus = append(ds.gpus, i)
			ds.shortfalls[i] = n.shortfall(i, w)
		}
	}
	slices.SortStableFunc(ds.gpus, func(i, j int) int { return cmp.Compare(ds.shortfalls[i], ds.shortfalls[j]) })
	gpus = n.afford(ds.gpus, len(ds.gpus), b)
	return gpus, len(gpus) >= w.GPUs
}

// choose drains the GPUs that are nearest to fitting a job, or those that were drained for it before. It may give nil.
func (ds *drains) choose(w waiter, since time.Time) *drain {
	var before []string
	if last, ok := ds.state.Drain.Get(); ok && last.Job == w.ID {
		before = last.GPUs
	}
	width := w.GPUs + extraGPUs(ds.queue.now.Sub(since), ds.queue.settings.StarveAfter)
	var best *drain
	var least float64
	for i := range ds.nodes {
		n := &ds.nodes[i]
		if n.drain != nil && n.Cluster != "" {
			continue
		}
		if best != nil && before == nil && n.leastShortfall(w) >= least {
			continue
		}
		// At max_running the room could not be used. The drain begins when a job ends, and keeps that place too.
		gpus, enough := ds.clearable(n, w)
		if !enough || n.limitObstacle(&w.Need, nil) == atMaxRunning {
			continue
		}
		n.putFirst(gpus, before)
		var short float64
		for _, i := range gpus[:w.GPUs] {
			if !slices.Contains(before, n.gpus[i].UUID) {
				short += n.shortfall(i, w) + epsilon
			}
		}
		if best == nil || short < least {
			gpus = gpus[:min(width, len(gpus))]
			best = &drain{owner: w, since: since, now: ds.queue.now, node: n, gpus: slices.Clone(gpus)}
			least = short
		}
	}
	return best
}

// extraGPUs is one more each time that a wait doubles. Run times are unknown, and a drained GPU may hold a job that runs for weeks.
func extraGPUs(waited, starveAfter time.Duration) int {
	periods := uint64(max(0, waited) / starveAfter)
	return max(0, bits.Len64(periods)-1)
}

// putFirst moves the GPUs with some UUIDs to the front of a list, in that order.
func (n *node) putFirst(gpus []int, uuids []string) {
	if len(uuids) == 0 {
		return
	}
	position := func(i int) int {
		at := slices.Index(uuids, n.gpus[i].UUID)
		if at < 0 {
			return len(uuids)
		}
		return at
	}
	slices.SortStableFunc(gpus, func(i, j int) int { return cmp.Compare(position(i), position(j)) })
}
