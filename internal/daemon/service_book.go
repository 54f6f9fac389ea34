package daemon

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/job/api"
)

func (s *service) book(ctx context.Context, request api.BookingRequest) (api.BookingReply, error) {
	s.readSettings(ctx)
	// Which GPUs are best, and whose jobs may be in the way, takes a new reading.
	_, _ = onLoop(s, func(d *daemon) (struct{}, error) {
		d.askForPlan()
		return struct{}{}, nil
	})
	s.awaitPlan(ctx, waitForDriver, func(*daemon) bool { return true })
	receipt, err := s.bookUntilSettled(request)
	if overlap, ok := errors.AsType[*api.Overlap](err); ok {
		return api.BookingReply{Overlap: overlap}, nil
	}
	receipt.Remarks = append(receipt.Remarks, s.logoutWarning()...)
	return api.BookingReply{Receipt: receipt}, err
}

// bookUntilSettled tries again when two queues have both stepped back. The pause is random, so that they do not meet again.
func (s *service) bookUntilSettled(request api.BookingRequest) (api.BookingReceipt, error) {
	const mostTries = 20
	for try := 1; ; try++ {
		receipt, err := onLoop(s, func(d *daemon) (api.BookingReceipt, error) {
			receipt, err := d.bookings.book(request, d.now())
			d.keepGuard()
			d.replan()
			return receipt, err
		})
		if !errors.Is(err, admit.ErrRaced) || try == mostTries {
			return receipt, err
		}
		time.Sleep(rand.N(50 * time.Millisecond))
	}
}

func (s *service) cancelBooking(_ context.Context, id int) (struct{}, error) {
	return onLoop(s, func(d *daemon) (struct{}, error) {
		d.replan()
		return struct{}{}, d.bookings.cancel(id, d.now())
	})
}

func (s *service) listBookings(context.Context, struct{}) ([]api.Booking, error) {
	return onLoop(s, func(d *daemon) ([]api.Booking, error) { return d.bookings.list(d.now()) })
}
