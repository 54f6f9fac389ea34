package admit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/booking"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/monitor"
)

// ErrRaced means that another queue published an overlapping booking at the same moment. Both may have stepped back.
var ErrRaced = errors.New("another queue is booking the same GPUs at this moment: try again")

// A FlawedBooking is one that no reader would count.
type FlawedBooking struct {
	Flaw booking.Flaw
	Why  string // a clause about it
}

func (f FlawedBooking) Error() string { return f.Why }

// OwnBookings reads this queue's bookings from the ledger.
func (o *Observer) OwnBookings() ([]booking.Judged, error) {
	if err := o.rereadBookings(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(o.bookings.judged), func(b booking.Judged) bool { return !o.owns(b.Owner, b.Queue) }), nil
}

// BookedOver reports whether another user's booking that counts overlaps one, as they were last read.
func (o *Observer) BookedOver(b *booking.Judged) bool {
	others := slices.DeleteFunc(slices.Clone(o.bookings.judged), func(other booking.Judged) bool { return other.Mine || !other.KeepsOff() })
	return booking.InTheWay(&b.Booking, others) != nil
}

// BookingRules are those by which the bookings were last judged.
func (o *Observer) BookingRules() config.Booking { return o.bookings.rules }

func (o *Observer) rereadBookings() error {
	published, err := o.reader.Bookings()
	if err == nil {
		o.bookings.update(published, o.paths, time.Now())
	}
	return err
}

// otherBookings reads all but this queue's booking with one number.
func (o *Observer) otherBookings(number int) ([]booking.Judged, error) {
	published, err := o.reader.Bookings()
	published = slices.DeleteFunc(published, func(b ledger.Booking) bool { return b.Number == number && o.owns(b.Owner, b.Queue) })
	now := time.Now()
	o.bookings.readRules(o.paths, now)
	return booking.Judge(published, o.bookings.rules, now), err
}

// PublishBooking puts a booking in the ledger if it would count there, and returns its key.
// It publishes first and reads afterwards. Of two that race, at least one then sees the other.
func (o *Observer) PublishBooking(record api.Booking) (string, error) {
	b := o.ledgerBooking(record)
	if err := o.checkBooking(b); err != nil {
		return "", err
	}
	key, err := ledger.PublishBooking(o.paths.Ledger, b)
	if err != nil {
		return "", err
	}
	err = o.checkBooking(b)
	if err == nil {
		return key, nil
	}
	ledger.WithdrawBooking(o.paths.Ledger, key)
	if _, flawed := errors.AsType[FlawedBooking](err); flawed {
		return "", ErrRaced
	}
	return "", err
}

func (o *Observer) ledgerBooking(record api.Booking) ledger.Booking {
	return ledger.Booking{Owner: ledger.Owner{UID: o.uid}, Queue: o.queue, Number: record.ID, GPUs: record.GPUs, From: record.From, Until: record.Until}
}

func (o *Observer) checkBooking(b ledger.Booking) error {
	others, err := o.otherBookings(b.Number)
	if err != nil {
		return err
	}
	flaw := booking.Check(b, others, o.bookings.rules, time.Now())
	switch flaw {
	case booking.None:
		return nil
	case booking.Overlaps:
		first := booking.InTheWay(&b, others)
		return FlawedBooking{Flaw: flaw, Why: "it overlaps a booking that " + userName(first.UID) + " published first"}
	}
	return FlawedBooking{Flaw: flaw, Why: flaw.Explain(o.bookings.rules)}
}

// ChooseBooking finds GPUs for a request, as of the last snapshot, and publishes nothing. If they are taken, the error is an api.Overlap.
func (o *Observer) ChooseBooking(request api.BookingRequest, number int, now time.Time) (api.BookingReceipt, error) {
	wish, err := o.wishFor(request, now)
	if err != nil {
		return api.BookingReceipt{}, err
	}
	others, err := o.otherBookings(number)
	if err != nil {
		return api.BookingReceipt{}, err
	}
	rules := o.bookings.rules
	record := api.Booking{ID: number, GPUs: wish.Among[:wish.GPUs], From: wish.From, Until: wish.From.Add(wish.Length), State: api.Booked}
	// The limits come first, since no other time would mend them.
	flaw := booking.Check(o.ledgerBooking(record), others, rules, now)
	if flaw != booking.None && flaw != booking.Overlaps {
		return api.BookingReceipt{}, fmt.Errorf("nothing was booked: %s. An administrator sets the limits in %s", flaw.Explain(rules), o.paths.BookingRules)
	}
	chosen := booking.Choose(wish, others)
	if chosen == nil {
		return api.BookingReceipt{}, o.overlapOf(wish, others, now)
	}
	receipt := api.BookingReceipt{Booking: record, Outlasting: []api.Occupant{}, LapseAfter: rules.LapseAfter}
	receipt.GPUs = nil
	for _, gpu := range o.devices() {
		if !slices.Contains(chosen, gpu.UUID) {
			continue
		}
		receipt.GPUs = append(receipt.GPUs, gpu.UUID)
		receipt.Labels = append(receipt.Labels, gpu.Label())
		receipt.Outlasting = append(receipt.Outlasting, o.outlasting(gpu, wish.From)...)
		if trouble := o.troubleWith(gpu); trouble != "" {
			receipt.Remarks = append(receipt.Remarks, fmt.Sprintf("GPU %s %s", gpu.Label(), trouble))
		}
	}
	return receipt, nil
}

