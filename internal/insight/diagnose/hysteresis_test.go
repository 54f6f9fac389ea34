package diagnose

import (
	"encoding/json"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"cotenant/config"
	"cotenant/monitor"
)

// follow judges after every view, as the daemon does, and gives the steps of the worst finding on GPU 1.
func follow(w *Window, seconds int, change func(scene)) []step {
	var steps []step
	var shown Severity
	for second := range seconds + 1 {
		f, _ := watch(w, second, second, change).Worst("1")
		if f.Severity != shown {
			shown = f.Severity
			steps = append(steps, step{second, shown})
		}
	}
	return steps
}

func TestWhenFindingsAppearAndClear(t *testing.T) {
	t.Parallel()
	starvedUntil := func(end int) func(scene) {
		return func(s scene) {
			util := 90.0
			if s.second < end && s.second%2 == 0 {
				util = 0
			}
			s.run(10, util, gib).CPU.Value = 100
		}
	}
	for name, c := range map[string]struct {
		want   []step
		change func(scene)
	}{
		"a rough start": {nil, starvedUntil(15)},
		"starving":      {[]step{{32, Warning}, {234, ""}}, starvedUntil(100)},
		"a card at the edge of full": {[]step{{1, Hint}}, func(s scene) {
			s.run(10, 90, 22*gib+config.Bytes(s.second%2)*gib)
		}},
		"memory that is given back": {[]step{{0, Hint}, {69, ""}}, func(s scene) {
			if s.second < 10 {
				s.run(10, 90, 23*gib)
			} else {
				s.run(10, 90, gib)
			}
		}},
		"a culprit that leaves": {[]step{{0, Hint}, {10, ""}}, func(s scene) {
			if s.second < 10 {
				s.run(10, 90, 23*gib)
			}
		}},
	} {
		got := follow(NewWindow(), 300, c.change)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestACriticalFindingDoesNotWait(t *testing.T) {
	t.Parallel()
	steps := follow(NewWindow(), 50, func(s scene) { s.run(10, 90, 23*gib+config.Bytes(s.second)*16*config.MiB) })
	if len(steps) != 2 || steps[0].severity != Hint || steps[1].severity != Critical || steps[1].second > 10 {
		t.Errorf("got %v", steps)
	}
}

func TestNoReadingsMakeAFindingChangeTwiceInAMinute(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		hot := rapid.SliceOfN(rapid.Bool(), 12, 12).Draw(t, "hot")
		period := rapid.IntRange(1, 45).Draw(t, "period")
		steps := follow(NewWindow(), 200, func(s scene) {
			if hot[s.second/period%len(hot)] {
				s.gpu().ClockEvents.Value = monitor.Thermal
			}
		})
		for i := 1; i < len(steps); i++ {
			if steps[i].second-steps[i-1].second < 60 {
				t.Fatalf("got %v", steps)
			}
		}
	})
}

func TestAnAskerShowsWhatTheDaemonDoes(t *testing.T) {
	t.Parallel()
	leaks := func(s scene) { s.run(10, 90, 8*gib+config.Bytes(s.second)*2*config.MiB) }
	daemon := NewWindow()
	follow(daemon, 300, leaks)
	stored, err := json.Marshal(daemon.Past())
	if err != nil {
		t.Fatal(err)
	}
	var past Past
	err = json.Unmarshal(stored, &past)
	if err != nil {
		t.Fatal(err)
	}
	asker := NewWindow()
	asker.Recall(past)
	// Its own few seconds show no leak, and some bursts that have yet to last.
	d := watch(asker, 305, 310, func(s scene) { s.run(10, float64(s.second%2*90), 9*gib).CPU.Value = 100 })
	if drawn(d) != "1:memory-pressure" {
		t.Errorf("got %+v", d)
	}
}
