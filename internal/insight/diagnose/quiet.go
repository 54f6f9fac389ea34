package diagnose

import (
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
)

// Start times are read in whole seconds.
const startTimeSlack = 2 * time.Second

// A holder is a process on a GPU, or a claim that has none there.
type holder struct {
	UUID    string `json:"gpu_uuid"`
	PID     int    `json:"pid,omitzero"`
	ClaimID string `json:"claim_id,omitzero"`
}

// Quiet says since when a holder of memory has done no work.
type Quiet struct {
	holder
	Since time.Time `json:"since"`
	// Worked is false when the watching began at Since, so that the quiet may be older.
	Worked bool `json:"worked,omitzero"`
}

func (w *Window) followQuiet(view *machine.View) {
	next := make(map[holder]Quiet, len(w.quiet))
	follow := func(h holder, started time.Time, work config.Maybe[float64]) {
		q, known := w.quiet[h]
		reusedPID := started.After(q.Since.Add(startTimeSlack))
		if !known || reusedPID {
			q = Quiet{holder: h, Since: view.Time}
		}
		if work.Value > 0 {
			q.Since = view.Time
			q.Worked = true
		}
		if known || work.Known {
			next[h] = q
		}
	}
	for i := range view.GPUs {
		gpu := &view.GPUs[i]
		for j := range gpu.Processes {
			p := &gpu.Processes[j]
			follow(holder{UUID: gpu.UUID, PID: p.PID}, p.Started.Value, possibleWork(gpu, p))
		}
		for _, claim := range unusedClaims(gpu) {
			follow(holder{UUID: gpu.UUID, ClaimID: claim.ID}, claim.Since, config.Known(0.0))
		}
	}
	w.quiet = next
}

// possibleWork is above zero when the process may have worked. Where its own share is unknown, the GPU's stands in.
func possibleWork(gpu *machine.GPU, p *machine.Process) config.Maybe[float64] {
	own := trustedUtil(gpu, p)
	if own.Known {
		return own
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
