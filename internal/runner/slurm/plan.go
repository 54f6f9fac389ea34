package slurm

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/scheduler"
)

const (
	// mostPending keeps a large sweep in our queue, where it can still be changed, and out of a cluster's.
	mostPending = 100
	// firstAnswer is how long a job waits to hear from every cluster, so that the quickest does not get them all.
	firstAnswer = 2 * time.Second
)

// A Placement sends a job to a cluster.
type Placement struct {
	Job     int
	Cluster string
	// Share is what it gets of each GPU, such as "3 of a GPU's 8 shards". Memory is that in bytes, or 0 if it is whole or unknown.
	Share  string
	Memory config.Bytes
}

// A view is a copy of what is known of a cluster, to plan on.
type view struct {
	load
	name    string
	trouble string // why it cannot be used
	backlog int    // our attempts that it has yet to start
}

const unread = "it is being read"

// A planner sends a job that names its cluster there at once, to age in Slurm's queue. The others wait for room.
type planner struct {
	views      []view
	now        time.Time
	history    []scheduler.Demand // the shapes that were placed, the latest last
	placements []Placement
	waits      []scheduler.Wait
}

func (p *planner) view(name string) *view {
	for i := range p.views {
		if p.views[i].name == name {
			return &p.views[i]
		}
	}
	return nil
}

func (p *planner) place(j scheduler.Job, v *view, given allocation) {
	v.backlog++
	placement := Placement{Job: j.ID, Cluster: v.name, Share: "a whole GPU"}
	if given.shards > 0 {
		placement.Share = fmt.Sprintf("%d of a GPU's %d shards", given.shards, v.shards())
		placement.Memory = v.gpuMemory * config.Bytes(given.shards) / config.Bytes(v.shards())
	}
	p.placements = append(p.placements, placement)
	p.remember(p.plannable(j.Need))
}

func (p *planner) remember(need scheduler.Need) {
	const mostShapes = 64
	shape := scheduler.Need{GPUs: need.GPUs, Memory: need.Memory, CPUs: need.CPUs, RAM: need.RAM, Cluster: need.Cluster}
	seen := scheduler.Demand{Need: shape, Count: 1}
	earlier := slices.IndexFunc(p.history, func(d scheduler.Demand) bool { return reflect.DeepEqual(d.Need, shape) })
	if earlier >= 0 {
		seen.Count += p.history[earlier].Count
		p.history = slices.Delete(p.history, earlier, earlier+1)
	}
	p.history = append(p.history, seen)
	if len(p.history) > mostShapes {
		p.history = p.history[1:]
	}
}

func (p *planner) wait(j scheduler.Job, format string, args ...any) {
	reason := admit.Sentence(fmt.Sprintf(format, args...))
	p.waits = append(p.waits, scheduler.Wait{Job: j.ID, Reason: reason})
}

func (p *planner) plan(s scheduler.State) config.Maybe[scheduler.Drain] {
	waiting := slices.Clone(s.Waiting)
	if s.Queue.Policy == config.PriorityFIFO || s.Queue.Policy == config.PriorityMMU {
		slices.SortStableFunc(waiting, func(a, b scheduler.Job) int { return cmp.Compare(b.Priority, a.Priority) })
	}
	reading := slices.ContainsFunc(p.views, func(v view) bool { return v.trouble == unread })
	s.Waiting = nil
	for _, j := range waiting {
		switch {
		case j.Cluster != scheduler.AnyCluster:
			p.sendToNamed(j)
		case reading && p.now.Sub(j.Since) < firstAnswer:
			p.wait(j, "the clusters are being read")
		default:
			s.Waiting = append(s.Waiting, j)
		}
	}
	return p.choose(s)
}

func (p *planner) sendToNamed(j scheduler.Job) {
	v := p.view(j.Cluster)
	name := text.Clean(j.Cluster)
	switch {
	case v == nil:
		p.wait(j, "cluster %s is no longer in the settings: put it back, or use `cotenant set --cluster`", name)
	case v.trouble != "":
		p.wait(j, "cluster %s cannot be used: %s", name, v.trouble)
	case v.backlog >= mostPending:
		p.wait(j, "%d of this queue's jobs are pending on %s already", mostPending, name)
	default:
		given, _ := v.take(j.Need)
		p.place(j, v, given)
	}
}

