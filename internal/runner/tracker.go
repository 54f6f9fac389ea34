package runner

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
)

// A peak must grow by this factor before like jobs are told again.
const worthTelling = 1.01

// A Meter knows what claims use, as of its last snapshot. admit.Gate is one.
type Meter interface {
	Usage(claimID string) admit.Usage
	Neighbours(uuids []string, claimID string) admit.Neighbours
	Overruns() []admit.Overrun
	Share(claimID string, memory config.Bytes) (bool, error)
}

// A Tracker follows what one attempt does with its claim: its peak, whether it has settled, and whether it has
// outgrown the claim. Its owner sets the first fields, and Usage too if the attempt was measured before.
type Tracker struct {
	ClaimID string
	UUIDs   []string
	// Memory is the claim on each GPU, or 0 for whole GPUs.
	Memory  config.Bytes
	Started time.Time
	// First is set while it is of a kind that nothing is known of. Its first NewObservation clears it.
	First bool
	Cap   Cap

	// Usage keeps the peak and the utilisation after the processes have gone, and LastUse their memory.
	Usage      admit.Usage
	LastUse    config.Bytes
	Neighbours admit.Neighbours
	// Overrun is known while the attempt takes memory that was promised to a neighbour.
	Overrun config.Maybe[Overrun]

	recorded learn.Observation
}

// An Overrun is an attempt's use of memory beyond its claim, at a neighbour's cost.
type Overrun struct {
	Use, Claim config.Bytes
	Victim     string
}

func (o Overrun) String() string {
	return fmt.Sprintf("it grew to %s on a claim of %s, and took memory promised to %s", o.Use, o.Claim, o.Victim)
}

// Needs is the claim that would have been enough.
func (o Overrun) Needs() config.Bytes { return learn.Claim(o.Use) }

// Observe takes in the meter's last snapshot.
func (t *Tracker) Observe(meter Meter) {
	seen := meter.Usage(t.ClaimID)
	t.Usage.Now = seen.Now
	t.Usage.Settled = seen.Settled
	if seen.Peak.Known {
		t.Usage.Peak = config.Known(max(t.Usage.Peak.Value, seen.Peak.Value))
	}
	if seen.Util.Known {
		t.Usage.Util = seen.Util
	}
	t.Cap.observe(&t.Usage)
	t.LastUse = t.Usage.Now.Or(t.LastUse)

	t.Neighbours = meter.Neighbours(t.UUIDs, t.ClaimID)
	t.Overrun = config.Maybe[Overrun]{}
	for _, overrun := range meter.Overruns() {
		if overrun.ClaimID == t.ClaimID {
			t.Overrun = config.Known(Overrun{Use: overrun.Use, Claim: t.Memory, Victim: overrun.Victim})
		}
	}
}

// CloseCap keeps the cap's peak, which may have come after the last snapshot.
func (t *Tracker) CloseCap() {
	if t.Cap.counter != nil {
		t.Cap.observe(&t.Usage)
	}
	t.Cap.Close()
}

// ExcuseOverrun forgets the last snapshot's, because room is being made for it.
func (t *Tracker) ExcuseOverrun() { t.Overrun = config.Maybe[Overrun]{} }

// NewObservation gives what like jobs should learn now, if there is news: that the attempt has shown its needs, or has grown.
func (t *Tracker) NewObservation() (learn.Observation, bool) {
	if t.Usage.Peak.Value == 0 || (t.First && !t.Usage.Settled) {
		return learn.Observation{}, false
	}
	grown := float64(t.Usage.Peak.Value) > worthTelling*float64(t.recorded.Peak)
	newlyShown := t.Usage.Settled && !t.recorded.Complete
	if !grown && !newlyShown {
		return learn.Observation{}, false
	}
	t.First = false
	t.recorded = learn.Observation{Peak: t.Usage.Peak.Value, Util: t.Usage.Util, Complete: t.Usage.Settled || t.recorded.Complete, Unfinished: true}
	return t.recorded, true
}

// FinalObservation gives what like jobs should learn from an attempt that has ended, if it was ever seen on a GPU.
func (t *Tracker) FinalObservation(succeeded bool) (learn.Observation, bool) {
	seen := learn.Observation{Peak: t.Usage.Peak.Value, Util: t.Usage.Util, Complete: succeeded || t.recorded.Complete, Unfinished: !succeeded}
	return seen, seen.Peak > 0
}

// Share shrinks a claim on whole GPUs to what its kind has shown that it needs, unless that is too much to share.
func (t *Tracker) Share(meter Meter, claim config.Bytes) (shared bool, err error) {
	t.ChangeClaim(claim, func() bool {
		shared, err = meter.Share(t.ClaimID, claim)
		return shared
	})
	return shared, err
}
