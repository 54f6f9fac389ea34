package admit

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
	"cotenant/scheduler"
)

func (o *Observer) view() machine.View {
	view := machine.View{System: o.snapshot.System, GPUs: make([]machine.GPU, len(o.snapshot.GPUs)), Waiters: o.waiters()}
	for i, gpu := range o.snapshot.GPUs {
		view.GPUs[i] = o.viewOf(gpu)
	}
	return view
}

func (o *Observer) viewOf(gpu monitor.GPU) machine.GPU {
	view := machine.GPU{Reading: gpu.Reading, Claims: []machine.Claim{}, Processes: make([]machine.Process, len(gpu.Processes))}
	w := o.watchOf(gpu)
	for i, process := range gpu.Processes {
		view.Processes[i].Process = process
		if claim := w.account.owners[process.PID]; claim != nil && (claim.current() || claim.on(gpu.UUID)) {
			view.Processes[i].ClaimID, view.Processes[i].JobID = monitor.Text(claim.ID), o.jobID(claim.Owner, claim.Queue, claim.Job)
		}
	}
	whole := false
	for _, s := range w.account.claims {
		c := s.claim
		whole = whole || c.Whole
		view.Promised += max(c.Memory-s.use(), 0)
		view.Claims = append(view.Claims, machine.Claim{
			ID: c.ID, User: o.userName(c.UID), Name: c.Name, JobID: o.jobID(c.Owner, c.Queue, c.Job),
			Memory: config.Maybe[config.Bytes]{Value: c.Memory, Known: !c.Whole}, Use: s.memory, Util: w.meters[c.ID].counted,
			Since: c.Since, Deadline: config.Maybe[time.Time]{Value: c.Deadline, Known: !c.Deadline.IsZero()},
		})
	}
	if whole {
		view.Promised = gpu.MemoryFree.Value
	}
	if gpu.MemoryFree.Known && !gpu.Partitioned && o.ledgerErr == nil {
		view.Room = config.Known(scheduler.Room(o.plannerGPU(gpu, ""), o.settings.Admission))
	}
	return view
}

// watchOf is empty for a card that never gave its UUID.
func (o *Observer) watchOf(gpu monitor.GPU) *watch {
	if w := o.watches[gpu.UUID]; w != nil {
		return w
	}
	return &watch{}
}

func (o *Observer) waiters() []machine.Waiter {
	waiters := []machine.Waiter{}
	for _, queue := range o.queues {
		for _, c := range queue.Candidates {
			waiters = append(waiters, machine.Waiter{
				User: o.userName(queue.UID), Name: c.Name, JobID: o.jobID(queue.Owner, queue.Queue, c.Job),
				GPUs: c.GPUs, Memory: o.bytesOf(c), On: append([]string{}, c.On...), Since: c.Since,
			})
		}
	}
	slices.SortStableFunc(waiters, func(a, b machine.Waiter) int { return a.Since.Compare(b.Since) })
	return waiters
}

// bytesOf takes a percentage of the smallest GPU, as the least that the job could start with.
func (o *Observer) bytesOf(c ledger.Candidate) (memory config.Maybe[config.Bytes]) {
	if c.Memory > 0 {
		return config.Known(c.Memory)
	}
	for _, gpu := range o.snapshot.GPUs {
		if size := config.Bytes(float64(gpu.MemoryTotal.Value) * c.MemoryPercent / 100); size > 0 && (!memory.Known || size < memory.Value) {
			memory = config.Known(size)
		}
	}
	return memory
}
