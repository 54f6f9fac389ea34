package scheduler

import (
	"slices"
	"testing"

	"cotenant/config"
)

func TestOnlyItsOwnQueuesBorrowersHaveWhatAClaimLends(t *testing.T) {
	t.Parallel()
	borrowing := func(memory config.Bytes) Need {
		need := shared(memory, 10)
		need.Borrows = true
		return need
	}
	for _, c := range []struct {
		own     bool
		waiting []Need
		want    []int
	}{
		{true, []Need{shared(10*G, 10), borrowing(10 * G), shared(G, 10), borrowing(3 * G), borrowing(G)}, []int{2, 4}},
		{true, []Need{shared(8*G, 10), shared(G, 10), borrowing(5 * G)}, []int{1, 3}},
		{false, []Need{borrowing(10 * G), borrowing(8 * G)}, []int{2}},
	} {
		s := workstation(1, c.waiting...)
		s.claim(0, Claim{Own: c.own, Memory: 10 * G, Lent: 5 * G, Use: 9 * G, Util: 10})
		var started []int
		for _, start := range Plan(s, noon).Starts {
			started = append(started, start.Job)
			if !Fits(s, start, c.waiting[start.Job-1]) {
				t.Errorf("job %d was planned, and does not fit", start.Job)
			}
		}
		if !slices.Equal(started, c.want) {
			t.Errorf("%+v: jobs %v start, want %v", c.waiting, started, c.want)
		}
	}
}
