package api

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/when"
)

// The routes for bookings.
const (
	RouteBook          = "/v1/book"
	RouteCancelBooking = "/v1/cancel-booking"
	RouteBookings      = "/v1/bookings"
)

// A BookingRequest asks for some GPUs for a while.
type BookingRequest struct {
	// Key is set by the client, and lets it repeat a request whose answer it never got.
	Key string `json:"key"`
	// GPUs is how many. Zero is all of On, or one without it.
	GPUs   int           `json:"gpu_count"`
	On     []string      `json:"on,omitzero"`
	From   time.Time     `json:"from,omitzero"` // zero for now
	Length time.Duration `json:"length_ns"`
}

// A BookingState is what has become of a booking.
type BookingState string

// The states. Only Booked counts.
const (
	Booked           BookingState = "booked"
	BookingCancelled BookingState = "cancelled"
	BookingLapsed    BookingState = "lapsed"
	BookingLost      BookingState = "lost"
)

// A Booking is a queue's record of one of its own.
type Booking struct {
	ID     int          `json:"id"`
	GPUs   []string     `json:"gpus"` // UUIDs
	Labels []string     `json:"labels"`
	From   time.Time    `json:"from"`
	Until  time.Time    `json:"until"`
	State  BookingState `json:"state"`
	Reason string       `json:"reason,omitzero"` // why it lapsed or was lost
}

// A BookingReceipt answers a request that was granted.
type BookingReceipt struct {
	Booking
	// Outlasting are others' jobs and processes on its GPUs that may still run when it begins.
	Outlasting []Occupant    `json:"outlasting"`
	LapseAfter time.Duration `json:"lapse_after_ns"`
	Remarks    []string      `json:"remarks,omitzero"`
}

// An Occupant is a job or a process on a GPU.
type Occupant struct {
	GPU      string                  `json:"gpu"` // its label
	User     string                  `json:"user"`
	Name     string                  `json:"name"`
	Deadline config.Maybe[time.Time] `json:"deadline"`
}

// Warning says that it may outlast the start of a booking.
func (o Occupant) Warning(now time.Time) string {
	why := "it has no time limit"
	if o.Deadline.Known {
		why = "its time limit ends at " + text.Moment(o.Deadline.Value, now)
	}
	return fmt.Sprintf("%s (%s) may still be on GPU %s when the booking begins: %s, and will not be stopped", o.Name, o.User, o.GPU, why)
}

// An Overlap refuses a request. It has times, not words, because the daemon does not know its client's time zone.
type Overlap struct {
	// These are of the first booking in the way.
	GPU   string    `json:"gpu"`
	User  string    `json:"user"`
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// NextFree is zero if there is no such time within the limits.
	NextFree time.Time `json:"next_free,omitzero"`
}

func (o *Overlap) Error() string {
	now := time.Now()
	taken := fmt.Sprintf("GPU %s is booked by %s from %s until %s", o.GPU, o.User, text.Moment(o.From, now), text.Moment(o.Until, now))
	if o.NextFree.IsZero() {
		return taken + ", and there is no free time as far ahead as one may book: ask for less"
	}
	return fmt.Sprintf("%s; the next free time is --from %q", taken, o.NextFreeAsTyped())
}

// NextFreeAsTyped is in the words that --from takes.
func (o *Overlap) NextFreeAsTyped() string {
	next := o.NextFree.Local()
	if next.Second() == 0 {
		return next.Format("2006-01-02 15:04")
	}
	return next.Format(time.DateTime)
}

// A BookingReply has a receipt or an overlap.
type BookingReply struct {
	Receipt BookingReceipt `json:"receipt,omitzero"`
	Overlap *Overlap       `json:"overlap,omitzero"`
}

// Book makes a booking, exactly once. Its error is an Overlap if the GPUs are taken.
func (c *Client) Book(ctx context.Context, request BookingRequest) (BookingReceipt, error) {
	request.Key = rand.Text()
	reply, err := call[BookingReply](ctx, c, RouteBook, request)
	if err == nil && reply.Overlap != nil {
		return BookingReceipt{}, reply.Overlap
	}
	return reply.Receipt, err
}

// CancelBooking ends one of the queue's bookings. It needs no key, since a cancelled one can be cancelled again until its time is over.
func (c *Client) CancelBooking(ctx context.Context, id int) error {
	_, err := call[struct{}](ctx, c, RouteCancelBooking, id)
	return err
}

// Bookings gives the queue's bookings whose time is not over, whatever has become of them.
func (c *Client) Bookings(ctx context.Context) ([]Booking, error) {
	return call[[]Booking](ctx, c, RouteBookings, struct{}{})
}

// ParseBookingRequest reads what was typed for --gpus, --on, --from and --for. Only the last must be given.
func ParseBookingRequest(gpus int, on, from, length string, now time.Time) (request BookingRequest, err error) {
	request.GPUs = gpus
	if length == "" {
		return request, errors.New("say for how long, as in --for 3h")
	}
	request.Length, err = config.ParseDuration(length)
	if err != nil {
		return request, fmt.Errorf("--for: %w", err)
	}
	if on != "" {
		request.On, err = config.ParseGPUs(on)
		if err != nil {
			return request, fmt.Errorf("--on: %w", err)
		}
	}
	if from != "" {
		request.From, err = when.Future(from, now)
		if err != nil {
			return request, fmt.Errorf("--from: %w", err)
		}
	}
	return request, nil
}

// Summary is "Booking 3 has GPUs 0 and 1 from Thu Jan 7 14:00 until 17:00".
func (b Booking) Summary(now time.Time) string {
	return fmt.Sprintf("Booking %d has %s from %s until %s", b.ID, b.Where(), text.DayAndTime(b.From, now), text.Moment(b.Until, b.From))
}

// Where is "GPU 0" or "GPUs 0 and 1".
func (b Booking) Where() string {
	if len(b.Labels) == 1 {
		return "GPU " + b.Labels[0]
	}
	return "GPUs " + text.List(b.Labels)
}
