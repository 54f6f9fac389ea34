package admit

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/scheduler"
)

const (
	// HeartbeatEvery is how often a Gate's holder must call Heartbeat.
	HeartbeatEvery = time.Second
	freshFor       = 3 * HeartbeatEvery
	// A rival that leaves its room unused for so long sees the machine otherwise than we do, and is passed over for a while.
	longestYield = 5 * time.Second
	passedOver   = time.Minute
)

func (o *Observer) rivals() (rivals []scheduler.Rival) {
	for _, queue := range o.queues {
		if queue.ID == o.entryID || len(queue.Candidates) == 0 {
			continue
		}
		rival := scheduler.Rival{ID: queue.ID, User: o.userName(queue.UID)}
		for _, c := range queue.Candidates {
			if since, yielding := o.yielding[scheduler.Yield{Rival: queue.ID, Job: c.Job}]; !yielding || time.Since(since) < longestYield {
				rival.Candidates = append(rival.Candidates, fromLedger(c))
			}
		}
		if d := queue.Drain; d != nil {
			rival.Drain = config.Known(scheduler.Drain{Job: d.Job, Since: d.Since, GPUs: d.GPUs})
		}
		rivals = append(rivals, rival)
	}
	return rivals
}

func (o *Observer) noteYields(yields []scheduler.Yield) {
	maps.DeleteFunc(o.yielding, func(yield scheduler.Yield, since time.Time) bool {
		age := time.Since(since)
		return age > longestYield+passedOver || (age < longestYield && !slices.Contains(yields, yield))
	})
	for _, yield := range yields {
		if _, known := o.yielding[yield]; !known {
			o.yielding[yield] = time.Now()
		}
	}
}

func fromLedger(c ledger.Candidate) scheduler.Job {
	return scheduler.Job{ID: c.Job, Name: c.Name, Since: c.Since, Need: scheduler.Need{
		GPUs: c.GPUs, On: c.On, Memory: config.Memory{Bytes: c.Memory, Percent: c.MemoryPercent}, Util: c.Util,
		MaxUtil: c.MaxUtil, MaxOccupancy: c.MaxOccupancy, RAM: c.RAM, CPUs: c.CPUs, TimeLimit: c.TimeLimit,
	}}
}

func toLedger(j scheduler.Job) ledger.Candidate {
	return ledger.Candidate{
		Job: j.ID, Name: j.Name, Since: j.Since, GPUs: j.GPUs, On: j.On, Memory: j.Memory.Bytes, MemoryPercent: j.Memory.Percent,
		Util: j.Util, MaxUtil: j.MaxUtil, MaxOccupancy: j.MaxOccupancy, RAM: j.RAM, CPUs: j.CPUs, TimeLimit: j.TimeLimit,
	}
}

// publish tells the others what this queue waits for, when that has changed.
func (g *Gate) publish(plan scheduler.Result) {
	queue := ledger.Queue{Queue: g.queue, Peaks: g.published.Peaks}
	for _, candidate := range plan.Candidates[:min(len(plan.Candidates), ledger.MostCandidates)] {
		queue.Candidates = append(queue.Candidates, toLedger(candidate))
	}
	if drain, draining := plan.Drain.Get(); draining {
		queue.Drain = &ledger.Drain{Job: drain.Job, Since: drain.Since, GPUs: drain.GPUs}
	}
	if !reflect.DeepEqual(queue, g.published) {
		g.published = queue
		g.Heartbeat()
	}
}

// Heartbeat keeps this queue's entry fresh, and puts it back if it was deleted.
func (g *Gate) Heartbeat() {
	g.published.Peaks = nil
	for _, gpu := range g.snapshot.GPUs {
		g.published.Peaks = append(g.published.Peaks, g.watchOf(gpu).outsiders.peaks(gpu.UUID)...)
	}
	queue := g.published
	queue.Peaks, queue.FreshUntil = queue.Peaks[:min(len(queue.Peaks), ledger.MostPeaks)], ledger.Uptime()+freshFor
	// A ledger that cannot be written to is reported when a claim fails, which matters more.
	switch {
	case len(queue.Candidates)+len(queue.Peaks) == 0:
		g.withdraw()
	case g.entry != nil:
		_ = g.entry.Update(queue)
	default:
		if g.entry, _ = ledger.Join(g.paths.Ledger, queue); g.entry != nil {
			g.entryID = g.entry.ID()
		}
	}
}

func (g *Gate) withdraw() {
	if g.entry != nil {
		g.entry.Release()
	}
	g.entry, g.published = nil, ledger.Queue{Queue: g.queue}
}
