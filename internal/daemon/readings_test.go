package daemon

import (
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

// A notedSource keeps what was asked of it.
type notedSource struct {
	monitor.Source
	refreshes int
	released  bool
}

func (s *notedSource) Refresh()                    { s.refreshes++ }
func (s *notedSource) ReleaseDriver(released bool) { s.released = released }
func (s *notedSource) ReleaseGPUs([]string)        {}

func notedReadings() (*readings, *notedSource) {
	source := &notedSource{}
	return openReadings(func(time.Duration) monitor.Source { return source }, time.Second), source
}

func TestIdleReadingsLetGoWithinAMinuteAndLookInRarely(t *testing.T) {
	r, source := notedReadings()
	now := time.Unix(0, 0)
	pass := func(span time.Duration, needed bool) {
		for range span / time.Second {
			now = now.Add(time.Second)
			before := source.refreshes
			r.tick(now)
			if !source.released || source.refreshes > before {
				r.arrived(needed, now)
			}
		}
	}
	pass(time.Hour, true)
	if source.released {
		t.Fatal("they let go while they were needed")
	}
	pass(time.Minute, false)
	if !source.released || r.current {
		t.Fatal("they still hold the driver after an idle minute")
	}
	pass(time.Hour, false)
	if source.refreshes < 12 || source.refreshes > 20 || !source.released {
		t.Fatalf("they looked in %d times in an hour, and released is %t", source.refreshes, source.released)
	}
	pass(longestLookAfter, true)
	if source.released || !r.current {
		t.Fatal("a look that found work did not take the driver back")
	}
	pass(time.Minute, false)
	r.refresh()
	if source.released {
		t.Fatal("a plan was asked for, and the driver was not taken back")
	}
}

func TestWhatCountsAsUse(t *testing.T) {
	for name, c := range map[string]struct {
		gpu  machine.GPU
		used bool
	}{
		"nothing":                {},
		"a desktop":              {gpu: machine.GPU{Processes: []machine.Process{{Process: monitor.Process{Graphics: true}}}}},
		"an idle MPS server":     {gpu: machine.GPU{Processes: []machine.Process{{Process: monitor.Process{MPSServer: true}}}}},
		"an idle notebook":       {machine.GPU{Processes: []machine.Process{{}}}, true},
		"a job that is starting": {machine.GPU{Claims: []machine.Claim{{}}}, true},
		"load of no process":     {machine.GPU{Reading: monitor.Reading{Util: config.Known(90.0)}}, true},
	} {
		if inUse(machine.View{GPUs: []machine.GPU{c.gpu}}, 10) != c.used {
			t.Errorf("%s: inUse is %t", name, !c.used)
		}
	}
}
