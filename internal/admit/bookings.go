package admit

import (
	"slices"
	"strconv"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/booking"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
	"cotenant/scheduler"
)

const rereadRulesEvery = time.Second

// bookings are the ledger's, judged by the machine's rules.
type bookings struct {
	judged    []booking.Judged
	rules     config.Booking
	rulesRead time.Time
}

func (b *bookings) update(published []ledger.Booking, paths config.Paths, now time.Time) {
	if len(published) > 0 && now.Sub(b.rulesRead) >= rereadRulesEvery {
		b.readRules(paths, now)
	}
	b.judged = booking.Judge(published, b.rules, now)
}

func (b *bookings) readRules(paths config.Paths, now time.Time) {
	b.rules, _ = config.LoadBooking(paths) // `book` reports it
	b.rulesRead = now
}

// noteBookingsUsed keeps this queue's bookings from lapsing while they are used.
func (o *Observer) noteBookingsUsed(now time.Time) {
	const notesPerLapse = 30
	for i := range o.bookings.judged {
		b := &o.bookings.judged[i]
		due := now.Sub(b.Used) > max(o.bookings.rules.LapseAfter/notesPerLapse, 100*time.Millisecond)
		if due && b.InForce(now) && o.owns(b.Owner, b.Queue) && slices.ContainsFunc(b.GPUs, o.usesOrAwaits) {
			_ = ledger.NoteBookingUsed(o.paths.Ledger, b.Key) // the next reading tries again
		}
	}
}

// usesOrAwaits reports whether this queue has a job on a GPU or waits for it, or its user computes there without a claim.
func (o *Observer) usesOrAwaits(uuid string) bool {
	for _, c := range o.book.claims {
		if c.current() && c.on(uuid) && o.owns(c.Owner, c.Queue) {
			return true
		}
	}
	awaits := func(c ledger.Candidate) bool { return len(c.On) == 0 || slices.Contains(c.On, uuid) }
	for _, queue := range o.queues {
		if o.owns(queue.Owner, queue.Queue) && slices.ContainsFunc(queue.Candidates, awaits) {
			return true
		}
	}
	w := o.watches[uuid]
	computes := func(p monitor.Process) bool { return !p.Graphics && p.UID == config.Known(o.uid) }
	return w != nil && slices.ContainsFunc(w.account.outside, computes)
}

func (o *Observer) plannerBookings(uuid string) (planned []scheduler.Booking) {
	now := time.Now()
	for i := range o.bookings.judged {
		b := &o.bookings.judged[i]
		if !b.KeepsOff() || !slices.Contains(b.GPUs, uuid) || !b.Until.After(now) {
			continue
		}
		planned = append(planned, scheduler.Booking{
			User:        userName(b.UID),
			Own:         o.owns(b.Owner, b.Queue),
			Queue:       queueName(b.Owner, b.Queue),
			BeginsIn:    b.From.Sub(now),
			Lasts:       b.Until.Sub(b.From),
			ClearBefore: o.bookings.rules.ClearBefore,
			From:        o.SpellTime(b.From),
			Until:       o.SpellTime(b.Until),
		})
	}
	return planned
}

// queueName is the same for a queue's daemon, its commands that wait, and its bookings.
func queueName(owner ledger.Owner, queue string) string { return strconv.Itoa(owner.UID) + "/" + queue }

func (o *Observer) viewOfBookings() []machine.Booking {
	shown := []machine.Booking{}
	for _, b := range o.bookings.judged {
		shown = append(shown, machine.Booking{
			ID:      o.jobID(b.Owner, b.Queue, b.Number),
			User:    userName(b.UID),
			GPUs:    append([]string{}, b.GPUs...),
			From:    b.From,
			Until:   b.Until,
			Ignored: monitor.Text(b.Flaw.Explain(o.bookings.rules)),
		})
	}
	slices.SortStableFunc(shown, func(a, b machine.Booking) int { return a.From.Compare(b.From) })
	return shown
}
