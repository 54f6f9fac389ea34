package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

const (
	// A process that was never seen to work is suspected after this much watching, if it is old enough and its CPU rests too.
	shortestWatch = time.Second
	restingCPU    = 10
)

// An idler holds memory and does no work.
type idler struct {
	*tenant
	memory config.Bytes
	quiet  time.Duration
	// sure is false when it has not been watched for long enough, and only its age suggests that it idles.
	sure bool
	age  time.Duration
}

func (d *Diagnosis) idleHolder(g *device, quiet map[holder]Quiet, waiters []machine.Waiter, settings config.Settings) {
	idlers := g.idlers(quiet, settings)
	if len(idlers) == 0 {
		return
	}
	blocked := blockedBy(idlers, g, waiters, settings.Admission.IdleMemory)
	if len(blocked) == 0 {
		// A claim that nobody waits for does no harm.
		idlers = filter(idlers, func(i idler) bool { return i.PID != 0 })
		if len(idlers) == 0 {
			return
		}
	}
	first := idlers[0]
	finding := Finding{
		Kind: IdleHolder, Severity: Warning, Place: g.place,
		Short:   "held but idle for " + text.Duration(first.quiet),
		Summary: fmt.Sprintf("On %s, %s.", g.name, list(idlers, idler.String)),
		Advice:  "Ask its owner to end it, or to restart its kernel if it is a notebook.",
	}
	if first.JobID.Known {
		id := first.JobID.Value
		finding.Advice = fmt.Sprintf("See whether it hangs with `cotenant logs %d`, and free the memory with `cotenant cancel %d`.", id, id)
	}
	if !first.sure {
		finding.Severity = Hint
		finding.Short = "held, and idle now"
		finding.Advice += " While the daemon runs, it records how long the idling lasts."
	}
	if len(blocked) > 0 {
		finding.Severity = Warning
		finding.Summary += " That keeps " + list(blocked, describeWaiter) + " waiting."
		finding.Reminders = reminders(idlers, blocked[0], g.place)
	}
	for _, waiter := range blocked {
		if waiter.JobID.Known {
			finding.Blocks = append(finding.Blocks, waiter.JobID.Value)
		}
	}
	culprits := make([]*tenant, len(idlers))
	for i := range idlers {
		culprits[i] = idlers[i].tenant
	}
	d.add(finding, culprits...)
}

// idlers come sure ones first, and then by size.
func (g *device) idlers(quiet map[holder]Quiet, settings config.Settings) (idlers []idler) {
	consider := func(h holder, t *tenant, memory config.Bytes, started config.Maybe[time.Time]) {
		q, watched := quiet[h]
		i := idler{tenant: t, memory: memory, quiet: g.now.Sub(q.Since), age: g.now.Sub(started.Or(g.now))}
		i.sure = i.quiet >= settings.Diagnose.IdleAfter
		neverWorked := !q.Worked && i.quiet >= shortestWatch
		suspect := neverWorked && i.age >= settings.Diagnose.IdleAfter && t.hostCPU() < restingCPU
		if watched && i.quiet > 0 && (i.sure || suspect) {
			idlers = append(idlers, i)
		}
	}
	for _, t := range g.tenants {
		memory := t.Memory.Value
		if !t.Memory.Known && !g.Unified && countComputing(g.GPU) == 1 {
			memory = g.MemoryUsed.Value
		}
		if computes(t.Process) && memory > 0 && memory >= settings.Admission.IdleMemory {
			consider(holder{UUID: g.UUID, PID: t.PID}, t, memory, t.Started)
		}
	}
	for _, claim := range unusedClaims(g.GPU) {
		t := &tenant{Process: &machine.Process{ClaimID: monitor.Text(claim.ID), JobID: claim.JobID}, claim: claim}
		consider(holder{UUID: g.UUID, ClaimID: claim.ID}, t, claim.Memory.Or(g.MemoryFree.Value), config.Known(claim.Since))
	}
	slices.SortStableFunc(idlers, func(a, b idler) int {
		switch {
		case a.sure == b.sure:
			return cmp.Compare(b.memory, a.memory)
		case a.sure:
			return -1
		}
		return 1
	})
	return idlers
}

func (i idler) String() string {
	verb := "holds"
	if i.PID == 0 {
		verb = "claims"
	}
	if i.sure {
		return fmt.Sprintf("%s %s %s and has done no work for %s", i.tenant, verb, i.memory, text.Duration(i.quiet))
	}
	return fmt.Sprintf("%s, started %s ago, %s %s and has done no work in the %s that it was watched",
		i.tenant, text.Duration(i.age), verb, i.memory, text.Duration(i.quiet))
}

// blockedBy lists the waiters that do not fit the GPU now, and would without the idlers.
func blockedBy(idlers []idler, g *device, waiters []machine.Waiter, idleMemory config.Bytes) []machine.Waiter {
	if g.Closed.Known {
		return nil
	}
	var freed, others config.Bytes
	idle := map[*tenant]bool{}
	idleClaims := map[*machine.Claim]bool{}
	for _, i := range idlers {
		idle[i.tenant] = true
		if i.claim == nil {
			freed += i.memory
		} else if !idleClaims[i.claim] {
			idleClaims[i.claim] = true
			freed += max(i.memory, i.claim.Memory.Or(g.MemoryTotal.Value))
		}
	}
	for _, t := range g.tenants {
		if !idle[t] && computes(t.Process) {
			others += t.Memory.Value
		}
	}
	wouldBeFree := len(idleClaims) == len(g.Claims) && others <= idleMemory
	room := g.Room.Or(g.MemoryFree.Value)
	return filter(waiters, func(waiter machine.Waiter) bool {
		if waiter.Later || waiter.GPUs == 0 || len(waiter.On) > 0 && !slices.Contains(waiter.On, g.UUID) {
			return false
		}
		if !waiter.Memory.Known {
			return wouldBeFree
		}
		need := waiter.Memory.Value
		return need > room && need <= min(room+freed, g.MemoryTotal.Or(need))
	})
}

func reminders(idlers []idler, first machine.Waiter, place Place) (all []machine.Reminder) {
	for _, i := range idlers {
		if i.sure && i.UID.Known {
			waiter := fmt.Sprintf("%s (%s)", tidy(first.Name), tidy(first.User))
			all = append(all, machine.Reminder{UID: i.UID.Value, PID: i.PID, Name: tidy(i.Name), GPU: string(place.Label), Waiter: waiter})
		}
	}
	return all
}

func describeWaiter(waiter machine.Waiter) string {
	if waiter.JobID.Known {
		return fmt.Sprintf("job %d (%s)", waiter.JobID.Value, tidy(waiter.Name))
	}
	return fmt.Sprintf("%s (%s)", tidy(waiter.Name), tidy(waiter.User))
}
