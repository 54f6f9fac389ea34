// Package booking has the rules by which every reader of the ledger judges its bookings. It does no I/O and reads no clock.
package booking

import (
	"fmt"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
)

// MostPerUser bounds one user's bookings that have not ended.
const MostPerUser = 32

// A Flaw is why a booking does not count.
type Flaw int

// The flaws.
const (
	None Flaw = iota
	Empty
	TooLong
	TooFarAhead
	Lapsed
	TooMany
	OverTotal
	Overlaps
	// Disputed is Overlaps between other users, of whom the reader cannot tell which is in the right.
	Disputed
)

// Explain gives a clause about the booking.
func (f Flaw) Explain(rules config.Booking) string {
	switch f {
	case Empty:
		return "it has no GPUs or no length"
	case TooLong:
		return "it is longer than " + config.FormatDuration(rules.MaxLength) + " (max_length)"
	case TooFarAhead:
		return "it begins more than " + config.FormatDuration(rules.MaxLead) + " ahead (max_lead)"
	case Lapsed:
		return "it went unused for " + config.FormatDuration(rules.LapseAfter) + " (lapse_after)"
	case TooMany:
		return fmt.Sprintf("its user has %d other bookings, which is the limit", MostPerUser)
	case OverTotal:
		return fmt.Sprintf("it takes its user's bookings past %g GPU-hours (max_gpu_hours)", rules.MaxGPUHours)
	case Overlaps:
		return "it overlaps a booking that was granted before it"
	case Disputed:
		return "it overlaps a booking that was published before it; other users' jobs keep off both"
	}
	return ""
}

// A Judged booking counts if it has no flaw.
type Judged struct {
	ledger.Booking
	Flaw Flaw
}

// InForce reports whether it counts, has begun, and has not ended.
func (j *Judged) InForce(now time.Time) bool {
	return j.Flaw == None && !j.From.After(now) && j.Until.After(now)
}

// KeepsOff reports whether other queues' jobs must keep off its GPUs.
func (j *Judged) KeepsOff() bool { return j.Flaw == None || j.Flaw == Disputed }

// takesRoom is also true of one that overlaps, which would count if the other were withdrawn.
func (j *Judged) takesRoom() bool { return j.KeepsOff() || j.Flaw == Overlaps }

// Judge takes bookings in order of publication, and leaves out those that have ended.
//
// The reader's own come first. Each overlapped none that counted when it was published, so an older one that does now
// was ignored then: past its user's total, lapsed, or unread. Nobody else can know that, since a file can say anything.
func Judge(bookings []ledger.Booking, rules config.Booking, now time.Time) []Judged {
	var judged []Judged
	for _, mine := range []bool{true, false} {
		for _, b := range bookings {
			if b.Mine == mine && b.Until.After(now) {
				judged = append(judged, judge(b, judged, rules, now))
			}
		}
	}
	return judged
}

func judge(b ledger.Booking, earlier []Judged, rules config.Booking, now time.Time) Judged {
	flaw := flawOf(&b, earlier, rules, now)
	overlapsMine := func(other Judged) bool { return other.Mine && other.Flaw == None && overlap(&other.Booking, &b) }
	if flaw == Overlaps && !slices.ContainsFunc(earlier, overlapsMine) {
		flaw = Disputed
	}
	return Judged{Booking: b, Flaw: flaw}
}

func flawOf(b *ledger.Booking, earlier []Judged, rules config.Booking, now time.Time) Flaw {
	count, hours := heldBy(b.UID, earlier)
	overlaps := func(other Judged) bool { return other.Flaw == None && overlap(&other.Booking, b) }
	switch {
	case len(b.GPUs) == 0 || !b.Until.After(b.From):
		return Empty
	case b.Until.Sub(b.From) > rules.MaxLength:
		return TooLong
	case b.From.Sub(b.Published) > rules.MaxLead+time.Second: // a file's date lags
		return TooFarAhead
	case !LapsesAt(b, rules).After(now):
		return Lapsed
	case count >= MostPerUser:
		return TooMany
	case hours+gpuHours(b) > rules.MaxGPUHours+1e-6:
		return OverTotal
	case slices.ContainsFunc(earlier, overlaps):
		return Overlaps
	}
	return None
}

func heldBy(uid int, judged []Judged) (count int, hours float64) {
	for i := range judged {
		j := &judged[i]
		if j.UID == uid && j.takesRoom() {
			count++
			hours += gpuHours(&j.Booking)
		}
	}
	return count, hours
}

func gpuHours(b *ledger.Booking) float64 { return float64(len(b.GPUs)) * b.Until.Sub(b.From).Hours() }

func overlap(a, b *ledger.Booking) bool {
	inBoth := func(gpu string) bool { return slices.Contains(b.GPUs, gpu) }
	return a.From.Before(b.Until) && b.From.Before(a.Until) && slices.ContainsFunc(a.GPUs, inBoth)
}

// LapsesAt is when a booking lapses, unless it is used before then.
func LapsesAt(b *ledger.Booking, rules config.Booking) time.Time {
	idleSince := slices.MaxFunc([]time.Time{b.From, b.Published, b.Used}, time.Time.Compare)
	return idleSince.Add(rules.LapseAfter)
}
