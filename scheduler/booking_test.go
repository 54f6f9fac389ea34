package scheduler

import (
	"strings"
	"testing"
	"time"
)

func bookedIn(wait time.Duration) Booking {
	return Booking{User: "ann", Queue: "ann's", BeginsIn: wait, ClearBefore: 4 * time.Hour, From: "14:00", Until: "17:00"}
}

func TestWhoMayStartOnABookedGPU(t *testing.T) {
	own := bookedIn(0)
	own.Own = true
	limited := Need{GPUs: 1, TimeLimit: 6 * time.Hour}
	for name, c := range map[string]struct {
		need     Need
		bookings []Booking
		starts   bool
	}{
		"during":                        {whole, []Booking{bookedIn(-time.Hour)}, false},
		"urgent":                        {Need{GPUs: 1, Urgent: true}, []Booking{bookedIn(0)}, false},
		"no limit, shortly before":      {whole, []Booking{bookedIn(3 * time.Hour)}, false},
		"no limit, long before":         {whole, []Booking{bookedIn(5 * time.Hour)}, true},
		"would overstay":                {limited, []Booking{bookedIn(5 * time.Hour)}, false},
		"gone in time":                  {limited, []Booking{bookedIn(6 * time.Hour)}, true},
		"the owner, with another next":  {whole, []Booking{own, bookedIn(time.Hour)}, true},
		"the owner, who would overstay": {limited, []Booking{own, bookedIn(time.Hour)}, false},
	} {
		s := workstation(1, c.need)
		s.gpu(0).Bookings = c.bookings
		r := Plan(s, noon)
		switch {
		case (len(r.Starts) == 1) != c.starts, Fits(s, Start{GPUs: []int{0}}, c.need) != c.starts, Refuse(s, c.need) != nil:
			t.Errorf("%s: %v", name, outcome(s, r))
		case !c.starts && !strings.HasPrefix(r.Waits[0].Reason.String(), "GPU 0 is booked by ann "):
			t.Errorf("%s: %s", name, r.Waits[0].Reason)
		}
	}
}

func TestNoTurnOrDrainTakesABookedGPUFromItsOwner(t *testing.T) {
	s := workstation(1, whole)
	s.gpu(0).Bookings = []Booking{{Own: true, Queue: "ours"}}
	starving := rival("bob", noon.Add(-24*time.Hour), whole)
	starving.Drain.Known = true
	starving.Drain.Value = Drain{Job: starving.Candidates[0].ID, GPUs: []string{s.gpu(0).UUID}}
	s.Rivals = []Rival{starving}
	if r := Plan(s, noon); len(r.Starts) != 1 {
		t.Error(outcome(s, r))
	}
}

func TestAJobWithoutALimitKeepsAwayFromABooking(t *testing.T) {
	s := workstation(2, whole)
	s.gpu(0).Bookings = []Booking{bookedIn(24 * time.Hour)}
	if r := Plan(s, noon); len(r.Starts) != 1 || r.Starts[0].GPUs[0] != 1 {
		t.Error(outcome(s, r))
	}
}

func TestNoBookingPacksAJobOnAGuessWhileAGPUIsIdle(t *testing.T) {
	guessed := shared(G, 10)
	guessed.UtilGuessed = true
	for _, need := range []Need{guessed, {GPUs: 1, Util: 10, Trial: true}} {
		for booked, booking := range []Booking{{Own: true}, bookedIn(24 * time.Hour)} {
			s := workstation(2, need)
			s.claim(0, Claim{Own: true, Memory: 4 * G, Use: 3 * G, Util: 10, TakesTrial: true})
			s.gpu(booked).Bookings = []Booking{booking}
			r := Plan(s, noon)
			if len(r.Starts) != 1 || r.Starts[0].GPUs[0] != 1 {
				t.Errorf("with GPU %d booked: %v", booked, outcome(s, r))
			}
		}
	}
}
