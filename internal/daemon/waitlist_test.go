package daemon

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/admit/learn"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

var autoSpec = job.Spec{GPUs: 1, Memory: config.Memory{Auto: true}}

func (f *fixture) expectReady(w *waitlist, want ...int) {
	f.t.Helper()
	var got []int
	for _, j := range w.lineUp(f.now).ready {
		got = append(got, j.ID)
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("jobs %v are ready, want %v", got, want)
	}
}

func (f *fixture) expectReason(w *waitlist, id int, want string) {
	f.t.Helper()
	got := w.why(f.job(id), "", f.now)
	if !strings.Contains(got, want) {
		f.t.Errorf("job %d: the reason is %q, want %q", id, got, want)
	}
}

func TestTheLineUpFollowsTheClockTheQueueAndStart(t *testing.T) {
	f := newFixture(t)
	w := newWaitlist(f.queue, f.estimates)
	f.add(job.Spec{NotBefore: f.now.Add(time.Hour)}, nil, "late")
	f.add(job.Spec{After: []int{1}}, nil, "dependent")
	f.expectReady(w)
	f.expectReason(w, 1, "not before")
	f.expectReason(w, 2, "waits for job 1")

	f.now = w.line.until
	f.expectReady(w, 1)
	w.setUrgent(2, true)
	f.expectReady(w, 1, 2)
	w.setUrgent(2, false)
	f.expectReady(w, 1)
	f.apply(api.Hold, 1)
	f.expectReady(w)
}

func TestASweepKeepsToItsLimitAcrossLanes(t *testing.T) {
	f := newFixture(t)
	w := newWaitlist(f.queue, f.estimates)
	f.add(autoSpec, &job.Sweep{Limit: 2}, "small", "medium", "large")
	f.expectReady(w, 1, 2)
	f.expectReason(w, 3, "at most 2 at once")
}

func TestALightKindIsPlannedBehindManyBusyOnes(t *testing.T) {
	f := newFixture(t)
	w := newWaitlist(f.queue, f.estimates)
	sized := job.Spec{GPUs: 1, Memory: config.Memory{Bytes: config.GiB}}
	busy := f.add(sized, nil, slices.Repeat([]string{"busy"}, 2*plannedPerLane)...)
	light := f.add(sized, nil, "light")
	f.expectReady(w, slices.Concat(busy[:plannedPerLane], light)...)
}

func TestOfManyKindsThatNeedTheSameOnlyTheFirstArePlanned(t *testing.T) {
	f := newFixture(t)
	w := newWaitlist(f.queue, f.estimates)
	var kinds []string
	for i := range 3 * plannedAlike {
		kinds = append(kinds, fmt.Sprint("kind", i))
	}
	ids := f.add(autoSpec, nil, kinds...)
	last := ids[len(ids)-1]
	f.expectReady(w, ids[:plannedAlike]...)
	w.noteWaits([]scheduler.Wait{{Job: 1, Reason: admit.Sentence("GPU 0 is taken")}})
	f.expectReason(w, last, "GPU 0 is taken")

	// One that is known to need less may fit where the rest do not.
	f.estimates.record(f.job(last).Kind, learn.Observation{Peak: config.GiB, Complete: true})
	f.expectReady(w, append(ids[:plannedAlike:plannedAlike], last)...)
}
