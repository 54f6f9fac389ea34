package slurm

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/runner"
)

// A standing is how an attempt stands and, at last, how it ended.
type standing struct {
	runner.Status
	// Outcome is known in the last standing of an attempt.
	Outcome config.Maybe[runner.Outcome]
}

// evidence is all that is known of an attempt.
type evidence struct {
	cluster     string
	id          string
	start, exit mark
	// record is from the last answer of the controller. forgotten says that it had none, though the attempt was submitted.
	record    config.Maybe[record]
	forgotten bool
	// markMayBeLate is set while a mark that a node has written may still be hidden by a network file system's cache.
	markMayBeLate bool
	// trouble says why the cluster, or this attempt's submission, does not get on.
	trouble string
}

func (e evidence) status(now time.Time) standing {
	var s standing
	s.SlurmID = e.id
	if isNumber(e.start.word(0)) {
		s.Node = text.Clean(e.start.word(1))
		s.Started = e.start.at
	}
	if outcome, ended := e.outcome(); ended {
		outcome.Started = s.Started
		outcome.Ended = e.exit.at
		if outcome.Ended.IsZero() {
			outcome.Ended = now
		}
		if outcome.Started.IsZero() {
			outcome.Started = outcome.Ended
		}
		s.Outcome = config.Known(outcome)
	}
	r := e.record.Value
	switch {
	case s.Node != "":
		s.Reason = fmt.Sprintf("on %s's node %s as Slurm job %s", e.cluster, s.Node, e.id)
	case e.id == "":
		s.Reason = "being submitted to " + e.cluster
	case r.pending() && r.reason != "None":
		s.Reason = fmt.Sprintf("pending on %s as Slurm job %s: %s", e.cluster, e.id, r.reason)
	default:
		s.Reason = fmt.Sprintf("submitted to %s as Slurm job %s", e.cluster, e.id)
	}
	if e.trouble != "" {
		s.Reason += " (" + e.trouble + ")"
	}
	s.Reason = text.Clean(s.Reason)
	return s
}

// outcome goes by the batch script's own word, and by Slurm's where the script was cut short. Silence ends nothing.
func (e evidence) outcome() (outcome runner.Outcome, ended bool) {
	r := e.record.Value
	wrote := len(e.exit.words) > 0
	cause := e.exit.word(1)
	// When one signal hits both, bash can miss its child's status, and gives 0.
	if wrote && (cause != "slurm" || e.exit.word(0) != "0") {
		outcome.Code = config.Known(number(e.exit.word(0)))
	}
	// Slurm's own signal may reach the command before the script.
	maybeSlurms := cause == "slurm" || outcome.Code.Value > 128
	switch {
	case e.start.word(0) == withdrawn:
		outcome.Kind = runner.NeverStarted
	case cause == "stop":
		outcome.Kind = runner.Stopped
	case cause == "limit":
		outcome.Kind = runner.TimedOut
	case wrote && !maybeSlurms:
		outcome.Kind = runner.Finished
	case !r.ended() && !e.forgotten:
		return outcome, false
	case r.state == "CANCELLED":
		outcome.Kind = runner.Interrupted
		outcome.Detail = fmt.Sprintf("Slurm job %s was cancelled on %s", e.id, e.cluster)
	case r.ended() && !r.code().Known:
		outcome.Kind = runner.Interrupted
		outcome.Detail = fmt.Sprintf("Slurm job %s on %s ended as %s", e.id, e.cluster, r.state)
	case wrote && cause == "slurm":
		outcome.Kind = runner.Interrupted
		outcome.Detail = fmt.Sprintf("Slurm stopped its job %s on %s", e.id, e.cluster)
	case wrote:
		outcome.Kind = runner.Finished
	case e.markMayBeLate:
		return outcome, false
	case e.forgotten:
		outcome.Kind = runner.Interrupted
		outcome.Detail = fmt.Sprintf("Slurm job %s is no longer known on %s, and left no exit status", e.id, e.cluster)
	case len(e.start.words) == 0:
		outcome.Kind = runner.LaunchFailed
		outcome.Detail = fmt.Sprintf("Slurm job %s on %s ended as %s (%s) without starting it: "+
			"the nodes must be able to write to cotenant's state folder, so set $COTENANT_HOME to a shared one", e.id, e.cluster, r.state, r.reason)
	default:
		outcome.Kind = runner.Finished
		outcome.Code = r.code()
	}
	outcome.Detail = text.Clean(outcome.Detail)
	return outcome, true
}
