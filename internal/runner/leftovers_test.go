package runner

import (
	"testing"
	"time"

	"cotenant/internal/base/proc"
)

// worksUntil has every candidate work for so many looks.
type worksUntil struct{ looks int }

func (w *worksUntil) working(candidates, _ []proc.Process, _ time.Duration) []proc.Process {
	w.looks--
	if w.looks < 0 {
		return nil
	}
	return candidates
}

func (*worksUntil) close() {}

func TestLeftoversAreStoppedOnceIdle(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		program    string
		age        time.Duration
		works      int
		mainFailed bool
		want       time.Duration
	}{
		"a known helper, however busy": {program: "tensorboard", works: 100, want: time.Second},
		"the remains of a failure":     {program: "python", works: 100, mainFailed: true, want: time.Second},
		"an old, idle server":          {program: "python", age: time.Hour, want: 10 * time.Second},
		"what may still be starting":   {program: "python", want: 30 * time.Second},
		"a minute's work":              {program: "python", works: 61, want: 2 * time.Minute},
		"an hour's work":               {program: "python", works: 3601, want: 65 * time.Minute},
	} {
		p := proc.Process{ID: proc.ID{PID: -1}, Name: test.program}
		ended := p.Started().Add(test.age)
		left := NewLeftovers(ended, !test.mainFailed)
		left.activity = &worksUntil{test.works}
		now := ended
		for wait := left.Look([]proc.Process{p}, now); wait > 0; wait = left.Look([]proc.Process{p}, now) {
			now = now.Add(wait)
		}
		if now.Sub(ended) != test.want {
			t.Errorf("%s was stopped after %v, want %v", name, now.Sub(ended), test.want)
		}
	}
}

func TestWhatCountsAsWork(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		before, now      effort
		runsHelper, want bool
	}{
		"computing":            {now: effort{cpu: 300 * time.Millisecond}, want: true},
		"polling":              {now: effort{cpu: 20 * time.Millisecond, bytes: 9000, awake: true}},
		"copying its data":     {now: effort{bytes: 1 << 20}, want: true},
		"waiting for a disk":   {before: effort{awake: true}, now: effort{awake: true}, want: true},
		"many short commands":  {now: effort{collectedCPU: time.Second}, want: true},
		"nvidia-smi in a loop": {now: effort{collectedCPU: time.Second, bytes: 1 << 20}, runsHelper: true},
	} {
		if test.now.showsWork(test.before, time.Second, test.runsHelper) != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}
