// Package trial decides what the running jobs of one queue claim as they settle and grow, and which of them makes way.
// It does no I/O and reads no clock.
//
// A job of unknown size starts on trial in the room that settled jobs leave. Its rule is that the job which came first
// pays for no guess: whenever the two cannot both stay, the later one goes.
package trial

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/learn"
)

const (
	// MostStops is how often a job is stopped for an earlier one. After that it waits for a GPU to itself.
	MostStops = 2
	// Grace runs from the stop signal to the kill, for a trial that is undone.
	Grace = 2 * time.Second
	// A trial ends this many util_windows after its job has settled.
	lastsWindows = 3

	// A settled job has begun to grow when its peak is up by this factor. Most of the recorded runs creep by less.
	growth = 1.05
	// Later jobs make way for a growing one when its claim would be less than this factor above its peak.
	leastReserve = 1.1
	// A claim is not changed by less than a twentieth, unless it must be.
	smallestChange = 20
	// A trial is undone when its GPU's jobs count for this much more than max_util. One that needs half a GPU then loses a third of its speed.
	mostOverload = 15
	// A capped job keeps this much above its peak, for what the driver allocates unseen.
	cappedMarginPercent = 5
	leastCappedMargin   = 256 * config.MiB
	// No trial starts in less room than this.
	smallestRoom = config.GiB
)

// LeastRoom is the least in which a job is worth trying. needed is what its undone trials have shown, or 0.
func LeastRoom(guess learn.Guess, needed config.Bytes) config.Bytes {
	room := max(smallestRoom, guess.Peak)
	if needed > 0 {
		return max(room, learn.Claim(needed))
	}
	return room
}

// Overloads reports whether the load that is counted on a saturated GPU is too much for a trial to stay.
func Overloads(load, maxUtil float64) bool { return load > maxUtil+mostOverload }

// A Tenant is one running job. Its owner keeps it from one Review to the next, and keeps the exported fields current.
type Tenant struct {
	Job  int
	Kind string
	GPUs []string
	// Auto is set when its claim is learned, and so is ours to change. Floor is the least that it is to be.
	Auto  bool
	Floor config.Bytes
	// Movable is set when it may be stopped for an earlier job's growth, even after its trial.
	Movable bool

	// Capped is set while it cannot pass its claim without asking. Lends lets it keep only a margin then, and
	// Growing is set while it waits for room that it has asked for.
	Capped, Lends, Growing bool

	Claim config.Bytes // on each GPU; 0 for whole GPUs
	// Lent is the rest of its reserve, where only jobs that can make way may be.
	Lent    config.Bytes
	OnTrial bool
	// Leaving is set while it is being stopped.
	Leaving bool
	// KeepsGrace is set when it was promised the whole grace of that stop.
	KeepsGrace bool

	Use, Peak config.Bytes
	// Overruns is set while it takes memory that was promised to a neighbour.
	Overruns bool
	// Overloaded is set while the jobs on its GPU slow each other: see Overloads.
	Overloaded bool
	// Estimate is what like jobs have needed.
	Estimate learn.Estimate

	settledAt time.Time
	// level is its peak when it settled, or last grew.
	level config.Bytes
	// sized is set once its claim has been fitted to what it settled at.
	sized bool
	// expected is what a like job has grown to.
	expected config.Bytes
}

// Settle says that it has shown what it needs. Only the first call counts.
func (t *Tenant) Settle(now time.Time) {
	if !t.HasSettled() {
		t.settledAt = now
		t.level = t.Peak
	}
}

// HasSettled stays true when it grows again.
func (t *Tenant) HasSettled() bool { return !t.settledAt.IsZero() }

// Expect tells the jobs of a kind that one of them has grown to a peak.
func Expect(tenants []*Tenant, kind string, peak config.Bytes) {
	for _, t := range tenants {
		if t.Auto && t.Kind == kind {
			t.expected = max(t.expected, peak)
		}
	}
}

// noteGrowth reports whether it has grown since the last time that it did.
func (t *Tenant) noteGrowth() bool {
	if !t.HasSettled() || float64(t.Peak) <= growth*float64(t.level) {
		return false
	}
	t.level = t.Peak
	return true
}

// holds is what it keeps from the others. A job with whole GPUs has none beside it.
func (t *Tenant) holds() config.Bytes {
	if t.Leaving || t.Claim == 0 {
		return 0
	}
	return max(t.Claim, t.Use)
}

// wants is its claim where there is room, and needs the claim for which later jobs make way.
func (t *Tenant) wants() config.Bytes {
	if !t.lendsNow() {
		return t.withReserve()
	}
	peak := t.likelyPeak()
	return min(t.withReserve(), max(peak+max(peak*cappedMarginPercent/100, leastCappedMargin), t.Floor))
}

func (t *Tenant) likelyPeak() config.Bytes { return max(t.Peak, t.expected, t.Estimate.Peak) }

func (t *Tenant) withReserve() config.Bytes {
	return max(learn.WithReserve(t.likelyPeak(), t.Estimate.Finished), t.Floor)
}

func (t *Tenant) lendsNow() bool { return t.Capped && t.Lends && t.HasSettled() }

// lentWith is what it lends if it has some claim.
func (t *Tenant) lentWith(claim config.Bytes) config.Bytes {
	if !t.lendsNow() {
		return 0
	}
	return max(0, t.withReserve()-claim)
}

func (t *Tenant) needs() config.Bytes {
	if t.Capped {
		return max(t.Peak, t.expected)
	}
	return config.Bytes(leastReserve * float64(max(t.Peak, t.expected)))
}

func (t *Tenant) isBeside(other *Tenant) bool {
	return slices.ContainsFunc(t.GPUs, func(gpu string) bool { return slices.Contains(other.GPUs, gpu) })
}
