package admit

import (
	"cotenant/config"
	"cotenant/monitor"
)

// An account divides one reading of a GPU among the claims on it, outsiders, and what nothing explains.
type account struct {
	claims  []share
	owners  map[int]*knownClaim // by PID
	outside []monitor.Process   // visible processes without a claim on this GPU
	// leaving is held by jobs that have just ended.
	leaving config.Bytes
	// unexplained is held by no process that can be named, and by no claim either.
	unexplained config.Bytes
	// opaque is set when some process cannot be identified or measured, as in a container or under WSL.
	opaque bool
	// occupied is set when the driver lists any process at all.
	occupied bool
	// justEnded is the most that the jobs which have just ended could still show.
	justEnded config.Maybe[config.Bytes]
}

// A share is one claim's part of a reading.
type share struct {
	claim   *knownClaim
	matched bool
	memory  config.Maybe[config.Bytes] // of its processes
	// absorbed is unexplained memory that is taken to be its own, for want of a matched process.
	absorbed config.Bytes
	util     config.Maybe[float64]
}

func (s share) use() config.Bytes { return s.memory.Value + s.absorbed }

// divide is pure. previous holds the last account's owners, because a PID keeps its claim after it exits.
func divide(gpu monitor.GPU, book *claimBook, previous map[int]*knownClaim) account {
	a := account{owners: map[int]*knownClaim{}, occupied: len(gpu.Processes) > 0}
	index := map[string]int{}
	for _, claim := range book.claims {
		switch {
		case !claim.on(gpu.UUID):
		case claim.current():
			index[claim.ID] = len(a.claims)
			a.claims = append(a.claims, share{claim: claim})
		case claim.Whole:
			a.justEnded = config.Known(gpu.MemoryTotal.Value)
		default:
			a.justEnded = config.Known(a.justEnded.Value + claim.Memory)
		}
	}
	var explained config.Bytes
	for _, process := range gpu.Processes {
		claim := book.match(process, gpu.UUID)
		// A supervisor can go on to another job while a reading still shows its last one.
		if before := previous[process.PID]; before != nil {
			if known := book.byID[before.ID]; !process.Visible || (known != nil && !known.current() && claim != nil && claim.Job != known.Job) {
				claim = known
			}
		}
		if claim != nil {
			a.owners[process.PID] = claim
		}
		a.opaque = a.opaque || !process.Memory.Known
		switch {
		case claim != nil && !claim.current():
			a.leaving += process.Memory.Value
		case claim != nil && claim.on(gpu.UUID):
			a.claims[index[claim.ID]].add(process)
		case process.Visible:
			a.outside = append(a.outside, process)
		default:
			a.opaque = true
			continue
		}
		explained += process.Memory.Value
	}
	a.spillOver()
	a.absorb(max(gpu.MemoryUsed.Value-explained, 0), gpu.UUID)
	a.opaque = a.opaque || !a.occupied
	return a
}

func (s *share) add(process monitor.Process) {
	first := !s.matched
	s.matched = true
	s.memory = config.Maybe[config.Bytes]{Value: s.memory.Value + process.Memory.Value, Known: process.Memory.Known && (first || s.memory.Known)}
	s.util = config.Maybe[float64]{Value: s.util.Value + process.Util.Value, Known: process.Util.Known && (first || s.util.Known)}
}

// spillOver lets a program that reserves twice on one GPU fill its first claim, and then its second.
func (a *account) spillOver() {
	for i := range a.claims {
		from := &a.claims[i]
		for j := i + 1; j < len(a.claims) && from.memory.Known && !from.claim.Whole; j++ {
			if to := &a.claims[j]; !to.matched && to.claim.PID == from.claim.PID && to.claim.UID == from.claim.UID {
				excess := max(from.memory.Value-from.claim.Memory, 0)
				from.memory.Value -= excess
				to.matched, to.memory, to.util = true, config.Known(excess), config.Maybe[float64]{Known: from.util.Known}
				break
			}
		}
	}
}

// absorb gives unexplained memory to the claims whose use is unknown, but never what was there before they were made.
func (a *account) absorb(unexplained config.Bytes, gpu string) {
	var before config.Bytes
	for _, s := range a.claims {
		if !s.memory.Known {
			before = max(before, min(s.claim.Beside[gpu], unexplained))
		}
	}
	rest := unexplained - before
	for i := range a.claims {
		s := &a.claims[i]
		switch {
		case s.memory.Known || s.claim.PID == 0:
		case s.claim.Whole:
			s.absorbed = rest
		default:
			s.absorbed = min(rest, max(s.claim.Memory-s.memory.Value, 0))
		}
		rest -= s.absorbed
	}
	a.unexplained = before + rest
}

// spareUtil is the part of the GPU's utilisation that neither a claim nor a measured outsider accounts for.
// It is unknown just after a job has ended, when the driver's average still holds that job's work.
func (a *account) spareUtil(gpu monitor.GPU) config.Maybe[float64] {
	spare := gpu.Util.Value
	for _, s := range a.claims {
		if s.claim.Whole && !s.util.Known {
			return config.Known(0.0)
		}
		spare -= s.util.Or(s.claim.Util)
	}
	for _, process := range a.outside {
		spare -= process.Util.Value
	}
	return config.Maybe[float64]{Value: max(spare, 0), Known: gpu.Util.Known && !a.justEnded.Known}
}
