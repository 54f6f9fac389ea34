package form

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/internal/job/api"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/theme"
	"cotenant/ui/internal/widget"
)

// The fields of the form for a booking, which are named as the flags of `cotenant book`.
const (
	lengthField = iota
	fromField
	onField
	countField
)

// A Book makes a booking.
type Book func(context.Context, api.BookingRequest) (api.BookingReceipt, error)

type bookingForm struct {
	widget.Fieldset
	window  *pane.Window
	host    string // empty for this machine
	book    Book
	sending bool
	problem error
}

// OpenBooking opens the form for a booking, on a GPU and from a time as one would type them.
func OpenBooking(window *pane.Window, host string, book Book, on, from string) {
	f := &bookingForm{window: window, host: host, book: book}
	f.Fields = []widget.Field{
		lengthField: widget.NewField("for", "", "3h"),
		fromField:   widget.NewField("from", from, "now, 14:00 or thu 14:00"),
		onField:     widget.NewField("on", on, "any GPUs"),
		countField:  widget.NewField("gpus", "", "all of those, or 1"),
	}
	window.Open(f)
}

func (f *bookingForm) Type(key tea.KeyMsg) {
	f.problem = nil
	f.Fields[f.Focus].Press(key)
}

func (f *bookingForm) Actions() []pane.Action {
	return []pane.Action{
		pane.Bind("", f.submit, "enter").Hinted("book"),
		pane.Bind("", f.Previous, "up", "shift+tab").Named("↑/↓").Hinted("move"),
		pane.Bind("", f.Next, "down", "tab"),
		pane.Bind("", f.window.Back, "esc").Hinted("close"),
	}
}

func (f *bookingForm) typed(field int) string { return strings.TrimSpace(f.Fields[field].Value()) }

func (f *bookingForm) request() (api.BookingRequest, error) {
	var count int
	if typed := f.typed(countField); typed != "" {
		count, _ = strconv.Atoi(typed)
		if count < 1 {
			return api.BookingRequest{}, fmt.Errorf("%q is not a count of GPUs", typed)
		}
	}
	return api.ParseBookingRequest(count, f.typed(onField), f.typed(fromField), f.typed(lengthField), f.window.Now())
}

// submit leaves the form open until the booking is made.
func (f *bookingForm) submit() {
	request, err := f.request()
	f.problem = err
	if err != nil || f.sending {
		return
	}
	f.sending = true
	var receipt api.BookingReceipt
	send := func(ctx context.Context) (err error) {
		receipt, err = f.book(ctx, request)
		return err
	}
	f.window.CommitOn(f.host, send, func(err error) { f.answered(receipt, err) })
}

func (f *bookingForm) answered(receipt api.BookingReceipt, err error) {
	f.sending = false
	switch {
	case err == nil:
		f.window.Close(f)
		f.announce(receipt)
	case f.window.Top() != f:
		f.window.Fail(err)
	default:
		f.problem = err
		overlap, taken := errors.AsType[*api.Overlap](err)
		if taken && !overlap.NextFree.IsZero() {
			f.Fields[fromField].Set(overlap.NextFreeAsTyped())
			f.problem = fmt.Errorf("%w. Enter books that", err)
		}
	}
}

func (f *bookingForm) announce(receipt api.BookingReceipt) {
	now := f.window.Now()
	said := []string{receipt.Summary(now) + "."}
	for _, occupant := range receipt.Outlasting {
		said = append(said, occupant.Warning(now))
	}
	said = append(said, receipt.Remarks...)
	if len(said) == 1 {
		f.window.Tell(said[0])
		return
	}
	f.window.Warn(said...)
}

func (f *bookingForm) Draw(a canvas.Area) {
	const labelWidth = 7
	title := "Book GPUs"
	if f.host != "" {
		title += " on " + f.host
	}
	widget.DrawDialog(a, title, min(a.Width-4, 64), theme.Accent, func(s *widget.Sheet) {
		for i := range f.Fields {
			f.DrawField(s.Take(1), i, labelWidth)
		}
		s.Gap()
		switch {
		case f.problem != nil:
			s.Failure(f.problem.Error())
		case f.sending:
			s.Line(theme.Faint.Text("Booking…"))
		default:
			s.Paragraph(nil, 0, theme.Faint, "Only your jobs will start on them. It lapses if it goes unused.")
		}
	})
}
