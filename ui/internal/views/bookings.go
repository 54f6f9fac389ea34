package views

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/form"
	"cotenant/ui/internal/hosts"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/widget"
)

// A Booker makes, cancels and lists the user's own bookings.
type Booker interface {
	Book(context.Context, api.BookingRequest) (api.BookingReceipt, error)
	CancelBooking(ctx context.Context, id int) error
	Bookings(context.Context) ([]api.Booking, error)
}

// cellLengths are the lengths of time that one column of the timeline can stand for.
var cellLengths = [...]time.Duration{5 * time.Minute, 15 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour}

// bookings draws the coming days for each GPU, with a cursor at which one can book or cancel.
type bookings struct {
	window *pane.Window
	hosts  hosts.All
	// bookers are by the name of their host. One that is only watched has none.
	bookers map[string]Booker
	own     map[string]*ownBookings

	zoom int       // an index into cellLengths
	row  int       // the cursor's GPU
	at   time.Time // the cursor's time; it follows the clock once that has passed it
	left time.Time // where the timeline begins, if that is later than now
}

// ownBookings are the user's on one machine.
type ownBookings struct {
	list   []api.Booking
	poller pane.Poller
}

// NewBookings gives the Book view.
func NewBookings(window *pane.Window, all hosts.All, bookers map[string]Booker) pane.Pane {
	own := map[string]*ownBookings{}
	for _, h := range all {
		own[h.Name] = new(ownBookings)
	}
	return &bookings{window: window, hosts: all, bookers: bookers, own: own, zoom: slices.Index(cellLengths[:], time.Hour)}
}

func (v *bookings) Actions() []pane.Action {
	under, found := v.underCursor()
	actions := []pane.Action{
		pane.Bind("book at the cursor", v.book, "b", "enter").Hinted("book"),
		pane.Bind("cancel your booking there", v.cancel, "x").HintedIf(found && under.ID.Known, "cancel"),
		pane.Bind("move in time", func() { v.move(-1) }, "left").Named("←/→").Hinted("time"),
		pane.Bind("", func() { v.move(+1) }, "right"),
		pane.Bind("choose a GPU", func() { v.choose(v.row - 1) }, "up", "k").Named("↑/↓").Hinted("GPU"),
		pane.Bind("", func() { v.choose(v.row + 1) }, "down", "j"),
		pane.Bind("a day back or ahead", func() { v.at = v.cursor().AddDate(0, 0, -1) }, "pgup").Named("pgup/dn"),
		pane.Bind("", func() { v.at = v.cursor().AddDate(0, 0, 1) }, "pgdown"),
		pane.Bind("last or next booking", v.toPrevious, "[").Named("[/]"),
		pane.Bind("", v.toNext, "]"),
		pane.Bind("go to now", func() { v.at = time.Time{} }, "n", "home"),
	}
	return append(actions, widget.ZoomActions(&v.zoom, len(cellLengths)-1, func() {})...)
}

// Refresh asks for the user's own bookings, since those that have lapsed or been lost are not in the ledger.
func (v *bookings) Refresh() {
	gpu, booker, err := v.bookable()
	if err != nil {
		return
	}
	own := v.own[gpu.Host.Name]
	pane.Poll(v.window, &own.poller, booker.Bookings, func(list []api.Booking, _ error) time.Duration {
		own.list = list // the Jobs view says what is wrong with the daemon
		return 2 * time.Second
	})
}

// gpus are those that take jobs.
func (v *bookings) gpus() []hosts.GPU {
	return slices.DeleteFunc(v.hosts.GPUs(), func(gpu hosts.GPU) bool { return gpu.Partitioned })
}

func (v *bookings) chosen() (hosts.GPU, bool) {
	gpus := v.gpus()
	if len(gpus) == 0 {
		return hosts.GPU{}, false
	}
	return gpus[min(v.row, len(gpus)-1)], true
}

func (v *bookings) choose(row int) { v.row = max(min(row, len(v.gpus())-1), 0) }

func (v *bookings) cell() time.Duration { return cellLengths[v.zoom] }

// cellStart rounds down by the local clock, whose zone may be half an hour off.
func (v *bookings) cellStart(t time.Time) time.Time {
	_, offset := t.Local().Zone()
	shift := time.Duration(offset) * time.Second
	return t.Add(shift).Truncate(v.cell()).Add(-shift).Local()
}

func (v *bookings) cursor() time.Time {
	if v.at.Before(v.window.Now()) {
		return v.window.Now()
	}
	return v.at
}

func (v *bookings) move(cells int) {
	v.at = v.cellStart(v.cursor()).Add(time.Duration(cells) * v.cell())
}

func (v *bookings) onChosen() []machine.Booking {
	gpu, found := v.chosen()
	if !found {
		return nil
	}
	return gpu.Host.View.BookingsOn(gpu.UUID)
}

// underCursor is the first booking in what is left of the cursor's cell.
func (v *bookings) underCursor() (machine.Booking, bool) {
	cellEnd := v.cellStart(v.cursor()).Add(v.cell())
	for _, b := range v.onChosen() {
		if b.Until.After(v.cursor()) && b.From.Before(cellEnd) {
			return b, true
		}
	}
	return machine.Booking{}, false
}

func (v *bookings) toNext() {
	for _, b := range v.onChosen() {
		if b.From.After(v.cursor()) {
			v.at = b.From
			return
		}
	}
}

func (v *bookings) toPrevious() {
	for _, b := range slices.Backward(v.onChosen()) {
		if b.From.Before(v.cursor()) {
			v.at = b.From
			return
		}
	}
}

func (v *bookings) bookable() (hosts.GPU, Booker, error) {
	gpu, found := v.chosen()
	if !found {
		return gpu, nil, errors.New("there is no GPU to book")
	}
	booker := v.bookers[gpu.Host.Name]
	if booker == nil {
		return gpu, nil, fmt.Errorf("bookings on %s are changed with %s", gpu.Host.Title(), gpu.Host.Hint("`cotenant book`"))
	}
	return gpu, booker, nil
}

func (v *bookings) book() {
	gpu, booker, err := v.bookable()
	if err != nil {
		v.window.Fail(err)
		return
	}
	var from string
	if v.cursor().After(v.window.Now()) {
		from = v.cursor().Local().Format("2006-01-02 15:04")
	}
	form.OpenBooking(v.window, gpu.Host.Name, booker.Book, gpu.Label(), from)
}

func (v *bookings) cancel() {
	gpu, booker, err := v.bookable()
	b, found := v.underCursor()
	switch {
	case err != nil:
		v.window.Fail(err)
		return
	case !found:
		v.window.Warn("There is no booking at the cursor: ] goes to this GPU's next.")
		return
	case !b.ID.Known:
		v.window.Warn("That booking is not your queue's: ask " + b.User + ".")
		return
	}
	id := b.ID.Value
	where := api.Booking{Labels: gpu.Host.View.Labels(b.GPUs)}.Where()
	if !gpu.Host.Local() {
		where += " of " + gpu.Host.Name
	}
	send := func(ctx context.Context) error { return booker.CancelBooking(ctx, id) }
	news := fmt.Sprintf("Booking %d is cancelled.", id)
	widget.Confirm(&v.window.Stack, widget.Question{
		Title:  "Cancel",
		Text:   fmt.Sprintf("Cancel booking %d?", id),
		Detail: fmt.Sprintf("It has %s from %s. Your running jobs go on.", where, text.DayAndTime(b.From, v.window.Now())),
		Agreed: func(int) { v.window.CommitOn(gpu.Host.Name, send, v.window.Announce(news)) },
	})
}
