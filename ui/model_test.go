package ui

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	tea "github.com/charmbracelet/bubbletea"
	"pgregory.net/rapid"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/insight/diagnose"
	"cotenant/internal/insight/history"
	"cotenant/internal/job/api"
	"cotenant/monitor"
	"cotenant/ui/internal/hosts"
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
	keys := strings.Split("1 2 3 4 5 6 7 enter enter esc esc tab up down left right pgup pgdown a x y e d l t T / s S g G ? + - [ c L R D w o f 日", " ")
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
				s.observe(busyMachine(rapid.IntRange(0, 3).Draw(t, "gpus"), 1, hostile))
			default:
				s.press(rapid.SampledFrom(keys).Draw(t, "key"))
			}
			for row := range strings.SplitSeq(s.screen(), "\n") {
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
			if strings.Contains(s.screen(), zero) {
				t.Errorf("after %s, the screen has %q:\n%s", key, zero, s.screen())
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
		s.hosts[0].Diagnosis.Findings = []diagnose.Finding{{Severity: diagnose.Warning, Place: diagnose.Place{Label: "0"}, Short: "held but idle"}}
		s.poll()
		s.shows(t, "held but idle")
	}
}

func TestAChangeThatFailsAfterQuittingIsReported(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), api.Listing{})
	s.recorded.refusal = errors.New("the disk is full")
	s.Update(keyMessage("atrue"))
	s.Update(keyMessage("enter")) // and the loop ends before it hears the answer
	if err := s.window.FinishCommits(); !errors.Is(err, s.recorded.refusal) {
		t.Errorf("got %v", err)
	}
}

func TestKeysChangeTheChosenJob(t *testing.T) {
	t.Parallel()
	second := api.JobTarget(2)
	sweep := api.SweepTarget(3)
	for keys, want := range map[string][]api.Change{
		"j x y":                  {{Verb: api.Cancel, Targets: second}},
		"j x enter n":            nil,
		"jhn":                    {{Verb: api.Hold, Targets: second}, {Verb: api.Start, Targets: second}},
		"j + -":                  {{Verb: api.Set, Targets: second, Raise: 1}, {Verb: api.Set, Targets: second, Raise: -1}},
		"R right y":              {{Verb: api.Requeue, Targets: api.JobTarget(1), ThenHold: true}},
		"j enter r":              {{Verb: api.Retry, Targets: second}},
		"j F":                    {{Verb: api.Retry, Targets: second, FreshSnapshot: true}},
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
	s.poll()
	if !regexp.MustCompile(`train-5 .*\n.* train-2 .*\n▸ +3 `).MatchString(s.screen()) {
		t.Errorf("the cursor is not on job 3, below 5 and 2:\n%s", s.screen())
	}
}

func TestTheTreeHasEachAncestorOnce(t *testing.T) {
	t.Parallel()
	s := newSession(config.Paths{}, 120, 40, busyMachine(2, 2, "python"), api.Listing{})
	s.press("2T")
	_, table, _ := strings.Cut(s.screen(), "COMMAND")
	var got []string
	for _, row := range regexp.MustCompile(`(?m)^.*?  (7\d?|5\d{6}) .*?(tmux|  ? ?└ python)$`).FindAllStringSubmatch(table, -1) {
		got = append(got, row[1])
	}
	if want := []string{"7", "70", "5000000", "5000001", "71", "5000100", "5000101"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v:\n%s", got, want, table)
	}
	indent := utf8.RuneCountInString(regexp.MustCompile(`.*tmux`).FindString(table)) - len("tmux")
	for depth, pid := range []string{"70", "5000000"} {
		row := []rune(regexp.MustCompile(`.* ` + pid + ` .*`).FindString(table))
		if at := slices.Index(row, '└'); at != indent+depth {
			t.Errorf("process %s is not %d below tmux:\n%s", pid, depth+1, table)
		}
	}
}

// In each view and page that has a filter or an order, one that hides everything must leave all the others as they were.
func TestAFilterOrOrderTouchesItsOwnViewOnly(t *testing.T) {
	t.Parallel()
	places := []string{"1", "1l", "2", "3", "4", "5", "6", "7"}
	clock := regexp.MustCompile(`[\d.:]+[sm]?`)
	for _, narrowed := range []string{"1", "1l", "2"} {
		for _, keys := range [][]string{{"/nothing", "enter"}, {"sssSg"}, {"T"}} {
			listing := withSweep(queueOf(4, "train"))
			for i := range listing.Jobs {
				listing.Jobs[i].Reason = strings.Repeat("x", i+1)
			}
			s := newSession(config.Paths{State: t.TempDir()}, 120, 40, busyMachine(2, 2, "python"), listing)
			s.recorded.log = writeLog(t, 3)
			look := func(place string) string {
				s.press(place)
				return strings.Join(strings.Fields(clock.ReplaceAllString(s.screen(), "")), " ")
			}
			before := map[string]string{}
			for _, place := range places {
				before[place] = look(place)
			}
			s.press(narrowed)
			s.press(keys...)
			if keys[0] == "/nothing" {
				s.shows(t, "matches the filter")
			}
			for _, place := range places {
				// The log is reached through the Jobs view.
				if place == narrowed || (place == "1l" && narrowed == "1") {
					continue
				}
				if after := look(place); after != before[place] {
					t.Errorf("%v in %s changed %s from\n%s\nto\n%s", keys, narrowed, place, before[place], after)
				}
			}
		}
	}
}

func writeLog(t *testing.T, lines int) string {
	var log []byte
	for i := range lines {
		log = fmt.Appendf(log, "line %d.\n", i+1)
	}
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, log, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheLogKeepsItsPlaceWhenOlderLinesComeIn(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), queueOf(1, "train"))
	s.recorded.log = writeLog(t, 1000)
	s.press("l")
	s.shows(t, "line 1000.", "following")
	s.press("up", "up")
	s.shows(t, "line 998.\n ", "2 lines below")
	s.press("f", "g")
	s.shows(t, "\nline 1.\n", "979 lines below")
	s.press("G")
	s.shows(t, "line 1000.", "following")
}

