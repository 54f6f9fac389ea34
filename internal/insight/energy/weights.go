package energy

import "cotenant/internal/admit/machine"

// weights say, by claim ID, who has how much of a card's work. They are all zero on an idle card.
type weights map[string]float64

// outsiders stands in for the ID of a claim.
const outsiders = ""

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
		for id, weight := range within {
			if weight > 0 {
				weight *= float64(slice.MemoryTotal.Or(1)) / total
			}
			w[id] += weight
		}
	}
	return w
}

func weighDevice(gpu *machine.GPU) weights {
	w := weights{}
	var unmatched []string
	for _, claim := range gpu.Claims {
		w[claim.ID] = 0
		if !claim.Use.Known {
			unmatched = append(unmatched, claim.ID)
		}
	}
	// A process in another PID namespace, as in a container, is most likely that of a claim that has none.
	add := func(p *machine.Process, weight float64) {
		if p.ClaimID != "" || p.Visible || len(unmatched) == 0 {
			w[string(p.ClaimID)] += weight
			return
		}
		for _, id := range unmatched {
			w[id] += weight / float64(len(unmatched))
		}
	}
	for i := range gpu.Processes {
		add(&gpu.Processes[i], gpu.Processes[i].Util.Or(0))
	}
	if w.total() > 0 || gpu.Util.Known && gpu.Util.Value == 0 {
		return w
	}
	// The card works, or may, and does not say for whom.
	for i := range gpu.Processes {
		if p := &gpu.Processes[i]; !p.Graphics && (gpu.Util.Known || !p.Util.Known) {
			add(p, 1)
		}
	}
	if w.total() > 0 || !gpu.Util.Known {
		return w
	}
	for _, claim := range gpu.Claims {
		w[claim.ID] = 1
	}
	if len(gpu.Claims) == 0 {
		w[outsiders] = 1
	}
	return w
}
