package admit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/admit/trial"
	"cotenant/scheduler"
)

// guessedUtil is for a job whose utilisation is neither declared nor learned. A setting that was changed goes before the history.
func (o *Observer) guessedUtil(guess learn.Guess) float64 {
	assumed := o.settings.Admission.AssumedUtil
	if assumed != defaultAssumedUtil {
		return assumed
	}
	return guess.Util.Or(assumed)
}

var defaultAssumedUtil = config.Default().Admission.AssumedUtil

// allowTrial lets a job of unknown size start beside others, if it is one that can be stopped and run again.
func (r *Request) allowTrial(need *scheduler.Need) {
	unknown := r.Spec.Memory.Auto && r.Estimate == 0
	if unknown && r.Restartable && !r.keepsAlone() && !r.Urgent && need.GPUs == 1 && need.Cluster == "" {
		need.Trial = true
		need.LeastMemory = trial.LeastRoom(r.Guess, r.Needed)
	}
}

// keepsAlone reports whether the job has made way so often that it must be the first on its GPU.
func (r *Request) keepsAlone() bool { return r.Spec.Memory.Auto && r.Stops >= trial.MostStops }

// Offered is the memory of each GPU, by UUID, that some of this queue's claims can have between them.
func (o *Observer) Offered(claimIDs map[string]bool) map[string]config.Bytes {
	offered := map[string]config.Bytes{}
	for _, gpu := range o.devices() {
		w := o.watchOf(gpu)
		memory := usable(gpu) - o.settings.Admission.Headroom
		for _, s := range w.account.claims {
			if !claimIDs[s.claim.ID] {
				memory -= max(s.claim.Memory, s.use())
			}
		}
		for _, outsider := range w.outsiders.list(w.account, o.theirPeaks(gpu.UUID)) {
			if outsider.Name != endingJob {
				memory -= max(outsider.Now, outsider.Peak)
			}
		}
		offered[gpu.UUID] = memory
	}
	return offered
}

// Overloaded reports whether the jobs on any of some GPUs take turns, and count for well over max_util.
func (o *Observer) Overloaded(uuids []string) bool {
	for _, gpu := range o.snapshot.GPUs {
		if !slices.Contains(uuids, gpu.UUID) || gpu.Util.Value < saturated {
			continue
		}
		var load float64
		for _, m := range o.watchOf(gpu).meters {
			load += m.counted
		}
		if trial.Overloads(load, o.settings.Admission.MaxUtil) {
			return true
		}
	}
	return false
}

var errNotStarted = errors.New("its job has yet to start")

// Resize changes what one of this user's claims keeps and lends. It then no longer counts as being on trial.
func (g *Gate) Resize(claimID string, memory, lent config.Bytes) error {
	// Until its holder has written the job's PID, the two changes could undo each other.
	claim := g.book.byID[claimID]
	if claim == nil || claim.PID == 0 {
		return errNotStarted
	}
	if err := g.reader.Share(claimID, memory, lent); err != nil {
		return fmt.Errorf("change a claim: %w", err)
	}
	g.readLedger()
	return nil
}

// A guess stands, for a job that does no work on its GPU, for this many util_windows. It may be reading its data.
const guessWindows = 12

// showsUtil reports whether a measurement can take the place of a guess.
func (m *meter) showsUtil(age, window time.Duration) bool {
	return m.progress.Worked || age >= guessWindows*window
}
