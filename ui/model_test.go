package ui

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"pgregory.net/rapid"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/api"
	"cotenant/monitor"
)

const hostile = "\x1b]0;title\a\x1b[2J\r\n\u009b\u202e\xff日本語e\u0301👩‍🔬"

// recordedPaths has a few minutes of history.
func recordedPaths(t *testing.T) config.Paths {
	paths := config.Paths{State: t.TempDir()}
	recorder := history.NewRecorder(paths, config.Default(), func(err error) { t.Error(err) })
	defer recorder.Close()
	for back := 120; back > 0; back-- {
		view := busyMachine(2, 1, "earlier")
		view.Time = view.Time.Add(-time.Duration(back) * time.Second)
		recorder.Add(view)
	}
	return paths
}

func TestAnySizeAndAnyKeysLeaveACleanScreen(t *testing.T) {
	t.Parallel()
	paths := recordedPaths(t)
	keys := strings.Split("1 2 3 4 5 6 7 enter enter esc esc tab up down left right pgup pgdown a x y e d l t T / s S g G ? + - [ c L R D w 日", " ")
	size := func(t *rapid.T) (int, int) {
		return rapid.IntRange(0, 130).Draw(t, "width"), rapid.IntRange(0, 45).Draw(t, "height")
	}
	rapid.Check(t, func(t *rapid.T) {
		view := busyMachine(rapid.IntRange(0, 40).Draw(t, "gpus"), rapid.IntRange(0, 2).Draw(t, "processes"), hostile)
		if len(view.GPUs) > 1 {
			view.GPUs[1] = machine.GPU{Reading: monitor.Reading{Index: 1, Error: hostile}}
		}
		width, height := size(t)
		s := newSession(paths, width, height, view, withSweep(queueOf(rapid.IntRange(0, 30).Draw(t, "jobs"), hostile)))
		for range 25 {
			switch rapid.IntRange(0, 11).Draw(t, "step") {
			case 0:
				width, height = size(t)
				s.send(tea.WindowSizeMsg{Width: width, Height: height})
			case 1:
				x, y := size(t)
				s.send(tea.MouseMsg{X: x, Y: y, Button: tea.MouseButtonLeft})
			case 2:
				s.observe(s.hosts[0], busyMachine(rapid.IntRange(0, 3).Draw(t, "gpus"), 1, hostile))
			default:
				s.press(rapid.SampledFrom(keys).Draw(t, "key"))
			}
			for row := range strings.SplitSeq(s.frame.String(), "\n") {
				if row != text.Clean(row) {
					t.Fatalf("a control character is on the screen: %q", row)
				}
			}
		}
	})
}

func TestEveryGPUIsOnTheFirstScreen(t *testing.T) {
	t.Parallel()
	for _, size := range [][2]int{{80, 24}, {120, 35}, {200, 50}} {
		for gpus := 1; gpus <= 16; gpus++ {
			s := newSession(config.Paths{}, size[0], size[1], busyMachine(gpus, 2, "train"), queueOf(3, "train"))
			for i := range gpus {
				s.shows(t, fmt.Sprintf(" %d%% ", 40+i))
			}
			s.shows(t, "train-1", "train-3", "12/24G", "? help")
		}
	}
}

func TestUnknownIsNeverZero(t *testing.T) {
	t.Parallel()
	view := machine.View{GPUs: []machine.GPU{{Reading: monitor.Reading{Index: 1}, Processes: []machine.Process{{Process: monitor.Process{PID: 7}}}}}}
	s := newSession(config.Paths{}, 200, 50, view, api.Listing{})
	for _, key := range []string{"1", "2", "enter", "3", "4"} {
		s.press(key)
		for _, zero := range []string{" 0%", " 0G", " 0W", " 0°", " 0/"} {
			if strings.Contains(s.frame.String(), zero) {
				t.Errorf("after %s, the screen has %q:\n%s", key, zero, s.frame.String())
			}
		}
	}
}

