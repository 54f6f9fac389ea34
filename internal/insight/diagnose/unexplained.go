package diagnose

import (
	"fmt"
	"slices"

	"cotenant/config"
)

// Less than this is the driver's and the contexts' own.
const leastUnexplained = config.GiB

func (d *Diagnosis) unexplainedMemory(g *device) {
	if g.Unified || len(g.all) < 2 {
		return
	}
	// Memory and processes come from two calls, and a process may start or end between them.
	least := g.MemoryUsed.Value
	for _, s := range g.all[max(0, len(g.all)-enoughSamples):] {
		least = min(least, unexplained(s))
	}
	if least < leastUnexplained {
		return
	}
	if slices.ContainsFunc(g.tenants, func(t *tenant) bool { return t.Visible && !t.Memory.Known }) {
		d.remark(UnexplainedMemory, g, g.name+" does not report each process's memory, so there is no telling who holds how much.")
		return
	}
	unseen := filter(g.tenants, func(t *tenant) bool { return !t.Visible })
	finding := Finding{
		Kind: UnexplainedMemory, Severity: Warning, Place: g.place,
		Short:   fmt.Sprintf("%s held by nobody visible", least),
		Summary: fmt.Sprintf("%s of %s's memory is in use, and no visible process holds it.", least, g.name),
		Advice:  "It belongs to a container, or to the workers of a process that crashed: `sudo fuser -v /dev/nvidia*` lists them.",
	}
	if len(unseen) > 0 {
		finding.Severity = Hint
		finding.Summary += " The driver names " + list(unseen, (*tenant).String) + ", in another PID namespace or hidden from you."
		finding.Advice = "Look from the host, outside any container, to see whose it is."
	}
	d.add(finding, unseen...)
}

func unexplained(s sample) config.Bytes {
	rest := s.MemoryUsed.Value
	for i := range s.Processes {
		if p := &s.Processes[i]; p.Visible || p.ClaimID != "" {
			rest -= p.Memory.Value
		}
	}
	// A job in a container cannot be matched to its claim, which still accounts for that much.
	for i := range s.Claims {
		if claim := &s.Claims[i]; !claim.Use.Known {
			rest -= claim.Memory.Or(max(rest, 0))
		}
	}
	return rest
}
