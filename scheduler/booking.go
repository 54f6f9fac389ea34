package scheduler

import (
	"fmt"
	"slices"
	"time"

	"cotenant/internal/base/text"
)

// A Booking keeps a GPU for one queue's jobs. It has not ended.
type Booking struct {
	User  string
	Own   bool   // made by this queue
	Queue string // as in Rival.Queue
	// BeginsIn is zero or less once it has begun.
	BeginsIn time.Duration
	// Lasts is from its beginning to its end.
	Lasts time.Duration
	// ClearBefore is how long before it begins other queues' jobs without a time limit are kept off.
	ClearBefore time.Duration
	// From and Until are its times in words, for reasons.
	From, Until string
}

const (
	// noticeWithin is how long a preemptible job may take to hear that it must make way, and to free its GPU after its grace.
	noticeWithin = 2 * time.Second
	// ownerGoesFirst is how long after a booking has begun others' preemptible jobs are still kept off.
	ownerGoesFirst = 10 * time.Second
)

func (b Booking) begun() bool { return b.BeginsIn <= 0 }

func (b *Booking) isFor(w waiter) bool {
	if w.rival == nil {
		return b.Own
	}
	return w.rival.Queue == b.Queue
}

func (b *Booking) bars(w waiter) bool {
	switch {
	case b.isFor(w):
		return false
	case w.Preemptible:
		return -ownerGoesFirst < b.BeginsIn && b.BeginsIn <= w.Grace+noticeWithin
	case w.TimeLimit > 0:
		return w.TimeLimit > b.BeginsIn
	}
	return b.BeginsIn <= b.ClearBefore
}

// barring gives the earliest booking that keeps a job off the GPU, or nil.
// A queue's own booking that has begun is not shortened by the one after it, unless the job's time limit says that it would overstay.
func (g *GPU) barring(w waiter) *Booking {
	if len(g.Bookings) == 0 || w.TimeLimit == 0 && g.bookedNowFor(w) {
		return nil
	}
	var earliest *Booking
	for i := range g.Bookings {
		b := &g.Bookings[i]
		if b.bars(w) && (earliest == nil || b.BeginsIn < earliest.BeginsIn) {
			earliest = b
		}
	}
	return earliest
}

func (g *GPU) bookedNow() bool { return slices.ContainsFunc(g.Bookings, Booking.begun) }

func (g *GPU) bookedNowFor(w waiter) bool {
	return slices.ContainsFunc(g.Bookings, func(b Booking) bool { return b.begun() && b.isFor(w) })
}

// bookingRank comes before the placement, the lowest first. A job takes what its queue has booked,
// and keeps away from a booking that it might outlast.
func (g *GPU) bookingRank(w waiter) int {
	ofAnother := func(b Booking) bool { return !b.isFor(w) }
	switch {
	case len(g.Bookings) == 0:
		return 0
	case g.bookedNowFor(w):
		return -1
	case w.TimeLimit == 0 && slices.ContainsFunc(g.Bookings, ofAnother):
		return 1
	}
	return 0
}

type (
	gpuBooked struct {
		label   string
		booking Booking
	}
	besideBooked struct {
		Reason
		booked gpuBooked
	}
)

func (r gpuBooked) String() string {
	b := r.booking
	booked := fmt.Sprintf("GPU %s is booked by %s", r.label, text.Clean(b.User))
	if b.begun() {
		return booked + " until " + b.Until
	}
	return fmt.Sprintf("%s from %s until %s; only a job whose --time-limit ends before then may start there", booked, b.From, b.Until)
}

func (r besideBooked) String() string { return fmt.Sprintf("%s; %s", r.Reason, r.booked) }

// withBooked adds a booked GPU that could have served the job, since it may look idle.
func (n *node) withBooked(w waiter, r Reason) Reason {
	for i := range n.gpus {
		g := &n.gpus[i]
		if n.gpuObstacle(g, w) == booked {
			return besideBooked{r, gpuBooked{g.Label, *g.barring(w)}}
		}
	}
	return r
}
