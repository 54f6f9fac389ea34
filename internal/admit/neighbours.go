package admit

import (
	"fmt"
	"slices"

	"cotenant/config"
	"cotenant/monitor"
	"cotenant/scheduler"
)

// An Overrun is a job of this queue that has outgrown its claim, and taken memory that was promised to a neighbour.
type Overrun struct {
	ClaimID string
	Use     config.Bytes
	Victim  string // such as "train.py (guest)"
}

// Overruns lists those of the last snapshot observed.
func (o *Observer) Overruns() []Overrun {
	var overruns []Overrun
	for _, gpu := range o.snapshot.GPUs {
		overruns = append(overruns, o.overrunsOn(gpu)...)
	}
	return overruns
}

func (o *Observer) overrunsOn(gpu monitor.GPU) []Overrun {
	account := &o.watchOf(gpu).account
	if !slices.ContainsFunc(account.claims, share.outgrown) {
		return nil
	}
	planned := o.plannerGPU(gpu, "")
	// The reading may be older than a claim on the room of a job that has just ended.
	planned.Free += account.leaving
	// A tentative claim is about to be withdrawn if it does not fit, so it is nobody's victim.
	for i, s := range account.claims {
		if !s.claim.Committed {
			planned.Claims[i].Memory = 0
		}
	}
	var overruns []Overrun
	for i, s := range account.claims {
		if !s.outgrown() || !o.owns(s.claim.Owner, s.claim.Queue) {
			continue
		}
		if victim, endangered := scheduler.Endangers(planned, i); endangered {
			overruns = append(overruns, Overrun{ClaimID: s.claim.ID, Use: s.memory.Value, Victim: who(victim.Name, victim.User)})
		}
	}
	return overruns
}

func (s share) outgrown() bool { return !s.claim.Whole && s.memory.Value > s.claim.Kept() }

// Neighbours says who else held memory on a job's GPUs, which tells whose fault a memory failure was.
type Neighbours struct {
	// Any is false when the job had its GPUs to itself, but for a desktop or the like.
	Any bool
	// Intruder names the one that held most memory without a claim to it, and Intrusion is how much.
	Intruder  string
	Intrusion config.Bytes
	// Usable is the memory of the smallest of the GPUs.
	Usable config.Bytes
	// LeftFor names another GPU on which the job was seen, or is "".
	LeftFor string
}

// Neighbours reports on the GPUs with these UUIDs as of the last snapshot observed, leaving out one claim.
func (o *Observer) Neighbours(uuids []string, claimID string) (n Neighbours) {
	if claim := o.book.byID[claimID]; claim != nil {
		n.LeftFor = claim.leftFor
	}
	accuse := func(excess config.Bytes, format string, args ...any) {
		if excess > n.Intrusion {
			n.Intruder = fmt.Sprintf(format, args...)
			n.Intrusion = excess
		}
	}
	for _, gpu := range o.snapshot.GPUs {
		if !slices.Contains(uuids, gpu.UUID) {
			continue
		}
		planned := o.plannerGPU(gpu, claimID)
		if n.Usable == 0 || planned.Usable < n.Usable {
			n.Usable = planned.Usable
		}
		for _, c := range planned.Claims {
			n.Any = n.Any || c.Use > 0
			if !c.Whole {
				accuse(c.Use-c.Memory, "%s held %s on a claim of %s", who(c.Name, c.User), c.Use, c.Memory)
			}
		}
		hasDesktop := planned.Desktop() > 0
		for _, outsider := range planned.Outsiders {
			if outsider.Graphics && hasDesktop {
				continue
			}
			if outsider.Peak > o.settings.Admission.IdleMemory && outsider.Name != endingJob {
				n.Any = true
				accuse(outsider.Peak, "%s held %s without a claim", who(outsider.Name, outsider.User), outsider.Peak)
			}
		}
	}
	return n
}

func who(name, user string) string {
	if user == "" {
		return name
	}
	return name + " (" + user + ")"
}
