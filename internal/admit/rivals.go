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

// yields has since when this queue has left room for each of the rivals' candidates.
type yields map[scheduler.Yield]time.Time

// note takes in those of a new plan.
func (y yields) note(planned []scheduler.Yield, now time.Time) {
	maps.DeleteFunc(y, func(yield scheduler.Yield, since time.Time) bool {
		age := now.Sub(since)
		if age < longestYield {
			return !slices.Contains(planned, yield)
		}
		return age > longestYield+passedOver
	})
	for _, yield := range planned {
		if _, known := y[yield]; !known {
			y[yield] = now
		}
	}
}

func (y yields) passesOver(yield scheduler.Yield, now time.Time) bool {
	since, known := y[yield]
	return known && now.Sub(since) >= longestYield
}

func (o *Observer) rivals() []scheduler.Rival {
	now := time.Now()
	var rivals []scheduler.Rival
	for _, queue := range o.queues {
		if queue.ID == o.entryID || len(queue.Candidates)+len(queue.Clearings) == 0 {
			continue
		}
		rival := scheduler.Rival{ID: queue.ID, User: userName(queue.UID), Preempts: queue.Preempts, Clearings: clearingsFromLedger(queue.Clearings)}
		for _, c := range queue.Candidates {
			if !o.yields.passesOver(scheduler.Yield{Rival: queue.ID, Job: c.Job}, now) {
				rival.Candidates = append(rival.Candidates, fromLedger(c))
			}
		}
		rival.Queue = queueName(queue.Owner, queue.Queue)
		if d := queue.Drain; d != nil {
			rival.Drain = config.Known(scheduler.Drain{Job: d.Job, Since: d.Since, GPUs: d.GPUs})
		}
		rivals = append(rivals, rival)
	}
	return rivals
}

func fromLedger(c ledger.Candidate) scheduler.Job {
	need := scheduler.Need{
		GPUs:         c.GPUs,
		On:           c.On,
		Memory:       config.Memory{Bytes: c.Memory, Percent: c.MemoryPercent},
		Util:         c.Util,
		MaxUtil:      c.MaxUtil,
		MaxOccupancy: c.MaxOccupancy,
		RAM:          c.RAM,
		CPUs:         c.CPUs,
		TimeLimit:    c.TimeLimit,

		UtilGuessed:     c.UtilGuessed,
		JoinsUnmeasured: !c.Patient,
		Preemptible:     c.Preemptible,
	}
	return scheduler.Job{ID: c.Job, Name: c.Name, Since: c.Since, Need: need}
}

func toLedger(j scheduler.Job) ledger.Candidate {
	return ledger.Candidate{
		Job:           j.ID,
		Name:          j.Name,
		Since:         j.Since,
		GPUs:          j.GPUs,
		On:            j.On,
		Memory:        j.Memory.Bytes,
		MemoryPercent: j.Memory.Percent,
		Util:          j.Util,
		MaxUtil:       j.MaxUtil,
		MaxOccupancy:  j.MaxOccupancy,
		RAM:           j.RAM,
		CPUs:          j.CPUs,
		TimeLimit:     j.TimeLimit,
		UtilGuessed:   j.UtilGuessed,
		Patient:       !j.JoinsUnmeasured,
		Preemptible:   j.Preemptible,
	}
}

// publish tells the others what this queue waits for, when that has changed.
func (g *Gate) publish(plan scheduler.Result, line ledger.Line) {
	queue := ledger.Queue{Queue: g.queue, Line: line, Peaks: g.published.Peaks, Clearings: clearingsToLedger(plan.Clearings)}
	for _, candidate := range plan.Candidates[:min(len(plan.Candidates), ledger.MostCandidates)] {
		queue.Candidates = append(queue.Candidates, toLedger(candidate))
	}
	if drain, draining := plan.Drain.Get(); draining {
		queue.Drain = &ledger.Drain{Job: drain.Job, Since: drain.Since, GPUs: drain.GPUs}
	}
	// No plan goes by the count of further jobs, which each `add` to a long queue changes. It goes out with the next heartbeat.
	g.published.Line.More = line.More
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
	queue.Peaks = queue.Peaks[:min(len(queue.Peaks), ledger.MostPeaks)]
	queue.Preempts = true
	queue.Reminders = g.reminders
	queue.FreshUntil = ledger.Uptime() + freshFor
	// A ledger that cannot be written to is reported when a claim fails, which matters more.
	switch {
	case len(queue.Candidates)+len(queue.Line.Jobs)+len(queue.Peaks)+len(queue.Clearings)+len(queue.Reminders) == 0:
		g.withdraw()
	case g.entry != nil:
		if g.entry.Update(queue) == nil {
			g.reader.Expect(g.entry)
		}
	default:
		if entry, err := ledger.Join(g.paths.Ledger, queue); err == nil {
			g.entry = entry
			g.entryID = entry.ID()
		}
	}
}

func (g *Gate) withdraw() {
	if g.entry != nil {
		g.entry.Release()
	}
	g.entry = nil
	g.clearings = nil
	g.published = ledger.Queue{Queue: g.queue}
}
