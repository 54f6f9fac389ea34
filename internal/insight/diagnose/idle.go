package diagnose

import (
	"cmp"
	"fmt"
	"maps"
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

// A holder is a process on a GPU, or a claim that has none there.
type holder struct {
	UUID    string `json:"gpu_uuid"`
	PID     int    `json:"pid,omitzero"`
	ClaimID string `json:"claim_id,omitzero"`
}

// Quiet says since when a holder of memory has done no work. It lets one window carry on from another.
type Quiet struct {
	holder
	Since time.Time `json:"since"`
	// Worked is false when the watching began at Since, so that the quiet may be older.
	Worked bool `json:"worked,omitzero"`
}

// Quiet lists what the window knows of the holders in the latest view.
func (w *Window) Quiet() []Quiet { return slices.Collect(maps.Values(w.quiet)) }

// Recall takes over what another window knew a moment ago. Call it before the first Add.
func (w *Window) Recall(quiet []Quiet) {
	for _, q := range quiet {
		w.quiet[q.holder] = q
	}
}

func (w *Window) followQuiet(view *machine.View) {
	next := make(map[holder]Quiet, len(w.quiet))
	follow := func(h holder, started time.Time, busy config.Maybe[float64]) {
		q, ok := w.quiet[h]
		// Start times are read in whole seconds.
		if reused := started.After(q.Since.Add(2 * time.Second)); !ok || reused {
			q = Quiet{holder: h, Since: view.Time}
		}
		if busy.Value > 0 {
			q.Since, q.Worked = view.Time, true
		}
		if ok || busy.Known {
			next[h] = q
		}
	}
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		for j := range gpu.Processes {
			p := &gpu.Processes[j]
			follow(holder{UUID: gpu.UUID, PID: p.PID}, p.Started.Value, working(gpu, p))
		}
		for _, claim := range unusedClaims(gpu) {
			follow(holder{UUID: gpu.UUID, ClaimID: claim.ID}, claim.Since, config.Known(0.0))
		}
	}
	w.quiet = next
}

// working is above zero when the process may have worked. On a busy card that credits nobody, anyone may have.
func working(gpu *machine.GPU, p *machine.Process) config.Maybe[float64] {
	credited := func(other machine.Process) bool { return other.Util.Value > 0 }
	if p.Util.Known && (p.Util.Value > 0 || gpu.Util.Value < workingUtil || slices.ContainsFunc(gpu.Processes, credited)) {
		return p.Util
	}
	return gpu.Util
}

// unusedClaims have no process on the GPU, not even one that cannot be matched.
func unusedClaims(gpu *machine.GPU) (unused []*machine.Claim) {
	if len(gpu.Claims) == 0 {
		return nil
	}
	used := map[string]bool{}
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		if p.ClaimID == "" && !p.Visible {
			return nil
		}
		used[string(p.ClaimID)] = true
	}
	for i := range gpu.Claims {
		if !used[gpu.Claims[i].ID] {
			unused = append(unused, &gpu.Claims[i])
		}
	}
	return unused
}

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
		if idlers = filter(idlers, func(i idler) bool { return i.PID != 0 }); len(idlers) == 0 {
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
	if id, own := first.JobID.Get(); own {
		finding.Advice = fmt.Sprintf("See whether it hangs with `cotenant logs %d`, and free the memory with `cotenant cancel %d`.", id, id)
	}
	if !first.sure {
		finding.Severity, finding.Short = Hint, "held, and idle now"
		finding.Advice += " While the daemon runs, it records how long the idling lasts."
	}
	if len(blocked) > 0 {
		finding.Severity = Warning
		finding.Summary += " That keeps " + list(blocked, describeWaiter) + " waiting."
	}
	for _, waiter := range blocked {
		if id, own := waiter.JobID.Get(); own {
			finding.Blocks = append(finding.Blocks, id)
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
		suspect := !q.Worked && i.age >= settings.Diagnose.IdleAfter && i.quiet >= shortestWatch && t.cpu.value()+t.childCPU.value() < restingCPU
		if watched && i.quiet > 0 && (i.sure || suspect) {
			idlers = append(idlers, i)
		}
	}
	for _, t := range g.tenants {
		memory := t.Memory.Value
		if !t.Memory.Known && !g.Unified && computing(g.GPU) == 1 {
			memory = g.MemoryUsed.Value
		}
		if !t.Graphics && memory > 0 && memory >= settings.Admission.IdleMemory {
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
	var freed, others config.Bytes
	idle, idleClaims := map[*tenant]bool{}, map[*machine.Claim]bool{}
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
		if !idle[t] {
			others += t.Memory.Value
		}
	}
	wouldBeFree := len(idleClaims) == len(g.Claims) && others <= idleMemory
	room := g.Room.Or(g.MemoryFree.Value)
	return filter(waiters, func(waiter machine.Waiter) bool {
		if waiter.GPUs == 0 || len(waiter.On) > 0 && !slices.Contains(waiter.On, g.UUID) {
			return false
		}
		if need, shares := waiter.Memory.Get(); shares {
			return need > room && need <= min(room+freed, g.MemoryTotal.Or(need))
		}
		return wouldBeFree
	})
}

func describeWaiter(waiter machine.Waiter) string {
	if id, own := waiter.JobID.Get(); own {
		return fmt.Sprintf("job %d (%s)", id, tidy(waiter.Name))
	}
	return fmt.Sprintf("%s (%s)", tidy(waiter.Name), tidy(waiter.User))
}
