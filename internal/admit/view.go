package admit

import (
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
	"cotenant/scheduler"
)

func (o *Observer) view() machine.View {
	view := machine.View{System: o.snapshot.System, GPUs: make([]machine.GPU, len(o.snapshot.GPUs)), Waiters: o.waiters()}
	view.Reminders = remindersFor(o.uid, o.queues)
	view.Bookings = o.viewOfBookings()
	for i, gpu := range o.snapshot.GPUs {
		view.GPUs[i] = o.viewOf(gpu)
	}
	return view
}

func (o *Observer) viewOf(gpu monitor.GPU) machine.GPU {
	w := o.watchOf(gpu)
	view := machine.GPU{
		Reading:   gpu.Reading,
		Closed:    o.closureOf(gpu),
		Claims:    []machine.Claim{},
		Processes: o.processesOf(gpu),
	}
	if gpu.Util.Known {
		view.Uncredited = w.uncredited.shown
	}
	whole := false
	for _, s := range w.account.claims {
		c := s.claim
		whole = whole || c.Whole
		view.Promised += max(c.Kept()-s.use(), 0)
		view.Claims = append(view.Claims, machine.Claim{
			ID:       c.ID,
			User:     userName(c.UID),
			Name:     c.Name,
			JobID:    o.jobID(c.Owner, c.Queue, c.Job),
			Memory:   config.Maybe[config.Bytes]{Value: c.Kept(), Known: !c.Whole},
			Use:      s.memory,
			Util:     w.meters[c.ID].counted,
			Since:    c.Since,
			Deadline: config.Maybe[time.Time]{Value: c.Deadline, Known: !c.Deadline.IsZero()},

			Preemptible: c.Preemptible != nil,
		})
	}
	if whole {
		view.Promised = gpu.MemoryFree.Value
	}
	switch {
	case !gpu.MemoryFree.Known || gpu.Partitioned || o.ledgerErr != nil:
	case view.Closed.Known:
		view.Room = config.Known[config.Bytes](0)
	default:
		view.Room = config.Known(scheduler.Room(o.plannerGPU(gpu, ""), o.settings.Admission))
	}
	return view
}

func (o *Observer) processesOf(gpu monitor.GPU) []machine.Process {
	owners := o.watchOf(gpu).account.owners
	processes := make([]machine.Process, len(gpu.Processes))
	for i, process := range gpu.Processes {
		processes[i].Process = process
		claim := owners[process.PID]
		if claim != nil && (claim.current() || claim.on(gpu.UUID)) {
			processes[i].ClaimID = monitor.Text(claim.ID)
			processes[i].JobID = o.jobID(claim.Owner, claim.Queue, claim.Job)
		}
	}
	return processes
}

// bytesOf takes a percentage of the smallest GPU, as the least that the job could start with.
func (o *Observer) bytesOf(c ledger.Candidate) config.Maybe[config.Bytes] {
	if c.Memory > 0 {
		return config.Known(c.Memory)
	}
	var least config.Maybe[config.Bytes]
	for _, gpu := range o.snapshot.GPUs {
		size := config.Bytes(float64(gpu.MemoryTotal.Value) * c.MemoryPercent / 100)
		if size > 0 && (!least.Known || size < least.Value) {
			least = config.Known(size)
		}
	}
	return least
}
