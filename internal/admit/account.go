package admit

import (
	"slices"

	"cotenant/config"
	"cotenant/monitor"
)

// An account divides one reading of a GPU among the claims on it, outsiders, and what nothing explains.
type account struct {
	claims  []share
	owners  map[int]*knownClaim // by PID
	outside []monitor.Process   // visible processes without a claim on this GPU
	// mpsServers hold a little memory, and run their clients' kernels.
	mpsServers []monitor.Process
	// leaving is held by jobs that have just ended.
	leaving config.Bytes
	// unexplained is held by no process that can be named, and by no claim either.
	unexplained config.Bytes
	// opaque is set when some process cannot be identified or measured, as in a container or under WSL.
	opaque bool
	// occupied is set when the driver lists any process at all.
	occupied bool
	// computing is set when one of them is more than a graphics process.
	computing bool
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
	a.addClaims(gpu, book)
	var explained config.Bytes
	for _, process := range gpu.Processes {
		claim := book.ownerOf(process, gpu.UUID, previous[process.PID])
		explained += a.addProcess(process, claim, gpu.UUID)
	}
	a.spillOver()
	a.absorb(max(gpu.MemoryUsed.Value-explained, 0), gpu.UUID)
	a.opaque = a.opaque || !a.occupied
	return a
}

func (a *account) addClaims(gpu monitor.GPU, book *claimBook) {
	for _, claim := range book.claims {
		switch {
		case !claim.on(gpu.UUID):
		case claim.current():
			a.claims = append(a.claims, share{claim: claim})
		case claim.Whole:
			a.justEnded = config.Known(gpu.MemoryTotal.Value)
		default:
			a.justEnded = config.Known(a.justEnded.Value + claim.Memory)
		}
	}
}

// addProcess returns the memory that the process explains. Its claim may be nil.
func (a *account) addProcess(process monitor.Process, claim *knownClaim, gpu string) config.Bytes {
	a.opaque = a.opaque || !process.Memory.Known
	if process.MPSServer {
		a.mpsServers = append(a.mpsServers, process)
		return process.Memory.Value
	}
	a.computing = a.computing || !process.Graphics
	if claim != nil {
		a.owners[process.PID] = claim
	}
	switch {
	case claim != nil && !claim.current():
		a.leaving += process.Memory.Value
	case claim != nil && claim.on(gpu):
		i := slices.IndexFunc(a.claims, func(s share) bool { return s.claim == claim })
		a.claims[i].add(process)
	case process.Visible:
		a.outside = append(a.outside, process)
	default:
		a.opaque = true
		return 0
	}
	return process.Memory.Value
}

// sharesThroughMPS reports whether a user's jobs would be clients of an MPS server here, which exclusive mode does not limit.
// A server takes only its own user's clients. One that root runs takes everyone's.
func (a *account) sharesThroughMPS(uid int) bool {
	return slices.ContainsFunc(a.mpsServers, func(server monitor.Process) bool {
		return server.UID.Value == uid || server.UID.Value == 0
	})
}

func (s *share) add(process monitor.Process) {
	if !s.matched {
		s.matched = true
		s.memory = process.Memory
		s.util = process.Util
		return
	}
	s.memory = sum(s.memory, process.Memory)
	s.util = sum(s.util, process.Util)
}

// sum is known if both parts are. Its Value is what is known of them.
func sum[T ~int64 | ~float64](a, b config.Maybe[T]) config.Maybe[T] {
	return config.Maybe[T]{Value: a.Value + b.Value, Known: a.Known && b.Known}
}

// spillOver lets a program that reserves twice on one GPU fill its first claim, and then its second.
func (a *account) spillOver() {
	for i := range a.claims {
		from := &a.claims[i]
		if !from.memory.Known || from.claim.Whole {
			continue
		}
		later := a.claims[i+1:]
		j := slices.IndexFunc(later, func(s share) bool {
			return !s.matched && s.claim.PID == from.claim.PID && s.claim.UID == from.claim.UID
		})
		if j < 0 {
			continue
		}
		excess := max(from.memory.Value-from.claim.Memory, 0)
		from.memory.Value -= excess
		later[j].matched = true
		later[j].memory = config.Known(excess)
		later[j].util = config.Maybe[float64]{Known: from.util.Known}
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
