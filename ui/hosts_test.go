package ui

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/report"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/views"
)

// A farQueue is a recordingQueue on a host that can go down.
type farQueue struct {
	*recordingQueue
	views.Booker
	down error
}

func (q *farQueue) List(ctx context.Context, query api.Query) (api.Listing, error) {
	if q.down != nil {
		return api.Listing{}, q.down
	}
	return q.recordingQueue.List(ctx, query)
}

func (q *farQueue) Tail(_ context.Context, path string, _ int) ([]string, error) {
	return []string{"the end of " + path}, nil
}

func (q *farQueue) Report(context.Context, report.Request) (report.Page, error) {
	return report.Page{Sections: []report.Section{{Items: []report.Item{{Text: "a quiet night there"}}}}}, nil
}

// twoQueues have the same ids, of jobs and of a sweep. Every route leads to lab.
func twoQueues(t *testing.T) (*session, *farQueue) {
	here := &recordingQueue{listing: withSweep(queueOf(1, "near"))}
	there := &farQueue{recordingQueue: &recordingQueue{listing: withSweep(queueOf(1, "far")), log: "/far.log"}}
	route := func(_ context.Context, _ string, placing link.Placing, submission job.Submission) (Route, error) {
		if placing.Dir == "/changed" && !placing.AnyCode {
			return Route{}, errors.New("lab has other code")
		}
		submission.Context.Dir = cmp.Or(placing.Dir, "/there")
		return Route{Host: "lab", Submission: submission, Preview: api.Preview{Sentence: "would start on lab"}}, nil
	}
	options := Options{
		Machines: []Machine{{}, {Name: "lab", Queue: there}}, Queue: here, Settings: here, Route: route,
		Paths: config.Paths{State: t.TempDir()}, Context: job.Context{Dir: "/here"},
	}
	s := &session{model: newModel(t.Context(), options, noDisplay{}), recorded: here}
	s.send(tea.WindowSizeMsg{Width: 120, Height: 30})
	s.poll()
	return s, there
}

func TestKeysActOnTheQueueOfTheirRow(t *testing.T) {
	s, there := twoQueues(t)
	s.shows(t, "lab:1", "lab:s3", "near-1", "far-1")
	s.press("down", "l")
	s.shows(t, "Log of job lab:1", "the end of /far.log")
	s.press("esc", "x")
	s.shows(t, "Cancel job lab:1 (far-1)?")
	s.press("y")
	s.shows(t, "Cancelled job lab:1.")
	s.press("down", "down", "enter", "down", "h")
	s.shows(t, "lab:2")
	if len(s.recorded.changes) != 0 || len(there.changes) != 2 || there.changes[1].Targets.Ranges[0].First != 2 {
		t.Errorf("changed %+v here, and %+v there", s.recorded.changes, there.changes)
	}
	if len(s.queues.Here().Unfolded) > 0 {
		t.Error("this machine's sweep of the same id was unfolded")
	}
	s.press("7", "right")
	s.shows(t, "Report of lab", "a quiet night there")
}

func TestAdviceAboutAHostActsThere(t *testing.T) {
	s, _ := twoQueues(t)
	gpu := machine.GPU{Closed: config.Known(machine.Closure{})}
	gpu.Processes = []machine.Process{{JobID: config.Known(41)}}
	source := Machine{Name: "lab", Past: []machine.View{{GPUs: []machine.GPU{gpu}}}}
	ended, end := context.WithCancel(t.Context())
	end()
	watch(ended, source, s.options, s.hosts[1], s.window, func(message tea.Msg) { s.send(message) })
	s.press("5")
	s.shows(t, "`ssh -t lab sudo nvidia-smi -r -i 0`")
	s.press("2")
	s.shows(t, "lab:41")
}

func TestJobsOfALostHostAreUnknown(t *testing.T) {
	s, there := twoQueues(t)
	there.down = errors.New("lab: unreachable")
	s.queues.On("lab").Hurry()
	s.poll()
	s.shows(t, "The queue on lab is unknown: unreachable", "lab:1  unknown", "it was running when lab last answered", "1 queued")
}

func TestTheFormSendsAJobToAHost(t *testing.T) {
	s, there := twoQueues(t)
	s.press("a", "train")
	s.send(tea.KeyMsg{Type: tea.KeyShiftTab})
	s.send(tea.KeyMsg{Type: tea.KeyShiftTab})
	s.press("lba", "enter")
	s.shows(t, `no host "lba"`)

	// After a lost answer, the second try goes to the same host with the same key.
	there.refusal = errors.New("lab: cut")
	s.press("ctrl+u", "auto")
	s.shows(t, "would start on lab")
	s.press("enter")
	s.shows(t, "Host      lab", "lab: cut")
	there.refusal = nil
	s.press("enter")
	s.shows(t, "Queued job lab:99.")
	sent := there.submissions
	if len(s.recorded.submissions) != 0 || len(sent) != 2 || sent[0].Key != sent[1].Key || sent[1].Context.Dir != "/there" {
		t.Errorf("submitted %+v here, and %+v there", s.recorded.submissions, sent)
	}
}

func TestTheFormHasTheCuresOfARefusal(t *testing.T) {
	s, there := twoQueues(t)
	s.press("a", "train")
	s.send(tea.KeyMsg{Type: tea.KeyShiftTab})
	s.press("proj", "enter")
	s.shows(t, "give the whole path")
	s.press("ctrl+u", "/changed", "up", "lab", "enter")
	s.shows(t, "Runs in   /changed  on lab", "lab has other code")
	s.press("up", "--dir /x", "enter")
	s.shows(t, "--dir is the Folder field")
	s.press("ctrl+u", "--any-code", "enter")
	if sent := there.submissions; len(sent) != 1 || sent[0].Context.Dir != "/changed" {
		t.Errorf("submitted %+v", sent)
	}
}

func TestAMachineIsLeftOutUnderAnOpenForm(t *testing.T) {
	s, _ := twoQueues(t)
	s.press("a", "train")
	s.send(pane.Outcome(func() { s.leaveOut("lab") }))
	s.press("enter")
	s.shows(t, "Queued job 99.", "near-1")
	if len(s.hosts) != 1 || len(s.queues) != 1 {
		t.Errorf("%d hosts and %d queues are left", len(s.hosts), len(s.queues))
	}
}

func TestAChangeWaitsForNoneOnAnotherHost(t *testing.T) {
	window := pane.NewWindow(t.Context())
	madeHere := make(chan struct{})
	hang := func(context.Context) error {
		select {
		case <-madeHere:
			return nil
		case <-time.After(time.Minute):
			return errors.New("the change on this machine was held up")
		}
	}
	window.CommitOn("lab", hang, nil)
	window.Commit(func(context.Context) error { close(madeHere); return nil }, nil)
	if err := window.FinishCommits(); err != nil {
		t.Error(err)
	}
}
