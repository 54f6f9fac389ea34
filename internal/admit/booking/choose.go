package booking

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
)

// A Wish is for some of a list of GPUs.
type Wish struct {
	Among  []string // UUIDs, the best first
	GPUs   int
	From   time.Time
	Length time.Duration
}

// Choose gives the best GPUs that are free throughout, or nil if too few are.
func Choose(wish Wish, judged []Judged) []string {
	var free []string
	for _, gpu := range wish.Among {
		trial := ledger.Booking{GPUs: []string{gpu}, From: wish.From, Until: wish.From.Add(wish.Length)}
		if InTheWay(&trial, judged) == nil {
			free = append(free, gpu)
		}
	}
	if len(free) < wish.GPUs {
		return nil
	}
	return free[:wish.GPUs]
}

// NextFree is the first time after the wish's own at which it could be granted. It is zero if the wish is for too many GPUs.
func NextFree(wish Wish, judged []Judged) time.Time {
	var ends []time.Time
	for i := range judged {
		if j := &judged[i]; j.takesRoom() && j.Until.After(wish.From) {
			ends = append(ends, j.Until)
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	for _, end := range slices.CompactFunc(ends, time.Time.Equal) {
		wish.From = end
		if Choose(wish, judged) != nil {
			return end
		}
	}
	return time.Time{}
}

// InTheWay gives the first booking that overlaps one, or nil.
func InTheWay(b *ledger.Booking, judged []Judged) *Judged {
	for i := range judged {
		j := &judged[i]
		if j.takesRoom() && overlap(&j.Booking, b) {
			return j
		}
	}
	return nil
}

// Check gives the flaw that a booking would have if it were published now, after all the others.
func Check(b ledger.Booking, others []Judged, rules config.Booking, now time.Time) Flaw {
	b.Published = now
	flaw := flawOf(&b, others, rules, now)
	if flaw == None && InTheWay(&b, others) != nil {
		return Overlaps
	}
	return flaw
}
