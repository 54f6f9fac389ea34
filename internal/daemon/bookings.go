package daemon

import (
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/booking"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/daemon/store"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
)

// bookings keeps this queue's bookings, and sees that the ledger has them and no others.
type bookings struct {
	paths    config.Paths
	observer *admit.Observer
	saved    store.Bookings
	loaded   bool
	// matched is set while the ledger is known to have nothing that the records lack.
	matched bool
	// told has the flaw that the user was last told of, by booking.
	told map[int]booking.Flaw
}

func newBookings(paths config.Paths, observer *admit.Observer) *bookings {
	return &bookings{paths: paths, observer: observer, told: map[int]booking.Flaw{}}
}

func (b *bookings) load() error {
	if b.loaded {
		return nil
	}
	var err error
	b.saved, err = store.ReadBookings(b.paths.State)
	b.loaded = err == nil
	return err
}

// save changes a copy, so that a full disk changes nothing. It forgets the records whose time is over.
func (b *bookings) save(record store.Booking, now time.Time) error {
	changed := store.Bookings{LastID: max(b.saved.LastID, record.ID)}
	for _, other := range b.saved.Records {
		if other.ID != record.ID && other.Until.After(now) {
			changed.Records = append(changed.Records, other)
		}
	}
	changed.Records = append(changed.Records, record)
	if err := store.WriteBookings(b.paths.State, changed); err != nil {
		return err
	}
	b.saved = changed
	b.matched = false
	return nil
}

// standing gives those that count and have not ended.
func (b *bookings) standing(now time.Time) (records []store.Booking) {
	for _, record := range b.saved.Records {
		if record.State == api.Booked && record.Until.After(now) {
			records = append(records, record)
		}
	}
	return records
}

func (b *bookings) anyStanding(now time.Time) bool { return len(b.standing(now)) > 0 }

func (b *bookings) anyBegun(now time.Time) bool {
	return slices.ContainsFunc(b.standing(now), func(record store.Booking) bool { return !record.From.After(now) })
}

// book publishes before it saves. If the daemon dies in between, the next one withdraws what was published.
func (b *bookings) book(request api.BookingRequest, now time.Time) (api.BookingReceipt, error) {
	if err := b.load(); err != nil {
		return api.BookingReceipt{}, err
	}
	// First, so that those which are out of the ledger are not booked over.
	b.tend(now)
	for _, record := range b.saved.Records {
		if request.Key != "" && record.RequestKey == request.Key {
			return api.BookingReceipt{Booking: record.Booking, Outlasting: []api.Occupant{}, LapseAfter: b.observer.BookingRules().LapseAfter}, nil
		}
	}
	receipt, err := b.observer.ChooseBooking(request, b.saved.LastID+1, now)
	if err != nil {
		return api.BookingReceipt{}, err
	}
	key, err := b.observer.PublishBooking(receipt.Booking)
	if _, flawed := errors.AsType[admit.FlawedBooking](err); flawed {
		err = admit.ErrRaced // it had no flaw when it was chosen
	}
	if err != nil {
		return api.BookingReceipt{}, err
	}
	if err := b.save(store.Booking{Booking: receipt.Booking, RequestKey: request.Key}, now); err != nil {
		ledger.WithdrawBooking(b.paths.Ledger, key)
		return api.BookingReceipt{}, err
	}
	return receipt, nil
}

func (b *bookings) cancel(id int, now time.Time) error {
	if err := b.load(); err != nil {
		return err
	}
	i := slices.IndexFunc(b.saved.Records, func(record store.Booking) bool { return record.ID == id && record.Until.After(now) })
	if i < 0 {
		return fmt.Errorf("you have no booking %d that is still to end: `cotenant book` lists yours with their ids", id)
	}
	record := b.saved.Records[i]
	record.State = api.BookingCancelled
	record.Reason = ""
	if err := b.save(record, now); err != nil {
		return err
	}
	b.tend(now)
	return nil
}

func (b *bookings) list(now time.Time) ([]api.Booking, error) {
	b.tend(now)
	list := []api.Booking{}
	for _, record := range b.saved.Records {
		if record.Until.After(now) {
			list = append(list, record.Booking)
		}
	}
	return list, b.load()
}

// tend makes the ledger agree with the records. What fails is tried again at the next call.
func (b *bookings) tend(now time.Time) {
	if b.load() != nil || b.matched && !b.anyStanding(now) {
		return
	}
	published, err := b.observer.OwnBookings()
	if err != nil {
		return
	}
	for _, record := range b.standing(now) {
		i := slices.IndexFunc(published, func(p booking.Judged) bool { return p.Number == record.ID && !p.Deleted })
		switch {
		case i < 0:
			b.putBack(record, now)
		case published[i].Flaw == booking.Lapsed:
			b.end(record, api.BookingLapsed, booking.Lapsed.Explain(b.observer.BookingRules()), now)
		case published[i].Flaw != booking.None && b.observer.BookedOver(&published[i]):
			b.end(record, api.BookingLost, "another user booked its time while it did not count", now)
		default:
			b.noteFlaw(record, published[i].Flaw)
		}
	}
	standing := b.standing(now)
	for _, p := range published {
		if !slices.ContainsFunc(standing, func(record store.Booking) bool { return record.ID == p.Number }) {
			ledger.WithdrawBooking(b.paths.Ledger, p.Key)
		}
	}
	b.matched = true
}

// putBack is for a booking that a reboot or a logout has taken out of the ledger.
func (b *bookings) putBack(record store.Booking, now time.Time) {
	_, err := b.observer.PublishBooking(record.Booking)
	if flawed, ok := errors.AsType[admit.FlawedBooking](err); ok {
		b.end(record, api.BookingLost, "it was out of the ledger, as after a reboot, and now "+flawed.Why, now)
	}
}

func (b *bookings) end(record store.Booking, state api.BookingState, reason string, now time.Time) {
	record.State = state
	record.Reason = reason
	if b.save(record, now) != nil {
		return
	}
	b.tell(record, "no longer holds: "+reason)
}

// noteFlaw leaves the booking in the ledger, since the flaw may pass, as when an administrator mends the limits.
func (b *bookings) noteFlaw(record store.Booking, flaw booking.Flaw) {
	if flaw == b.told[record.ID] {
		return
	}
	b.told[record.ID] = flaw
	if flaw == booking.None {
		b.tell(record, "counts again")
		return
	}
	b.tell(record, "does not count for now: "+flaw.Explain(b.observer.BookingRules()))
}

func (b *bookings) tell(record store.Booking, news string) {
	message := fmt.Sprintf("your booking %d (%s) %s", record.ID, record.Where(), news)
	log.Print(message)
	if err := instance.LeaveMessage(b.paths, message); err != nil {
		log.Printf("leave a message: %v", err)
	}
}
