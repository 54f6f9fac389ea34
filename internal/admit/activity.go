package admit

import (
	"slices"
	"time"

	"cotenant/internal/base/proc"
	"cotenant/monitor"
)

// An Activity is what a job does on the GPUs.
type Activity int

// A job is Resting only if that is certain.
const (
	MayWork Activity = iota
	Working
	Resting
)

// Activity is a claim's, as of the last snapshot observed. Work on a GPU that it has strayed to counts too.
func (o *Observer) Activity(claimID string) Activity {
	claim := o.book.byID[claimID]
	if claim == nil {
		return MayWork
	}
	certain := 0
	for _, gpu := range o.devices() {
		switch o.activityOn(gpu, claimID) {
		case Working:
			return Working
		case Resting:
			if claim.on(gpu.UUID) {
				certain++
			}
		case MayWork:
		}
	}
	if certain < len(claim.GPUs) {
		return MayWork
	}
	return Resting
}

func (o *Observer) activityOn(gpu monitor.GPU, claimID string) Activity {
	w := o.watchOf(gpu)
	credited := slices.ContainsFunc(gpu.Processes, func(p monitor.Process) bool { return p.Util.Value > 0 })
	uncredited := w.uncredited.shown > 0 || gpu.Util.Value > 0 && !credited
	hidden := w.account.opaque && w.account.occupied
	activity := Resting
	if o.unavailable(gpu) != "" || !gpu.Util.Known || uncredited || hidden {
		activity = MayWork
	}
	for _, process := range gpu.Processes {
		owner := w.account.owners[process.PID]
		switch {
		case owner == nil || owner.ID != claimID:
		case process.Util.Value > 0:
			return Working
		case !process.Util.Known || process.MPSClient:
			activity = MayWork
		}
	}
	return activity
}

// HasWorked reports whether a claim's job has ever been seen at work on one of its GPUs.
func (o *Observer) HasWorked(claimID string) bool {
	for _, w := range o.watches {
		m := w.meters[claimID]
		if m != nil && m.progress.Worked {
			return true
		}
	}
	return false
}

// CPUTime is what a claim's processes, and those that they have collected, have used. It reads every process of the machine.
func (o *Observer) CPUTime(claimID string) (used time.Duration) {
	claim := o.book.byID[claimID]
	if claim == nil || claim.PID <= 1 {
		return 0
	}
	for _, process := range processesUnder(&claim.Claim, proc.Scan()) {
		used += process.CPU + process.CollectedCPU
	}
	return used
}
