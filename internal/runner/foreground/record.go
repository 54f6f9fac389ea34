package foreground

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/runs"
	"cotenant/internal/runner"
)

// NewRun describes work that begins now.
func (a *Admitter) NewRun(via string) runs.Run {
	return runs.Run{
		Via: via, Name: a.Spec.Name, Command: a.Spec.Command, Shell: a.Spec.Shell, Folder: a.Context.Dir,
		State: job.Running, GPUs: []int{}, StartedAt: time.Now(),
	}
}

// Record keeps a run for `ls` and `report`. The work matters more, so it goes on without a word where that fails, as in a home that is read-only.
func (a *Admitter) Record(run runs.Run) {
	if run.State.Ended() {
		run.EndedAt = config.Known(time.Now())
	}
	_ = runs.Save(a.paths, run)
}

func (a *Admitter) recordStart(claim *Claim) runs.Run {
	run := a.NewRun("run")
	for _, device := range claim.Grant.Devices {
		run.GPUs = append(run.GPUs, device.Index)
	}
	run.Memory = config.Maybe[config.Bytes]{Value: claim.Grant.Memory, Known: claim.Grant.Memory > 0}
	a.Record(run)
	return run
}

// recordEnd takes a claim that has been left.
func (a *Admitter) recordEnd(run runs.Run, claim *Claim, result Result) {
	run.ExitCode = result.Code
	run.PeakMemory = claim.tracker.Usage.Peak
	if claim.tracker.Cap.Granted() > 0 {
		run.Memory = config.Maybe[config.Bytes]{Value: claim.tracker.Memory, Known: claim.tracker.Memory > 0}
	}
	run.State, run.Reason = verdictOn(result)
	a.Record(run)
}

func verdictOn(result Result) (job.State, string) {
	switch {
	case result.Succeeded():
		return job.Succeeded, "exit status 0"
	case result.ByCtrlC:
		return job.Cancelled, "stopped with Ctrl-C"
	case result.Cause == job.StopToCancel:
		return job.Cancelled, "stopped because the machine that it was run from had gone"
	case result.Kind == runner.TimedOut:
		return job.Failed, "stopped at its time limit"
	case result.Cause == job.StopOverrun:
		return job.Failed, "stopped because it outgrew its claim"
	case result.Signal != "":
		return job.Failed, "killed by " + result.Signal
	}
	return job.Failed, fmt.Sprintf("exit status %d", result.Code.Value)
}
