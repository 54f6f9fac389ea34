package machine

import (
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

// A Booking keeps some GPUs for one queue for a while.
type Booking struct {
	ID    config.Maybe[int] `json:"id"` // known for a booking of the viewer's own queue
	User  string            `json:"user"`
	GPUs  []string          `json:"gpus"` // UUIDs
	From  time.Time         `json:"from"`
	Until time.Time         `json:"until"`
	// Ignored says why it does not count. It is empty for one that does.
	Ignored monitor.Text `json:"ignored"`
}

// BookingsOn gives the bookings that count on a GPU, the earliest first.
func (v *View) BookingsOn(uuid string) (bookings []Booking) {
	for _, b := range v.Bookings {
		if b.Ignored == "" && slices.Contains(b.GPUs, uuid) {
			bookings = append(bookings, b)
		}
	}
	return bookings
}

// NextBooking gives the booking that a GPU is under, or else its first within a day.
func (v *View) NextBooking(uuid string) (Booking, bool) {
	bookings := v.BookingsOn(uuid)
	if len(bookings) == 0 || bookings[0].From.Sub(v.Time) > 24*time.Hour {
		return Booking{}, false
	}
	return bookings[0], true
}

// Labels names GPUs as users do, and leaves out those that the machine does not have.
func (v *View) Labels(uuids []string) (labels []string) {
	for _, gpu := range v.GPUs {
		if slices.Contains(uuids, gpu.UUID) {
			labels = append(labels, gpu.Label())
		}
	}
	return labels
}

// State completes "GPU 0 is …": "booked by ann until 17:00", or "booked by ann from 14:00".
func (b Booking) State(now time.Time) string {
	if b.From.After(now) {
		return "booked by " + text.Clean(b.User) + " from " + text.Moment(b.From, now)
	}
	return "booked by " + text.Clean(b.User) + " until " + text.Moment(b.Until, now)
}
