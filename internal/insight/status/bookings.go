package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
)

// The states of a booking, beside api.BookingLapsed and api.BookingLost.
const (
	BookingComing  api.BookingState = "coming"
	BookingInForce api.BookingState = "in force"
	BookingIgnored api.BookingState = "ignored"
)

// A Booking is a row of `cotenant book`.
type Booking struct {
	ID     config.Maybe[int] `json:"id"` // known for the viewer's own
	User   string            `json:"user"`
	GPUs   []string          `json:"gpus"` // UUIDs
	Labels []string          `json:"labels"`
	From   time.Time         `json:"from"`
	Until  time.Time         `json:"until"`
	State  api.BookingState  `json:"state"`
	Reason string            `json:"reason"` // why it does not count
}

// Counts reports whether it keeps its GPUs.
func (b Booking) Counts() bool { return b.State == BookingComing || b.State == BookingInForce }

// Bookings are those in the ledger, and those of the viewer's own that have lapsed or been lost. The earliest is first.
func Bookings(view machine.View, own []api.Booking, now time.Time) []Booking {
	rows := []Booking{}
	for _, b := range view.Bookings {
		row := Booking{ID: b.ID, User: b.User, GPUs: b.GPUs, From: b.From, Until: b.Until, Reason: string(b.Ignored)}
		row.Labels = append([]string{}, view.Labels(b.GPUs)...)
		switch {
		case b.Ignored != "":
			row.State = BookingIgnored
		case b.From.After(now):
			row.State = BookingComing
		default:
			row.State = BookingInForce
		}
		rows = append(rows, row)
	}
	for _, b := range own {
		if b.State != api.BookingLapsed && b.State != api.BookingLost {
			continue
		}
		rows = append(rows, Booking{
			ID: config.Known(b.ID), User: "you", GPUs: b.GPUs, Labels: b.Labels, From: b.From, Until: b.Until, State: b.State, Reason: b.Reason,
		})
	}
	slices.SortStableFunc(rows, func(a, b Booking) int { return a.From.Compare(b.From) })
	return rows
}

// Cells are its ID, user, GPUs, times and state.
func (b Booking) Cells(now time.Time) []string {
	id := "-"
	if b.ID.Known {
		id = strconv.Itoa(b.ID.Value)
	}
	state := string(b.State)
	switch {
	case b.State == BookingComing:
		state = "in " + text.Duration(b.From.Sub(now))
	case b.Reason != "":
		state += ": " + b.Reason
	}
	return []string{id, b.User, cmp.Or(strings.Join(b.Labels, ","), "-"), text.DayAndTime(b.From, now), text.DayAndTime(b.Until, now), state}
}

// writeBookings gives each GPU's next booking, if that is within a day.
func writeBookings(w io.Writer, view machine.View) error {
	var lines []string
	for _, g := range view.GPUs {
		next, booked := view.NextBooking(g.UUID)
		if booked {
			lines = append(lines, fmt.Sprintf("GPU %s is %s.", g.Label(), next.State(view.Time)))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Fprintf(w, "\n%s\n", strings.Join(lines, "\n"))
	return err
}