func TestClustersAndTroubleAreShown(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(2, 1, "train"), api.Listing{Problem: "the disk is full", Clusters: []api.Cluster{
		{Name: "alpha", GPUs: 16, Allocated: 12.5, Pending: 3}, {Name: "beta", Error: "its controller is down"},
	}})
	s.shows(t, "Slurm alpha", "12.5/16 GPUs allocated  3 pending", "✗ its controller is down", "! the disk is full")
}

func TestFindingsReachTheirGPUAtAnyDensity(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]int{{80, 24, 1}, {80, 24, 4}, {80, 24, 8}, {80, 24, 16}, {200, 50, 4}, {200, 50, 16}} {
		s := newSession(config.Paths{}, c[0], c[1], busyMachine(c[2], 1, "train"), api.Listing{})
		s.hosts[0].diagnosis.Findings = []diagnose.Finding{{Severity: diagnose.Warning, Place: diagnose.Place{Label: "0"}, Short: "held but idle"}}
		s.View()
		s.shows(t, "held but idle")
	}
}

func TestAChangeThatFailsAfterQuittingIsReported(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), api.Listing{})
	s.recorded.refusal = errors.New("the disk is full")
	s.Update(keyMessage("atrue"))
	s.Update(keyMessage("enter")) // and the loop ends before it hears the answer
	if err := s.commits.finish(); !errors.Is(err, s.recorded.refusal) {
		t.Errorf("got %v", err)
	}
}

func TestKeysChangeTheChosenJob(t *testing.T) {
	t.Parallel()
	second, sweep := api.JobTarget(2), api.SweepTarget(3)
	for keys, want := range map[string][]api.Change{
		"j x y":                  {{Verb: api.Cancel, Targets: second}},
		"j x enter n":            nil,
		"jhn":                    {{Verb: api.Hold, Targets: second}, {Verb: api.Start, Targets: second}},
		"j + -":                  {{Verb: api.Set, Targets: second, Raise: 1}, {Verb: api.Set, Targets: second, Raise: -1}},
		"R right y":              {{Verb: api.Requeue, Targets: api.JobTarget(1), ThenHold: true}},
		"j enter r":              {{Verb: api.Retry, Targets: second}},
		"G x y":                  {{Verb: api.Cancel, Targets: sweep}},
		"G L 4 enter":            {{Verb: api.Set, Targets: sweep, Limit: new(4)}},
		"G enter j h":            {{Verb: api.Hold, Targets: api.JobTarget(4)}},
		"/ TRAIN-2 enter D y":    {{Verb: api.Remove, Targets: second}},
		"s s S esc g S g j h":    {{Verb: api.Hold, Targets: second}},
		"j e tab ctrl+u enter":   {{Verb: api.Set, Targets: second, Options: map[string]string{"mem": "whole"}}},
		"j e enter":              nil,
		"G e ctrl+u 2G enter":    {{Verb: api.Set, Targets: sweep, Options: map[string]string{"mem": "2G"}}},
		"j e ctrl+u a|b enter":   {{Verb: api.Set, Targets: second, Options: map[string]string{}, Command: []string{"a|b"}, Shell: true}},
		"/ nothing enter x y hr": nil,
	} {
		s := sessionOf(t, busyMachine(2, 1, "train"), withSweep(queueOf(3, "train")))
		s.press(strings.Split(keys, " ")...)
		if !reflect.DeepEqual(s.recorded.changes, want) {
			t.Errorf("%s: got %+v, want %+v", keys, s.recorded.changes, want)
		}
	}
}

func TestTheCursorFollowsItsJob(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), queueOf(5, "train"))
	s.press("jj")
	s.recorded.listing = queueOf(5, "train")
	s.recorded.listing.Jobs[4].Priority = 9
	s.queue.poll.hurry()
	s.run(s.pollQueue())
	if row, _ := s.jobs.selected(); row.ID != 3 || s.jobs.cursor != 3 {
		t.Errorf("the cursor is on row %d, job %d", s.jobs.cursor, row.ID)
	}
}

