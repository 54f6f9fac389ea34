package daemon

import (
	"fmt"
	"slices"
	"testing"

	"cotenant/config"
	"cotenant/internal/admit/learn"
)

func TestALaterKindIsPlannedOnlyIfItCouldFitWhereTheFirstDoNot(t *testing.T) {
	f := newFixture(t)
	add := func(peak config.Bytes, util float64) int {
		kind := fmt.Sprintf("%.0f%% and %s", util, peak) // spread over the folders, which keep few kinds each
		id := f.add(autoSpec, nil, kind)[0]
		f.estimates.record(f.job(id).Kind, learn.Observation{Peak: peak, Util: config.Known(util), Complete: true})
		return id
	}
	var first []int
	for i := range plannedAlike {
		first = append(first, add(8*config.GiB, float64(30+i)))
	}
	larger := add(9*config.GiB, 30)
	smaller := add(2*config.GiB, 50)
	quieter := add(9*config.GiB, 10)
	between := add(4*config.GiB, 60)
	unknown := f.add(autoSpec, nil, "unknown")[0]

	w := newWaitlist(f.queue, f.estimates)
	f.expectReady(w, slices.Concat(first, []int{smaller, quieter, unknown})...)
	f.expectReason(w, larger, "behind job 1,")
	f.expectReason(w, between, fmt.Sprintf("behind job %d,", smaller))
}