func (o *Observer) wishFor(request api.BookingRequest, now time.Time) (booking.Wish, error) {
	const lateness = time.Minute // between the reading of the clock and the typing of the command
	wish := booking.Wish{GPUs: request.GPUs, From: request.From, Length: request.Length}
	switch {
	case request.Length < time.Second:
		return wish, api.UsageErrorf("--for takes a length of a second or more, such as 3h")
	case request.GPUs < 0:
		return wish, api.UsageErrorf("--gpus takes a count of 1 or more")
	case !request.From.IsZero() && now.Sub(request.From) > lateness:
		return wish, api.UsageErrorf("--from is %s ago: give a time to come, or leave it out to begin now", text.Duration(now.Sub(request.From)))
	case request.From.Before(now):
		wish.From = now
	}
	// Whole seconds, so that the next booking can be typed to begin where this one ends.
	wish.From = wish.From.Truncate(time.Second)
	wish.Length = wish.Length.Truncate(time.Second)

	gpus, err := o.bookable(request.On)
	if err != nil {
		return wish, Refusal{err}
	}
	switch {
	case wish.GPUs == 0 && len(request.On) > 0:
		wish.GPUs = len(gpus)
	case wish.GPUs == 0:
		wish.GPUs = 1
	}
	if wish.GPUs > len(gpus) {
		return wish, Refusal{fmt.Errorf("it asks for %s, and there are %d to choose from", text.Count(wish.GPUs, "GPU"), len(gpus))}
	}
	hindrances := func(gpu monitor.GPU) int {
		if o.troubleWith(gpu) != "" {
			return math.MaxInt
		}
		return len(o.outlasting(gpu, wish.From))
	}
	slices.SortStableFunc(gpus, func(a, b monitor.GPU) int { return cmp.Compare(hindrances(a), hindrances(b)) })
	for _, gpu := range gpus {
		wish.Among = append(wish.Among, gpu.UUID)
	}
	return wish, nil
}

// bookable gives the GPUs with some names, or without any, all that the queue may use.
func (o *Observer) bookable(names []string) ([]monitor.GPU, error) {
	if o.snapshot.Error != "" {
		return nil, errors.New(string(o.snapshot.Error))
	}
	for _, name := range names {
		gpu, err := o.find(name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--on %s: %w", name, err)
		case gpu.UUID == "":
			return nil, fmt.Errorf("--on %s: it cannot be read (%s)", name, gpu.Error)
		case !gpu.Partitioned && !Allowed(gpu, o.settings.Queue):
			return nil, fmt.Errorf("--on %s: the setting queue.gpus keeps your jobs off it", name)
		}
	}
	return slices.DeleteFunc(o.devices(), func(gpu monitor.GPU) bool {
		named := len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return answersTo(gpu, name) })
		return !named || gpu.UUID == "" || !Allowed(gpu, o.settings.Queue)
	}), nil
}

// troubleWith completes "GPU 2 …" for one on which no job could start now.
func (o *Observer) troubleWith(gpu monitor.GPU) string {
	if closure, closed := o.closureOf(gpu).Get(); closed {
		return "is closed after " + closure.Why()
	}
	if gpu.Error != "" {
		return o.unavailable(gpu)
	}
	return ""
}

// outlasting gives the other queues' jobs, and other users' processes, that may be on a GPU at some time.
func (o *Observer) outlasting(gpu monitor.GPU, at time.Time) (occupants []api.Occupant) {
	account := &o.watchOf(gpu).account
	for _, s := range account.claims {
		c := s.claim
		deadline := config.Maybe[time.Time]{Value: c.Deadline, Known: !c.Deadline.IsZero()}
		if o.owns(c.Owner, c.Queue) || c.Preemptible != nil || deadline.Known && !deadline.Value.After(at) {
			continue
		}
		occupants = append(occupants, api.Occupant{GPU: gpu.Label(), User: userName(c.UID), Name: c.Name, Deadline: deadline})
	}
	for _, p := range account.outside {
		if !p.Graphics && p.UID != config.Known(o.uid) {
			occupants = append(occupants, api.Occupant{GPU: gpu.Label(), User: cmp.Or(string(p.User), "unknown"), Name: cmp.Or(string(p.Name), "a process")})
		}
	}
	return occupants
}

func (o *Observer) overlapOf(wish booking.Wish, others []booking.Judged, now time.Time) *api.Overlap {
	first := booking.InTheWay(&ledger.Booking{GPUs: wish.Among, From: wish.From, Until: wish.From.Add(wish.Length)}, others)
	overlap := &api.Overlap{User: userName(first.UID), From: first.From, Until: first.Until}
	for _, gpu := range slices.Backward(o.devices()) {
		if slices.Contains(first.GPUs, gpu.UUID) && slices.Contains(wish.Among, gpu.UUID) {
			overlap.GPU = gpu.Label()
		}
	}
	next := booking.NextFree(wish, others)
	if next.Sub(now) <= o.bookings.rules.MaxLead {
		overlap.NextFree = next
	}
	return overlap
}
