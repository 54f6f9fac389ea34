package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/text"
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
}

type sentence string

func (s sentence) String() string { return string(s) }

// A planner sends a job that names its cluster there at once, to age in Slurm's queue. The others wait for room.
type planner struct {
	views      []view
	now        time.Time
	placements []Placement
	waits      []scheduler.Wait
}

func (p *planner) view(name string) *view {
	if i := slices.IndexFunc(p.views, func(v view) bool { return v.name == name }); i >= 0 {
		return &p.views[i]
	}
	return nil
}

func (p *planner) place(j scheduler.Job, v *view) {
	v.backlog++
	p.placements = append(p.placements, Placement{j.ID, v.name})
}

func (p *planner) wait(j scheduler.Job, why sentence) {
	p.waits = append(p.waits, scheduler.Wait{Job: j.ID, Reason: why})
}

func (p *planner) plan(s scheduler.State) config.Maybe[scheduler.Drain] {
	waiting := slices.Clone(s.Waiting)
	if s.Queue.Policy == config.PriorityFIFO || s.Queue.Policy == config.PriorityMMU {
		slices.SortStableFunc(waiting, func(a, b scheduler.Job) int { return cmp.Compare(b.Priority, a.Priority) })
	}
	unread := slices.ContainsFunc(p.views, func(v view) bool { return v.unread })
	s.Waiting = nil
	for _, j := range waiting {
		switch {
		case j.Cluster != scheduler.AnyCluster:
			p.sendToNamed(j)
		case unread && p.now.Sub(j.Since) < firstAnswer:
			p.wait(j, "the clusters are being read")
		default:
			j.Need = p.plannable(j.Need)
			s.Waiting = append(s.Waiting, j)
		}
	}
	return p.choose(s)
}

func (p *planner) sendToNamed(j scheduler.Job) {
	switch v := p.view(j.Cluster); {
	case v == nil:
		p.wait(j, sentence(fmt.Sprintf("cluster %s is no longer in the settings: put it back, or use `cotenant set --cluster`", text.Clean(j.Cluster))))
	case v.trouble != "":
		p.wait(j, sentence(fmt.Sprintf("cluster %s cannot be used: %s", text.Clean(v.name), v.trouble)))
	case v.backlog >= mostPending:
		p.wait(j, sentence(fmt.Sprintf("%d of this queue's jobs are pending on %s already", mostPending, text.Clean(v.name))))
	default:
		v.take(j.Need)
		p.place(j, v)
	}
}

// plannable gives a need as Slurm will see it.
func (p *planner) plannable(need scheduler.Need) scheduler.Need {
	unsized := slices.ContainsFunc(p.views, func(v view) bool { return v.trouble == "" && v.gpuMemory == 0 && v.shards() > 0 })
	if need.GPUs > 1 && need.Memory.Bytes == 0 || need.Memory.Bytes > 0 && unsized {
		need.Memory = config.Memory{}
	}
	need.CPUs = max(1, need.CPUs)
	return need
}

func (v *view) plannable() []scheduler.Node {
	if v.trouble != "" {
		return []scheduler.Node{{Cluster: v.name, NoGPUs: v.trouble, CPUs: 1, Tenants: []scheduler.Tenant{{CPUs: 1}}}}
	}
	return v.load.plannable(v.name)
}

func (p *planner) choose(s scheduler.State) config.Maybe[scheduler.Drain] {
	if len(s.Waiting) == 0 {
		return config.Maybe[scheduler.Drain]{}
	}
	s.Nodes, s.Rivals = nil, nil
	for i := range p.views {
		s.Nodes = append(s.Nodes, p.views[i].plannable()...)
	}
	byID := make(map[int]scheduler.Job, len(s.Waiting))
	for _, j := range s.Waiting {
		byID[j.ID] = j
	}
	result := scheduler.Plan(s, p.now)
	// The planner counts in bytes, and Slurm in whole shards and GPUs. A start that rounding leaves no room for is planned again.
	for _, start := range result.Starts {
		j, v := byID[start.Job], p.view(s.Nodes[start.Node].Cluster)
		if _, fits := v.take(j.Need); fits {
			p.place(j, v)
		} else {
			result.Waits = append(result.Waits, scheduler.Wait{Job: j.ID, Reason: sentence("no cluster has enough free shards or GPUs on one node")})
		}
	}
	p.waits = append(p.waits, result.Waits...)
	p.sendStarved(s)
	return result.Drain
}

// sendStarved lets a job that has waited long join a cluster's own queue, one at a time.
// On a cluster where others always have jobs pending, room is never seen free.
func (p *planner) sendStarved(s scheduler.State) {
	placed := map[int]bool{}
	for _, placement := range p.placements {
		placed[placement.Job] = true
	}
	var open []*view
	for i := range p.views {
		if v := &p.views[i]; v.trouble == "" && v.backlog == 0 && s.Queue.StarveAfter > 0 {
			open = append(open, v)
		}
	}
	slices.SortStableFunc(open, func(a, b *view) int { return cmp.Compare(a.pending*b.summary("").GPUs, b.pending*a.summary("").GPUs) })
	for _, v := range open {
		alone := scheduler.State{Nodes: v.plannable()}
		for _, j := range s.Waiting[:min(len(s.Waiting), mostPending)] {
			if !placed[j.ID] && p.now.Sub(j.Since) >= s.Queue.StarveAfter && scheduler.Refuse(alone, j.Need) == nil {
				p.place(j, v)
				placed[j.ID] = true
				break
			}
		}
	}
	p.waits = slices.DeleteFunc(p.waits, func(w scheduler.Wait) bool { return placed[w.Job] })
}
