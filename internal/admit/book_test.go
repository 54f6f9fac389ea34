package admit

import (
	"errors"
	"sync"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job/api"
)

func TestOfQueuesThatRaceForABookingExactlyOneGetsIt(t *testing.T) {
	t.Parallel()
	for round := range 30 {
		dir := t.TempDir()
		record := api.Booking{ID: 1, GPUs: []string{"GPU-a"}, From: time.Now(), Until: time.Now().Add(time.Hour)}
		errs := make([]error, 4)
		var queues sync.WaitGroup
		for i := range errs {
			o := NewObserver(config.Paths{State: string(rune('a' + i)), Ledger: dir}, config.Default())
			queues.Go(func() {
				for errs[i] = ErrRaced; errors.Is(errs[i], ErrRaced); {
					_, errs[i] = o.PublishBooking(record)
				}
			})
		}
		queues.Wait()
		granted := 0
		for _, err := range errs {
			if err == nil {
				granted++
			}
		}
		if granted != 1 {
			t.Fatalf("round %d: %v", round, errs)
		}
	}
}
