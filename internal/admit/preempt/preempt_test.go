package preempt

import (
	"math/rand/v2"
	"testing"
	"time"

	"cotenant/internal/admit/booking"
	"cotenant/internal/admit/ledger"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func bookingOf(uid int, from time.Time) []booking.Judged {
	b := ledger.Booking{Owner: ledger.Owner{UID: uid}, GPUs: []string{"GPU-0"}, From: from, Until: from.Add(time.Hour)}
	return []booking.Judged{{Booking: b}}
}

func asking(id string) []ledger.Queue {
	return []ledger.Queue{{Clearings: []ledger.Clearing{{Stops: []string{id}}}}}
}

func TestNothingInTheLedgerStopsAnUnmarkedJob(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	around := func() time.Time { return noon.Add(time.Duration(random.IntN(120)-60) * time.Second) }
	for range 1000 {
		claim := ledger.Claim{Owner: ledger.Owner{ID: "mine"}, GPUs: []string{"GPU-0"}, Since: around()}
		bookings := bookingOf(random.IntN(2), around())
		if why := Why(&claim, asking("mine"), bookings, noon); why != "" {
			t.Fatalf("%+v is stopped, because %s", claim, why)
		}
		claim.Preemptible = &ledger.Preemptible{}
		if Why(&claim, asking("mine"), bookings, noon) == "" {
			t.Fatalf("%+v is not stopped", claim)
		}
	}
}

func TestWhenAPreemptibleJobMakesWay(t *testing.T) {
	terms := &ledger.Preemptible{Grace: 10 * time.Second, Shelter: time.Minute}
	claim := ledger.Claim{Owner: ledger.Owner{ID: "mine"}, GPUs: []string{"GPU-0"}, Since: noon, Preemptible: terms}
	soon := noon.Add(30 * time.Second)
	for name, c := range map[string]struct {
		queues   []ledger.Queue
		bookings []booking.Judged
		after    time.Duration
		stops    bool
	}{
		"asked while sheltered":        {queues: asking("mine"), after: 59 * time.Second},
		"asked afterwards":             {queues: asking("mine"), after: time.Minute, stops: true},
		"another is asked":             {queues: asking("other"), after: time.Hour},
		"well before a booking":        {bookings: bookingOf(1, soon), after: 18 * time.Second},
		"its grace before a booking":   {bookings: bookingOf(1, soon), after: 20 * time.Second, stops: true},
		"its own queue's booking":      {bookings: bookingOf(0, soon), after: time.Minute},
		"started within another's one": {bookings: bookingOf(1, noon.Add(-time.Minute)), after: time.Minute},
	} {
		if why := Why(&claim, c.queues, c.bookings, noon.Add(c.after)); (why != "") != c.stops {
			t.Errorf("%s: got %q", name, why)
		}
	}
}
