package when

import (
	"testing"
	"time"
)

func TestTimesPeopleType(t *testing.T) {
	at := func(day, hour int) time.Time { return time.Date(2027, 3, day, hour, 0, 0, 0, time.UTC) }
	now := at(10, 12)
	for typed, want := range map[string][2]time.Time{
		"22:00": {at(10, 22), at(9, 22)}, "3am": {at(11, 3), at(10, 3)}, "2h": {at(10, 14), at(10, 10)},
		"2027-03-31 08:00": {at(31, 8), at(31, 8)}, "2027/3/1": {at(1, 0), at(1, 0)}, "2027-03-11T09:00:00+01:00": {at(11, 8), at(11, 8)},
		// The 10th is a Wednesday.
		"thu 14:00": {at(11, 14), at(4, 14)}, "Wednesday, 9am": {at(17, 9), at(10, 9)}, "wed at 1 pm": {at(10, 13), at(3, 13)},
		"tues": {at(16, 0), at(9, 0)}, "tomorrow 9:00": {at(11, 9), at(11, 9)}, "now": {now, now},
	} {
		future, errFuture := Future(typed, now)
		past, errPast := Past(typed, now)
		if !future.Equal(want[0]) || !past.Equal(want[1]) {
			t.Errorf("%q: future %v (%v), past %v (%v)", typed, future, errFuture, past, errPast)
		}
	}
	if _, err := Future("03/04/2027", now); err == nil {
		t.Error("an ambiguous date was accepted")
	}
}
