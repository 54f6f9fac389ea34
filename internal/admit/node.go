package admit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/monitor"
	"cotenant/scheduler"
)

// A reading may be this much older than the interval before no job starts on it.
const staleAfter = 2 * time.Second

// devices are the GPUs that jobs run on, in the planner's order: a MIG card stands aside for its slices.
func (o *Observer) devices() []monitor.GPU {
	return slices.DeleteFunc(slices.Clone(o.snapshot.GPUs), func(gpu monitor.GPU) bool { return gpu.Partitioned })
}

// node is this machine as the planner sees it, without the claim whose ID is except.
func (o *Observer) node(except string) scheduler.Node {
	host := o.snapshot.Host
	node := scheduler.Node{
		Name: o.snapshot.Hostname, CPUs: float64(host.CPUs), RAM: host.RAMTotal.Value, RAMAvailable: host.RAMAvailable,
		NoGPUs: string(o.snapshot.Error),
	}
	for _, claim := range o.book.claims {
		if claim.current() && claim.ID != except {
			tenant := scheduler.Tenant{Own: o.owns(claim.Owner, claim.Queue), CPUs: claim.CPUs, RAM: claim.RAM}
			if claim.RAM > 0 {
				tenant.RAMUse = o.ramUse(claim)
			}
			node.Tenants = append(node.Tenants, tenant)
		}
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
		UUID: cmp.Or(gpu.UUID, gpu.Label()), Label: gpu.Label(), Model: gpu.Name, Unavailable: o.unavailable(gpu),
		Excluded:  !Allowed(gpu, o.settings.Queue),
		Exclusive: gpu.Mode == monitor.Exclusive, Slice: gpu.Slice.Known, Unified: gpu.Unified,
		Usable: usable(gpu), Free: gpu.MemoryFree.Value,
		Util: gpu.Util, Occupancy: gpu.Occupancy, Temperature: gpu.Temperature,
		Outsiders: w.outsiders.list(w.account, o.theirPeaks(gpu.UUID)),
	}
	for _, s := range w.account.claims {
		if c := s.claim; c.ID != except {
			planned.Claims = append(planned.Claims, scheduler.Claim{
				User: o.userName(c.UID), Name: c.Name, Own: o.owns(c.Owner, c.Queue), Whole: c.Whole,
				Memory: c.Memory, Use: s.use(), Util: w.meters[c.ID].counted, Deadline: c.Deadline,
			})
		}
	}
	return planned
}

func usable(gpu monitor.GPU) config.Bytes { return gpu.MemoryTotal.Value - gpu.MemoryReserved.Value }

// ramUse is what a job has taken of its claim, and so is already missing from the host's available RAM.
func (o *Observer) ramUse(claim *knownClaim) (use config.Bytes) {
	const rescanAfter = 5 * time.Second // a scan reads every process of the machine
	if claim.PID <= 1 {
		return 0
	}
	if time.Since(o.scanned) > rescanAfter {
		o.processes, o.scanned = proc.Scan(), time.Now()
	}
	for _, process := range o.processes.Descendants(claim.PID) {
		use += config.Bytes(process.Resident)
	}
	return use
}

func (o *Observer) unavailable(gpu monitor.GPU) string {
	switch age := time.Since(gpu.ReadAt); {
	case gpu.Error != "":
		fault, _, _ := strings.Cut(string(gpu.Error), ":")
		if fault == "lost" || fault == "hung" {
			return "is " + fault
		}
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

// answersTo reports whether a name from --on or queue.gpus means this GPU. A card's index covers its slices.
func answersTo(gpu monitor.GPU, name string) bool {
	card, _, _ := strings.Cut(gpu.Label(), ":")
	return name == gpu.Label() || name == card || (len(gpu.UUID) >= len(name) && strings.EqualFold(gpu.UUID[:len(name)], name))
}
