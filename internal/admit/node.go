package admit

import (
	"cmp"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/monitor"
	"cotenant/scheduler"
)

// A reading may be this much older than the interval before no job starts on it.
const staleAfter = 2 * time.Second

// state is all that the planner needs but the waiting jobs and the rivals. It leaves out the claim whose ID is except.
func (o *Observer) state(except string) scheduler.State {
	return scheduler.State{
		Admission: o.settings.Admission,
		Queue:     o.settings.Queue,
		User:      userName(o.uid),
		ID:        o.entryID,
		Nodes:     []scheduler.Node{o.node(except)},
	}
}

// devices are the GPUs that jobs run on, in the planner's order: a MIG card stands aside for its slices.
func (o *Observer) devices() []monitor.GPU {
	return slices.DeleteFunc(slices.Clone(o.snapshot.GPUs), func(gpu monitor.GPU) bool { return gpu.Partitioned })
}

func (o *Observer) node(except string) scheduler.Node {
	host := o.snapshot.Host
	node := scheduler.Node{
		Name:         o.snapshot.Hostname,
		CPUs:         float64(host.CPUs),
		RAM:          host.RAMTotal.Value,
		RAMAvailable: host.RAMAvailable,
		NoGPUs:       string(o.snapshot.Error),
	}
	for _, claim := range o.book.claims {
		if !claim.current() || claim.ID == except {
			continue
		}
		tenant := scheduler.Tenant{Own: o.owns(claim.Owner, claim.Queue), CPUs: claim.CPUs, RAM: claim.RAM}
		if claim.RAM > 0 {
			tenant.RAMUse = o.ram.under(&claim.Claim, time.Now())
		}
		node.Tenants = append(node.Tenants, o.withTerms(tenant, &claim.Claim))
	}
	for _, gpu := range o.devices() {
		node.GPUs = append(node.GPUs, o.plannerGPU(gpu, except))
	}
	return node
}

func (o *Observer) plannerGPU(gpu monitor.GPU, except string) scheduler.GPU {
	w := o.watchOf(gpu)
	planned := scheduler.GPU{
		// A card that never gave its UUID takes no job, but --on can name it by its index.
		UUID:        cmp.Or(gpu.UUID, gpu.Label()),
		Label:       gpu.Label(),
		Model:       gpu.Name,
		Unavailable: o.unavailable(gpu),
		Excluded:    !Allowed(gpu, o.settings.Queue),
		Exclusive:   gpu.Mode == monitor.Exclusive && !w.account.sharesThroughMPS(o.uid),
		Slice:       gpu.Slice.Known,
		Unified:     gpu.Unified,
		Usable:      usable(gpu),
		Free:        gpu.MemoryFree.Value,
		Util:        gpu.Util,
		Uncredited:  w.uncredited.counted,
		Occupancy:   gpu.Occupancy,
		Temperature: gpu.Temperature,
		Outsiders:   w.outsiders.list(w.account, o.theirPeaks(gpu.UUID)),
		Bookings:    o.plannerBookings(gpu.UUID),
	}
	if closure, closed := o.closureOf(gpu).Get(); closed {
		planned.Closed = true
		planned.Unavailable = "is " + closure.StateUntil(o.SpellTime(closure.Until)) + ": " + closure.Advice(gpu.Index)
	}
	for _, s := range w.account.claims {
		c := s.claim
		if c.ID == except {
			continue
		}
		planned.Claims = append(planned.Claims, scheduler.Claim{
			User:     userName(c.UID),
			Name:     c.Name,
			Own:      o.owns(c.Owner, c.Queue),
			Whole:    c.Whole,
			Memory:   c.Kept(),
			Lent:     c.Lent,
			Use:      s.use(),
			Util:     w.meters[c.ID].counted,
			Deadline: c.Deadline,

			Unmeasured: c.Trial || w.meters[c.ID].guessed && !c.Whole,
			TakesTrial: c.TakesTrial && !c.Trial && w.meters[c.ID].Settled,

			ID:          c.ID,
			Preemptible: c.Preemptible != nil,
			Job:         o.jobID(c.Owner, c.Queue, c.Job).Value,
			Enough:      w.meters[c.ID].enough(),
		})
	}
	return planned
}

func usable(gpu monitor.GPU) config.Bytes { return gpu.MemoryTotal.Value - gpu.MemoryReserved.Value }

// unavailable completes "GPU 2 …" when its reading lets no job start on it.
func (o *Observer) unavailable(gpu monitor.GPU) string {
	age := time.Since(gpu.ReadAt)
	switch {
	case gpu.Fault == monitor.Lost:
		return "is lost"
	case gpu.Fault == monitor.Hung:
		return "is hung"
	case gpu.Fault == monitor.Released:
		return "has not been read since it was closed"
	case gpu.Error != "":
		return "cannot be read (" + string(gpu.Error) + ")"
	case gpu.Mode == monitor.Prohibited:
		return "allows no jobs (its compute mode is prohibited)"
	case !gpu.MemoryFree.Known || gpu.UUID == "":
		return "does not report its memory"
	case age > o.settings.Monitor.Interval+staleAfter:
		return "has not answered for " + text.Duration(age)
	}
	return ""
}

// theirPeaks are the outsiders' peaks that other queues have seen on a GPU, by PID.
func (o *Observer) theirPeaks(gpu string) map[int]config.Bytes {
	var peaks map[int]config.Bytes
	for _, queue := range o.queues {
		for _, peak := range queue.Peaks {
			if peak.GPU != gpu || queue.ID == o.entryID {
				continue
			}
			if peaks == nil {
				peaks = map[int]config.Bytes{}
			}
			peaks[peak.PID] = max(peaks[peak.PID], peak.Memory)
		}
	}
	return peaks
}
