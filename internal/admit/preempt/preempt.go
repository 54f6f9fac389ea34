// Package preempt tells from the ledger alone when a preemptible job must make way. So the job's own supervisor can stop
// it, with no daemon and no reading of the GPUs, and nobody ever signals another user's process.
package preempt

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/booking"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
)

const (
	// A job is asked to stop this much more than its grace before a booking, since nobody looks all the time.
	bookingMargin = time.Second
	waitForName   = 100 * time.Millisecond
)

// Why says why a claim must be given up now, as clean text. It is always empty for one that is not preemptible.
func Why(claim *ledger.Claim, queues []ledger.Queue, bookings []booking.Judged, now time.Time) string {
	if claim.Preemptible == nil {
		return ""
	}
	for i := range bookings {
		b := &bookings[i]
		if b.KeepsOff() && endsFor(claim, &b.Booking, now) {
			return fmt.Sprintf("%s has booked its GPU", userName(b.UID))
		}
	}
	if claim.Sheltered(now) {
		return ""
	}
	for _, queue := range queues {
		for _, clearing := range queue.Clearings {
			if slices.Contains(clearing.Stops, claim.ID) {
				return fmt.Sprintf("%s (%s) needed the room", clearing.For.Name, userName(queue.UID))
			}
		}
	}
	return ""
}

// WhyFor is Why for the sake of a capped job that runs, and may be growing.
func WhyFor(grower, claim *ledger.Claim, now time.Time) string {
	if claim.Preemptible == nil || claim.Sheltered(now) || grower.Growth == nil || !slices.Contains(grower.Growth.Stops, claim.ID) {
		return ""
	}
	return fmt.Sprintf("%s (%s) grew, and needed the room", grower.Name, userName(grower.UID))
}

// endsFor is false for a claim that was made during the booking, which makes way only when the owner has a job.
func endsFor(claim *ledger.Claim, b *ledger.Booking, now time.Time) bool {
	own := b.UID == claim.UID && b.Queue == claim.Queue
	booked := slices.ContainsFunc(claim.GPUs, func(gpu string) bool { return slices.Contains(b.GPUs, gpu) })
	due := b.From.Sub(now) <= claim.Preemptible.Grace+bookingMargin && b.Until.After(now)
	return !own && booked && due && claim.Since.Before(b.From)
}

func userName(uid int) string { return text.Clean(proc.UserName(uid, waitForName)) }

// A Lookout reads the ledger for a holder that has no observer.
type Lookout struct {
	paths  config.Paths
	reader *ledger.Reader
}

// NewLookout has read nothing yet.
func NewLookout(paths config.Paths) *Lookout {
	return &Lookout{paths: paths, reader: ledger.NewReader(paths.Ledger)}
}

// Why reads the ledger. One that cannot be read asks for nothing.
func (l *Lookout) Why(claim *ledger.Claim, now time.Time) string {
	contents, _ := l.reader.Read()
	var judged []booking.Judged
	if len(contents.Bookings) > 0 {
		rules, _ := config.LoadBooking(l.paths) // `book` reports it
		judged = booking.Judge(contents.Bookings, rules, now)
	}
	why := Why(claim, contents.Queues, judged, now)
	for i := range contents.Claims {
		why = cmp.Or(why, WhyFor(&contents.Claims[i], claim, now))
	}
	return why
}
