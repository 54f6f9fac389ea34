package replay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/scheduler"
)

// A simulation is the planner's state, kept up to date as jobs start and end.
type simulation struct {
	state   scheduler.State
	planner *scheduler.Planner
	shapes  []scheduler.Need
	gauges  gauges

	// The planner learns the demand from the jobs that have arrived, but for FGD, which is given the whole trace's.
	knowsDemand            bool
	arrived                []int // of each shape
	seen, seenAtLastUpdate int
}

// nominalMemory is the size of a GPU of which jobs ask only for shares.
const nominalMemory = 16 * config.GiB

// mostShapes bounds the demand that the planner is told of.
const mostShapes = 1000

func newSimulation(machines []Machine, trace *Trace, o Options, random *rand.Rand) (*simulation, error) {
	sim := &simulation{
		state:  scheduler.State{Admission: o.Admission, Queue: o.Queue, Seed: o.Seed},
		shapes: slices.Clone(trace.shapes), arrived: make([]int, len(trace.shapes)),
	}
	sized := slices.ContainsFunc(sim.shapes, func(need scheduler.Need) bool { return need.Memory.Bytes > 0 })
	for i, m := range machines {
		node := scheduler.Node{Name: m.Name, Cluster: m.Cluster, CPUs: m.CPUs, RAM: m.RAM}
		for j, gpu := range m.GPUs {
			if sized && gpu.Memory == 0 {
				return nil, fmt.Errorf("%s gives memory in MiB, and the size of the GPUs of %s is unknown: give --gpu-memory, or a column gpu_memory_mib", trace.Name, m.Name)
			}
			memory := cmp.Or(gpu.Memory, nominalMemory)
			node.GPUs = append(node.GPUs, scheduler.GPU{
				UUID: fmt.Sprint(i, ":", j), Label: strconv.Itoa(j), Model: gpu.Model, Usable: memory, Free: memory,
			})
		}
		sim.state.Nodes = append(sim.state.Nodes, node)
	}
	// Ties go to the first node, so the file's order would favour some.
	nodes := sim.state.Nodes
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	for i := range sim.shapes {
		need := &sim.shapes[i]
		if machines[0].Cluster == "" {
			need.Cluster = ""
			continue
		}
		need.Cluster = cmp.Or(need.Cluster, scheduler.AnyCluster)
		if need.Cluster != scheduler.AnyCluster && !slices.ContainsFunc(machines, func(m Machine) bool { return m.Cluster == need.Cluster }) {
			return nil, fmt.Errorf("%s has jobs for cluster %q, which has no nodes", trace.Name, need.Cluster)
		}
	}
	counts := make([]int, len(sim.shapes))
	for _, j := range trace.jobs {
		counts[j.shape]++
	}
	demand := sim.commonest(counts)
	sim.knowsDemand = o.Queue.Placement == scheduler.FGD
	if sim.knowsDemand {
		sim.state.History = demand
	}
	sim.planner = scheduler.NewPlanner(&sim.state)
	sim.gauges = newGauges(&sim.state, demand)
	return sim, nil
}

func (sim *simulation) commonest(counts []int) []scheduler.Demand {
	var demand []scheduler.Demand
	for shape, count := range counts {
		if count > 0 {
			demand = append(demand, scheduler.Demand{Need: sim.shapes[shape], Count: count})
		}
	}
	slices.SortStableFunc(demand, func(a, b scheduler.Demand) int { return b.Count - a.Count })
	return demand[:min(len(demand), mostShapes)]
}

// arrive queues a job. The history follows each time that it has grown by a tenth, as the planner must then think again.
func (sim *simulation) arrive(id int, j job, now time.Time) {
	sim.state.Waiting = append(sim.state.Waiting, scheduler.Job{ID: id, Priority: j.priority, Since: now, Need: sim.shapes[j.shape]})
	sim.arrived[j.shape]++
	sim.seen++
	if !sim.knowsDemand && sim.seen*10 > sim.seenAtLastUpdate*11 {
		sim.state.History = sim.commonest(sim.arrived)
		sim.seenAtLastUpdate = sim.seen
		sim.planner.HistoryChanged()
	}
}

// A startedJob is a job that has started.
type startedJob struct {
	scheduler.Start
	claim  scheduler.Claim
	tenant scheduler.Tenant
	ends   time.Duration
}

func (sim *simulation) start(start scheduler.Start, j job, now time.Time) startedJob {
	need := &sim.shapes[j.shape]
	r := startedJob{
		Start:  start,
		claim:  scheduler.Claim{Own: true, Whole: start.Memory == 0, Memory: start.Memory, Util: need.Util},
		tenant: scheduler.Tenant{Own: true, CPUs: need.CPUs, RAM: need.RAM},
	}
	if need.TimeLimit > 0 {
		r.claim.Deadline = now.Add(need.TimeLimit)
	}
	node := &sim.state.Nodes[start.Node]
	node.Tenants = append(node.Tenants, r.tenant)
	for _, i := range start.GPUs {
		node.GPUs[i].Claims = append(node.GPUs[i].Claims, r.claim)
	}
	sim.changed(start.Node)
	return r
}

func (sim *simulation) end(r startedJob) {
	node := &sim.state.Nodes[r.Node]
	node.Tenants = without(node.Tenants, r.tenant)
	for _, i := range r.GPUs {
		node.GPUs[i].Claims = without(node.GPUs[i].Claims, r.claim)
	}
	sim.changed(r.Node)
}

func without[T comparable](list []T, one T) []T {
	at := slices.Index(list, one)
	return slices.Delete(list, at, at+1)
}

func (sim *simulation) changed(node int) {
	sim.planner.NodeChanged(node)
	sim.gauges.measure(node)
}