func TestTheTreeHasEachAncestorOnce(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(2, 2, "python"), api.Listing{})
	s.press("2T")
	var got []string
	for _, row := range s.processes.rows {
		got = append(got, fmt.Sprintf("%d:%d", row.depth, row.PID%5_000_000))
	}
	if want := []string{"0:7", "1:70", "2:0", "2:1", "1:71", "2:100", "2:101"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyOwnLocalProcessesCanBeSignalled(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]string{"": "is not yours", "lab-02": "is on lab-02"} {
		view := busyMachine(1, 1, "python")
		process := &view.GPUs[0].Processes[0]
		process.Started, process.UID = config.Known(time.Now()), config.Known(choose(host == "", ownUID+1, ownUID))
		s := sessionOf(t, view, api.Listing{})
		s.hosts[0].name = host
		s.press("2x")
		s.shows(t, "Nothing was sent", want)
	}
}

func TestHistoryScrollsBack(t *testing.T) {
	t.Parallel()
	s := newSession(recordedPaths(t), 80, 24, busyMachine(2, 1, "train"), api.Listing{})
	s.press("6", "g", "1m", "enter")
	s.shows(t, "WHO WAS THERE", "earlier (earlier) 1G", "41%")
	s.press("g", "3h", "enter")
	s.shows(t, "Nothing is recorded for this time")
	s.press("n", "c")
	s.shows(t, "History  Memory", "12G")
}

// A stuckQueue never answers.
type stuckQueue struct{ Queue }

func (stuckQueue) List(ctx context.Context, _ api.Query) (api.Listing, error) {
	<-ctx.Done()
	return api.Listing{}, ctx.Err()
}

func TestAStuckDaemonIsAskedOnceAndReported(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 1, "train"), queueOf(2, "train"))
	s.options.Queue = stuckQueue{s.recorded}
	s.queue.poll.hurry()
	if first, second := s.pollQueue(), s.pollQueue(); first == nil || second != nil {
		t.Error("there was not exactly one request")
	}
	s.queue.poll.askedAt = time.Now().Add(-time.Minute)
	s.press("j")
	s.shows(t, "has not answered for 1m", "train-2")
}

func TestHelpNamesEveryKeyThatDoesSomething(t *testing.T) {
	t.Parallel()
	s := newSession(config.Paths{State: t.TempDir()}, 80, 60, busyMachine(2, 1, "train"), queueOf(2, "train"))
	for tab := range s.tabs {
		s.press(fmt.Sprint(tab + 1))
		actions, taken := s.actions(), map[string]bool{}
		s.press("?")
		for _, a := range actions {
			if a.Help().Desc != "" {
				s.shows(t, fmt.Sprintf("%-10s%s", a.Help().Key, a.Help().Desc))
			}
			for _, key := range a.Keys() {
				if taken[key] {
					t.Errorf("in tab %d, %s has two meanings", tab+1, key)
				}
				taken[key] = true
			}
		}
	}
}

// It is not parallel, because it weighs the whole heap.
func TestMemoryStaysFlatWhileProcessesComeAndGo(t *testing.T) {
	s := sessionOf(t, busyMachine(4, 4, "train"), queueOf(50, "train"))
	heapAfter := func(first, views int) uint64 {
		for i := first; i < first+views; i++ {
			view := busyMachine(4, 4, "train")
			for p := range view.GPUs[0].Processes {
				view.GPUs[0].Processes[p].PID = 4*i + p
			}
			s.observe(s.hosts[0], view)
			if i%20 == 0 {
				s.queue.poll.hurry()
				s.run(s.pollQueue())
			}
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	if early, late := heapAfter(0, gpuSamples), heapAfter(gpuSamples, 5*gpuSamples); late > early+64<<10 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
	runtime.KeepAlive(s)
}
