package energy

import "cotenant/internal/admit/machine"

// A Consumer is a claim, or all of one user's processes that have none.
type Consumer struct {
	Claim string // its ID
	User  string // empty if unknown
}

// ConsumerOf takes a process under a claim for the claim's user's.
func ConsumerOf(gpu *machine.GPU, p *machine.Process) Consumer {
	for _, claim := range gpu.Claims {
		if claim.ID == string(p.ClaimID) {
			return ofClaim(claim)
		}
	}
	return Consumer{Claim: string(p.ClaimID), User: string(p.User)}
}

// outsiders stands in for the ID of a claim.
const outsiders = ""

func ofClaim(claim machine.Claim) Consumer { return Consumer{Claim: claim.ID, User: claim.User} }

// AtWork tells who has some of the work on a card or a MIG slice.
func AtWork(gpu *machine.GPU) func(Consumer) bool {
	w := weighDevice(gpu)
	return func(c Consumer) bool { return w[c] > 0 }
}

// weights say who has how much of a card's work. They are all zero on an idle card.
type weights map[Consumer]float64

func (w weights) total() (sum float64) {
	for _, weight := range w {
		sum += weight
	}
	return sum
}

func weigh(card *machine.GPU, all []machine.GPU) weights {
	if !card.Partitioned {
		return weighDevice(card)
	}
	// Slices report no utilisation of the whole card, so each that works counts by its size.
	w := weights{}
	for i := range all {
		slice := &all[i]
		if !slice.Slice.Known || slice.Index != card.Index {
			continue
		}
		within := weighDevice(slice)
		total := within.total()
		for consumer, weight := range within {
			if weight > 0 {
				weight *= float64(slice.MemoryTotal.Or(1)) / total
			}
			w[consumer] += weight
		}
	}
	return w
}

func weighDevice(gpu *machine.GPU) weights {
	w := weights{}
	for _, claim := range gpu.Claims {
		w[ofClaim(claim)] = 0
	}
	// What is credited to nobody, or to an MPS server, is the work of processes that show none of their own.
	var silent []*machine.Process
	rest := gpu.Uncredited
	for i := range gpu.Processes {
		p := &gpu.Processes[i]
		switch {
		case p.MPSServer:
			rest += p.Util.Value
		case p.Util.Value > 0:
			w.credit(gpu, p, p.Util.Value)
		case !p.Graphics && (gpu.Util.Known || !p.Util.Known):
			silent = append(silent, p)
		}
	}
	mayWork := gpu.Util.Value > 0 || !gpu.Util.Known && len(silent) > 0
	if mayWork && w.total()+rest == 0 {
		rest = 1
	}
	if rest > 0 {
		w.shareOut(gpu, silent, rest)
	}
	return w
}

// shareOut gives equal parts to the processes or, without any, to the claims, or else all to the outsiders.
func (w weights) shareOut(gpu *machine.GPU, processes []*machine.Process, weight float64) {
	switch {
	case len(processes) > 0:
		for _, p := range processes {
			w.credit(gpu, p, weight/float64(len(processes)))
		}
	case len(gpu.Claims) > 0 && w.total() == 0:
		for _, claim := range gpu.Claims {
			w[ofClaim(claim)] += weight / float64(len(gpu.Claims))
		}
	default:
		w[Consumer{}] += weight
	}
}

// credit takes a process in another PID namespace, as in a container, for that of the claims that have none.
func (w weights) credit(gpu *machine.GPU, p *machine.Process, weight float64) {
	var unmatched []Consumer
	for _, claim := range gpu.Claims {
		if !claim.Use.Known {
			unmatched = append(unmatched, ofClaim(claim))
		}
	}
	if p.ClaimID != "" || p.Visible || len(unmatched) == 0 {
		w[ConsumerOf(gpu, p)] += weight
		return
	}
	for _, consumer := range unmatched {
		w[consumer] += weight / float64(len(unmatched))
	}
}
