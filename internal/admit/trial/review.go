package trial

import (
	"maps"
	"math"
	"slices"
	"time"

	"cotenant/config"
)

// A Cause is why a job is stopped for an earlier one.
type Cause int

// The causes.
const (
	// TookReserve: on trial, it took memory that was kept for a neighbour.
	TookReserve Cause = iota
	// NeighbourGrew: an earlier job on its GPU is growing.
	NeighbourGrew
	// KindGrew: a like job has grown, and there is no room for all of them to follow.
	KindGrew
	// TooBusy: on trial, it turned out so much busier than was guessed that it slows an earlier job.
	TooBusy
)

// A Stop sends a job back to the queue.
type Stop struct {
	*Tenant
	Cause Cause
	// For is the job that it makes way for, unless it TookReserve. Size is what that job or its kind has grown to.
	For  int
	Size config.Bytes
}

// Decisions are what is to be done. Review has already made these changes to the tenants.
type Decisions struct {
	Stops []Stop
	// Resized have a new Claim and Lent, and Passed are no longer on trial.
	Resized, Passed []*Tenant
	// Excused have outgrown their claims, but are not to be stopped for it: room has been found, or is being made.
	Excused []*Tenant
}

// Review takes a queue's running jobs, the first to start first, and what each GPU offers to them all together.
// window is admission.util_window.
func Review(tenants []*Tenant, offered map[string]config.Bytes, window time.Duration, now time.Time) Decisions {
	r := review{tenants: tenants, spare: maps.Clone(offered)}
	for _, t := range tenants {
		r.take(t, t.holds())
	}
	for i, t := range tenants {
		r.undoTrialFor(i, t)
		r.undoBusyTrial(i, t)
	}
	for i, t := range tenants {
		if t.Auto && !t.Leaving && !t.Growing {
			r.followNeeds(i, t)
		}
	}
	for i, t := range tenants {
		if t.Overruns && !t.Leaving && r.hasRoomComing(i, t) {
			r.Excused = append(r.Excused, t)
		}
		if t.OnTrial && !t.Leaving && t.HasSettled() && now.Sub(t.settledAt) >= lastsWindows*window {
			t.OnTrial = false
			r.Passed = append(r.Passed, t)
		}
	}
	return r.Decisions
}

// InTheWay gives the tenants whose grace must end now: they are leaving, and still hold memory that an earlier job may take
// at any moment. It takes what Review does, once all stops have been decided.
func InTheWay(tenants []*Tenant, offered map[string]config.Bytes) (inTheWay []*Tenant) {
	r := review{tenants: tenants, spare: maps.Clone(offered)}
	for _, t := range tenants {
		r.take(t, max(t.holds(), t.Use))
	}
	isShort := func(gpu string) bool { return r.spare[gpu] < 0 }
	for i, t := range slices.Backward(tenants) {
		mayBeKilled := t.Leaving && !t.KeepsGrace && (t.OnTrial || t.Movable)
		if mayBeKilled && t.Use > 0 && r.oldest(i) != nil && slices.ContainsFunc(t.GPUs, isShort) {
			r.take(t, -t.Use)
			inTheWay = append(inTheWay, t)
		}
	}
	return inTheWay
}

type review struct {
	Decisions
	tenants []*Tenant
	// spare is negative for a GPU whose claims cannot all be kept.
	spare map[string]config.Bytes
}

func (r *review) take(t *Tenant, memory config.Bytes) {
	for _, gpu := range t.GPUs {
		r.spare[gpu] -= memory
	}
}

// most is the largest claim that a tenant could have now.
func (r *review) most(t *Tenant) config.Bytes {
	spare := config.Bytes(math.MaxInt64 / 2)
	for _, gpu := range t.GPUs {
		spare = min(spare, r.spare[gpu]-r.keptFrom(t, gpu))
	}
	return max(t.Claim, t.holds()+spare)
}

// keptFrom is what the others have lent on a GPU, if a tenant could not be made to give that back.
func (r *review) keptFrom(t *Tenant, gpu string) (lent config.Bytes) {
	if t.Movable {
		return 0
	}
	for _, other := range r.tenants {
		if other != t && !other.Leaving && slices.Contains(other.GPUs, gpu) {
			lent += other.Lent
		}
	}
	return lent
}

func (r *review) stop(s Stop) {
	r.take(s.Tenant, -s.holds())
	s.Leaving = true
	r.Stops = append(r.Stops, s)
}