func TestTheDaemonsRemarksAreShown(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 0, ""), queueOf(2, "train"))
	s.recorded.remarks = []string{"job 2 passes job 1"}
	s.press("jn")
	s.shows(t, "Starting job", "job 2 passes job 1")
}

func TestAClosedGPUIsShownAndReopened(t *testing.T) {
	t.Parallel()
	view := busyMachine(2, 0, "")
	view.GPUs[1].Claims = nil
	view.GPUs[1].Closed = config.Known(machine.Closure{Xid: config.Known(119), By: "ann", Until: time.Now().Add(time.Hour)})
	s := sessionOf(t, view, api.Listing{})
	s.shows(t, "takes no jobs")
	s.press("3o")
	s.shows(t, "GPU 0 is not closed")
	s.press("right")
	s.shows(t, "closed after Xid 119, by ann, until", "nvidia-smi -r -i 1", "o reopen")
	s.press("o", "enter", "n", "o", "y")
	if !slices.Equal(s.recorded.reopened, []int{1}) {
		t.Errorf("reopened %v", s.recorded.reopened)
	}
}

func TestOnlyOwnLocalProcessesCanBeSignalled(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]string{"": "is not yours", "lab-02": "is on lab-02"} {
		view := busyMachine(1, 1, "python")
		process := &view.GPUs[0].Processes[0]
		process.Started = config.Known(time.Now())
		process.UID = config.Known(os.Getuid())
		if host == "" {
			process.UID.Value++
		}
		s := sessionOf(t, view, api.Listing{})
		s.hosts[0].Name = host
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

func TestAStuckDaemonIsAskedOnceAndReported(t *testing.T) {
	t.Parallel()
	s := sessionOf(t, busyMachine(1, 1, "train"), queueOf(2, "train"))
	s.queues.Here().Hurry()
	_, first := s.Update(keyMessage("j")) // whose request is never answered
	_, second := s.Update(keyMessage("j"))
	if first == nil || second != nil {
		t.Error("there was not exactly one request")
	}
	s.clock = func() time.Time { return time.Now().Add(time.Minute) }
	s.press("j")
	s.shows(t, "has not answered for 1m", "train-2")
}

func TestHelpNamesEveryKeyThatDoesSomething(t *testing.T) {
	t.Parallel()
	s := newSession(config.Paths{State: t.TempDir()}, 80, 60, busyMachine(2, 1, "train"), queueOf(2, "train"))
	for i := range s.views {
		s.press(fmt.Sprint(i + 1))
		actions := s.actions()
		taken := map[string]bool{}
		s.press("?")
		for _, a := range actions {
			if a.Help().Desc != "" {
				s.shows(t, fmt.Sprintf("%-10s%s", a.Help().Key, a.Help().Desc))
			}
			for _, key := range a.Keys() {
				if taken[key] {
					t.Errorf("in view %d, %s has two meanings", i+1, key)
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
			s.observe(view)
			if i%20 == 0 {
				s.poll()
			}
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	early := heapAfter(0, hosts.GPUSamples)
	late := heapAfter(hosts.GPUSamples, 5*hosts.GPUSamples)
	if late > early+64<<10 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
	runtime.KeepAlive(s)
}
