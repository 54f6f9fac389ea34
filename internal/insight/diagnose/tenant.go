package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
)

const (
	// A process works when it has at least this share of the GPU's time.
	workingUtil = 5
	// A sentence names this many, and counts the rest.
	mostNamed   = 4
	longestName = 40
)

// A tenant is a process, with its averages over the recent samples.
type tenant struct {
	*machine.Process
	claim                       *machine.Claim // nil without one on this GPU
	util, cpu, childCPU, waitIO average
}

// tenantsOver averages the GPU's latest processes over some samples. The busiest comes first.
func tenantsOver(gpu *machine.GPU, samples series) []*tenant {
	storage := make([]tenant, len(gpu.Processes))
	tenants := make([]*tenant, len(gpu.Processes))
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		storage[i] = tenant{Process: p, claim: claimOn(gpu, string(p.ClaimID))}
		tenants[i] = &storage[i]
	}
	for _, s := range samples {
		for i := range s.Processes {
			p := &s.Processes[i]
			// A process mostly keeps its place in the list.
			place := i
			if i >= len(tenants) || tenants[i].PID != p.PID {
				place = indexOfPID(tenants, p.PID)
			}
			if place < 0 {
				continue
			}
			t := tenants[place]
			t.util.add(trustedUtil(s.GPU, p))
			t.cpu.add(p.CPU)
			t.childCPU.add(p.ChildCPU)
			t.waitIO.count(p.WaitsForIO)
		}
	}
	slices.SortStableFunc(tenants, func(a, b *tenant) int { return cmp.Compare(b.util.value(), a.util.value()) })
	return tenants
}

func indexOfPID(tenants []*tenant, pid int) int {
	return slices.IndexFunc(tenants, func(t *tenant) bool { return t.PID == pid })
}

// trustedUtil is unknown for a client of MPS, whose work counts as its server's, and for a process that reads 0%
// while the GPU has load that nobody is credited with.
func trustedUtil(gpu *machine.GPU, p *machine.Process) config.Maybe[float64] {
	if p.MPSClient || p.Util.Value == 0 && hasUncreditedLoad(gpu) {
		return config.Maybe[float64]{}
	}
	return p.Util
}

func hasUncreditedLoad(gpu *machine.GPU) bool {
	if gpu.Uncredited > 0 {
		return true
	}
	// A host with an earlier release does not send that figure.
	for i := range gpu.Processes {
		if gpu.Processes[i].Util.Value > 0 {
			return false
		}
	}
	return gpu.Util.Value >= workingUtil
}

// hostCPU is what it and its descendants use, in percent of one core.
func (t *tenant) hostCPU() float64 { return t.cpu.value() + t.childCPU.value() }

func (t *tenant) String() string {
	name := string(t.Name)
	user := string(t.User)
	if t.claim != nil {
		name = cmp.Or(t.claim.Name, name)
		user = cmp.Or(t.claim.User, user)
	}
	switch {
	case t.JobID.Known:
		return fmt.Sprintf("job %d (%s)", t.JobID.Value, tidy(name))
	case t.PID == 0:
		return fmt.Sprintf("%s (%s)", tidy(name), tidy(user))
	case name == "":
		return fmt.Sprintf("PID %d", t.PID)
	case user == "":
		return fmt.Sprintf("%s (PID %d)", tidy(name), t.PID)
	}
	return fmt.Sprintf("%s (%s, PID %d)", tidy(name), tidy(user), t.PID)
}

func tidy[S ~string](untrusted S) string { return text.Shorten(text.Clean(untrusted), longestName) }

// list names the first few items, and counts the rest.
func list[T any](items []T, describe func(T) string) string {
	var words []string
	for _, item := range items[:min(len(items), mostNamed)] {
		words = append(words, describe(item))
	}
	if len(items) > mostNamed {
		words = append(words, fmt.Sprintf("%d more", len(items)-mostNamed))
	}
	return text.List(words)
}

// runBy ends a sentence with those who do the work, if they are known.
func runBy(tenants []*tenant) string {
	if len(tenants) == 0 {
		return ""
	}
	return " It runs " + list(tenants, (*tenant).String) + "."
}