// plannable gives a need as Slurm will see it.
func (p *planner) plannable(need scheduler.Need) scheduler.Need {
	unsized := slices.ContainsFunc(p.views, func(v view) bool { return v.trouble == "" && v.gpuMemory == 0 && v.shards() > 0 })
	// Only a learned claim can be this large, and its margin is no reason to refuse the job.
	oversized := !slices.ContainsFunc(p.views, func(v view) bool { return v.size() >= need.Memory.Bytes })
	inBytes := need.Memory.Bytes > 0
	if oversized || (inBytes && unsized) || (!inBytes && need.GPUs > 1) {
		need.Memory = config.Memory{}
	}
	need.CPUs = max(1, need.CPUs)
	return need
}

func (v *view) plannable() []scheduler.Node {
	if v.trouble != "" {
		// Its one core is taken, so that no job without a GPU goes there either.
		full := scheduler.Node{Cluster: v.name, NoGPUs: v.trouble, CPUs: 1, Tenants: []scheduler.Tenant{{CPUs: 1}}}
		return []scheduler.Node{full}
	}
	return v.load.plannable(v.name)
}

func (p *planner) nodes() (nodes []scheduler.Node) {
	for i := range p.views {
		nodes = append(nodes, p.views[i].plannable()...)
	}
	return nodes
}

func (p *planner) choose(s scheduler.State) config.Maybe[scheduler.Drain] {
	if len(s.Waiting) == 0 {
		return config.Maybe[scheduler.Drain]{}
	}
	s.Nodes = p.nodes()
	s.History = p.history
	byID := make(map[int]scheduler.Job, len(s.Waiting))
	for i, j := range s.Waiting {
		byID[j.ID] = j
		s.Waiting[i].Need = p.plannable(j.Need)
	}
	result := scheduler.Plan(s, p.now)
	p.waits = append(p.waits, result.Waits...)
	// The planner counts in bytes, and Slurm in whole shards and GPUs. A start that rounding leaves no room for is planned again.
	for _, start := range result.Starts {
		j := byID[start.Job]
		v := p.view(s.Nodes[start.Node].Cluster)
		given, fits := v.take(j.Need)
		if !fits {
			p.wait(j, "no cluster has enough free shards or GPUs on one node")
			continue
		}
		p.place(j, v, given)
	}
	p.sendStarved(s, byID)
	return result.Drain
}

// sendStarved lets a job that has waited long join a cluster's own queue, one at a time.
// On a cluster where others always have jobs pending, room is never seen free.
func (p *planner) sendStarved(s scheduler.State, asked map[int]scheduler.Job) {
	if s.Queue.StarveAfter <= 0 {
		return
	}
	placed := map[int]bool{}
	for _, placement := range p.placements {
		placed[placement.Job] = true
	}
	first := s.Waiting[:min(len(s.Waiting), mostPending)]
	for _, v := range p.withoutBacklog() {
		alone := scheduler.State{Nodes: v.plannable()}
		for _, j := range first {
			starved := p.now.Sub(j.Since) >= s.Queue.StarveAfter
			if placed[j.ID] || !starved || scheduler.Refuse(alone, j.Need) != nil {
				continue
			}
			given, _ := v.take(asked[j.ID].Need)
			p.place(j, v, given)
			placed[j.ID] = true
			break
		}
	}
	p.waits = slices.DeleteFunc(p.waits, func(w scheduler.Wait) bool { return placed[w.Job] })
}

// withoutBacklog lists the usable clusters where none of our jobs is pending, those with the fewest pending jobs to a GPU first.
func (p *planner) withoutBacklog() (open []*view) {
	for i := range p.views {
		v := &p.views[i]
		if v.trouble == "" && v.backlog == 0 {
			open = append(open, v)
		}
	}
	slices.SortStableFunc(open, func(a, b *view) int {
		// Multiplied out, because a cluster may have no GPUs.
		return cmp.Compare(a.pending*b.summary(b.name).GPUs, b.pending*a.summary(a.name).GPUs)
	})
	return open
}