// youngest gives the last to start of the tenants that are beside the one at i, came after it and pass a test. It may give nil.
func (r *review) youngest(i int, test func(*Tenant) bool) *Tenant {
	for _, later := range slices.Backward(r.tenants[i+1:]) {
		if later.isBeside(r.tenants[i]) && test(later) {
			return later
		}
	}
	return nil
}

// oldest gives the first to start of the tenants that are beside the one at i, came before it and stay. It may give nil.
func (r *review) oldest(i int) *Tenant {
	for _, earlier := range r.tenants[:i] {
		if !earlier.Leaving && earlier.isBeside(r.tenants[i]) {
			return earlier
		}
	}
	return nil
}

func isOnTrial(t *Tenant) bool  { return t.OnTrial && !t.Leaving }
func canMakeWay(t *Tenant) bool { return (t.OnTrial || t.Movable) && !t.Leaving }
func isLeaving(t *Tenant) bool  { return t.Leaving }

// undoTrialFor ends the tenant's own trial if it overruns, and a later one's if it grows.
func (r *review) undoTrialFor(i int, t *Tenant) {
	grew := t.noteGrowth() && t.Auto
	if grew {
		Expect(r.tenants, t.Kind, t.Peak)
	}
	switch {
	case t.Leaving:
	case t.OnTrial && t.Overruns && r.youngest(i, isOnTrial) == nil && !r.hasRoomComing(i, t):
		r.stop(Stop{Tenant: t, Cause: TookReserve})
	case grew && !t.Capped || t.Overruns && !r.hasRoomComing(i, t):
		later := r.youngest(i, isOnTrial)
		if later != nil {
			r.stop(Stop{Tenant: later, Cause: NeighbourGrew, For: t.Job, Size: t.Peak})
		}
	}
}

// undoBusyTrial waits until the trial has settled, so that what it showed is learned.
func (r *review) undoBusyTrial(i int, t *Tenant) {
	if !isOnTrial(t) || !t.HasSettled() || !t.Overloaded || r.youngest(i, canMakeWay) != nil {
		return
	}
	earlier := r.oldest(i)
	if earlier != nil && !slices.ContainsFunc(r.tenants, func(other *Tenant) bool { return other.Leaving && other.isBeside(t) }) {
		r.stop(Stop{Tenant: t, Cause: TooBusy, For: earlier.Job})
	}
}

func (r *review) hasRoomComing(i int, t *Tenant) bool {
	return t.Use <= t.Claim || r.youngest(i, isLeaving) != nil
}

// followNeeds fits a learned claim to what the job and its kind have shown.
func (r *review) followNeeds(i int, t *Tenant) {
	if t.Claim == 0 {
		if t.HasSettled() && t.wants() <= r.most(t) {
			r.resize(t, t.wants())
		}
		return
	}
	r.makeRoomFor(i, t)
	if t.expected > max(t.Peak, r.most(t)) && canMakeWay(t) {
		earlier := r.oldest(i)
		if earlier != nil {
			r.stop(Stop{Tenant: t, Cause: KindGrew, For: earlier.Job, Size: t.expected})
			return
		}
	}
	claim := min(t.wants(), r.most(t))
	if !t.HasSettled() {
		claim = max(claim, t.Claim)
	}
	justSettled := t.HasSettled() && t.OnTrial && !t.sized
	needed := t.Claim < t.needs() && t.needs() <= claim
	switch {
	case justSettled || needed || differs(claim, t.Claim):
		r.resize(t, claim)
	case differs(t.Claim+t.lentWith(t.Claim), t.Claim+t.Lent):
		r.resize(t, t.Claim)
	}
}

func differs(after, before config.Bytes) bool {
	return max(after-before, before-after) > before/smallestChange
}

func (r *review) makeRoomFor(i int, t *Tenant) {
	for t.needs() > r.most(t) {
		later := r.youngest(i, canMakeWay)
		if later == nil {
			return
		}
		if t.expected > t.Peak {
			r.stop(Stop{Tenant: later, Cause: KindGrew, For: t.Job, Size: t.expected})
		} else {
			r.stop(Stop{Tenant: later, Cause: NeighbourGrew, For: t.Job, Size: t.Peak})
		}
	}
}

func (r *review) resize(t *Tenant, claim config.Bytes) {
	r.take(t, -t.holds())
	t.Claim = claim
	t.Lent = t.lentWith(claim)
	t.sized = t.HasSettled()
	r.take(t, t.holds())
	r.Resized = append(r.Resized, t)
}
