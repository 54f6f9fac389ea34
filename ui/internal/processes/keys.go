package processes

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/pane"
	"cotenant/ui/internal/widget"
)

// processKeys act on one process.
type processKeys struct {
	window  *pane.Window
	openLog func(host string, j api.Job)
}

func (k processKeys) actions(r row) []pane.Action {
	local := r.onGPU() && r.gpu.Host.Local()
	ownJob := r.onGPU() && r.JobID.Known
	signal := func() {
		if r.onGPU() {
			k.confirmSignal(r)
		}
	}
	openLog := func() {
		if ownJob {
			k.openLog(r.gpu.Host.Name, api.Job{ID: r.JobID.Value, Attempts: 1})
		}
	}
	return []pane.Action{
		pane.Bind("signal your own process", signal, "x").HintedIf(local && r.gpu.Host.Owns(r.Process), "signal"),
		pane.Bind("follow its job's log", openLog, "l").HintedIf(ownJob, "log"),
	}
}

var signals = []string{"TERM", "INT", "HUP", "USR1", "KILL"}

func (k processKeys) confirmSignal(r row) {
	name := fmt.Sprintf("process %d (%s)", r.PID, text.Shorten(string(r.Name), 40))
	switch {
	case !r.gpu.Host.Local():
		k.window.Warn("Nothing was sent: " + name + " is on " + r.gpu.Host.Name + ". Open cotenant there.")
		return
	case !r.gpu.Host.Owns(r.Process) || !r.Started.Known:
		k.window.Warn("Nothing was sent: " + name + " is not yours.")
		return
	}
	question := widget.Question{
		Title:   "Signal",
		Text:    "Send a signal to " + name + "?",
		Choices: signals,
		Agreed:  func(choice int) { k.send(signals[choice], r, name) },
	}
	if r.JobID.Known {
		question.Detail = fmt.Sprintf("It is part of job %d, which may then count as failed. To cancel the job, use the Jobs view.", r.JobID.Value)
	}
	widget.Confirm(&k.window.Stack, question)
}

func (k processKeys) send(signal string, r row, name string) {
	send := func(context.Context) error {
		if err := proc.SignalOwn(r.PID, r.Started.Value, unix.SignalNum("SIG"+signal)); err != nil {
			return fmt.Errorf("signal %s: %w", name, err)
		}
		return nil
	}
	k.window.Commit(send, k.window.Announce("Sent "+signal+" to "+name+"."))
}
