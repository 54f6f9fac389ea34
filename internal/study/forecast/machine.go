package forecast

import (
	"slices"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/scheduler"
)

// A machine is the planner's state, kept up to date as jobs start and end.
type machine struct {
	state     scheduler.State
	planner   *scheduler.Planner
	occupants []*admit.Occupant
}

func newMachine(outlook admit.Outlook) *machine {
	m := &machine{state: outlook.State}
	m.state.Nodes = slices.Clone(m.state.Nodes)
	m.node().GPUs = slices.Clone(m.node().GPUs)
	for i := range m.node().GPUs {
		gpu := &m.node().GPUs[i]
		gpu.Bookings = slices.Clone(gpu.Bookings)
	}
	m.state.Rivals = slices.Clone(m.state.Rivals)
	for i := range m.state.Rivals {
		rival := &m.state.Rivals[i]
		rival.Candidates = slices.Clone(rival.Candidates)
	}
	m.planner = scheduler.NewPlanner(&m.state)
	return m
}

func (m *machine) node() *scheduler.Node { return &m.state.Nodes[0] }

func (m *machine) enter(occupant *admit.Occupant) { m.occupants = append(m.occupants, occupant) }

// leave also forgets the readings of the occupant's GPUs, which may have been its doing.
func (m *machine) leave(occupant *admit.Occupant) {
	at := slices.Index(m.occupants, occupant)
	if at < 0 {
		return // it has made way
	}
	m.occupants = slices.Delete(m.occupants, at, at+1)
	node := m.node()
	node.RAMAvailable.Value += occupant.Tenant.RAMUse
	for i := range occupant.Claims {
		gpu := &node.GPUs[i]
		gpu.Util = config.Maybe[float64]{}
		gpu.Occupancy = config.Maybe[float64]{}
		gpu.Temperature = config.Maybe[float64]{}
		gpu.Uncredited = 0
	}
}

// pass brings the bookings nearer, and drops those that are over.
func (m *machine) pass(span time.Duration) {
	for i := range m.node().GPUs {
		gpu := &m.node().GPUs[i]
		for k := range gpu.Bookings {
			gpu.Bookings[k].BeginsIn -= span
		}
		gpu.Bookings = slices.DeleteFunc(gpu.Bookings, func(b scheduler.Booking) bool { return b.BeginsIn+b.Lasts <= 0 })
	}
}

// layOut puts the occupants on the node.
func (m *machine) layOut() {
	node := m.node()
	node.Tenants = node.Tenants[:0]
	for i := range node.GPUs {
		node.GPUs[i].Claims = node.GPUs[i].Claims[:0]
	}
	for _, occupant := range m.occupants {
		node.Tenants = append(node.Tenants, occupant.Tenant)
		for i, claim := range occupant.Claims {
			node.GPUs[i].Claims = append(node.GPUs[i].Claims, claim)
		}
	}
	m.planner.NodeChanged(0)
}

// plan leaves it to the caller to let the jobs enter.
func (m *machine) plan(waiting []scheduler.Job, now time.Time) scheduler.Result {
	m.layOut()
	m.state.Waiting = waiting
	result := m.planner.Plan(now)
	m.state.Drain = result.Drain
	m.state.Clearings = result.Clearings
	m.state.Served = result.Served
	return result
}

// startOfRival takes a job for which room was left off its queue, and places it as that queue would without limits of its own.
// It gives nil if the job does not fit after all.
func (m *machine) startOfRival(yield scheduler.Yield, now time.Time) *admit.Occupant {
	rival := &m.state.Rivals[slices.IndexFunc(m.state.Rivals, func(r scheduler.Rival) bool { return r.ID == yield.Rival })]
	at := slices.IndexFunc(rival.Candidates, func(j scheduler.Job) bool { return j.ID == yield.Job })
	if at < 0 {
		return nil
	}
	candidate := rival.Candidates[at]
	rival.Candidates = slices.Delete(rival.Candidates, at, at+1)

	m.layOut()
	node := *m.node()
	node.GPUs = slices.Clone(node.GPUs)
	for i := range node.GPUs {
		gpu := &node.GPUs[i]
		gpu.Excluded = false
		gpu.Bookings = slices.Clone(gpu.Bookings)
		for k := range gpu.Bookings {
			gpu.Bookings[k].Own = gpu.Bookings[k].Queue == rival.Queue
		}
	}
	theirs := scheduler.State{
		Admission: m.state.Admission,
		Queue:     config.Queue{Policy: m.state.Queue.Policy, Placement: m.state.Queue.Placement},
		Nodes:     []scheduler.Node{node},
		Waiting:   []scheduler.Job{candidate},
	}
	starts := scheduler.NewPlanner(&theirs).Plan(now).Starts
	if len(starts) == 0 {
		return nil
	}
	return occupantOf(starts[0], candidate.Need, scheduler.Claim{User: rival.User, ID: rival.ID + "/" + strconv.Itoa(candidate.ID)}, now)
}

// occupantOf takes a claim that says only whose it is, and its ID.
func occupantOf(start scheduler.Start, need scheduler.Need, claim scheduler.Claim, now time.Time) *admit.Occupant {
	claim.Whole = start.Memory == 0
	claim.Memory = start.Memory
	claim.Util = need.Util
	claim.Preemptible = need.Preemptible
	if need.TimeLimit > 0 {
		claim.Deadline = now.Add(need.TimeLimit)
	}
	occupant := &admit.Occupant{
		Deadline: claim.Deadline,
		Tenant:   scheduler.Tenant{Own: claim.Own, CPUs: need.CPUs, RAM: need.RAM, Stoppable: need.Preemptible, ID: claim.ID, Since: now, Grace: need.Grace},
		Claims:   map[int]scheduler.Claim{},
	}
	for _, i := range start.GPUs {
		occupant.Claims[i] = claim
	}
	return occupant
}
