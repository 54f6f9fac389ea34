package slurm

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/runner/supervisor"
)

// A Status is how a run stands.
type Status struct {
	SlurmID string
	// Node and Started are set once it has started.
	Node    string
	Started time.Time
	// Reason is a clean sentence, such as "pending on alpha as Slurm job 7: Resources".
	Reason string
	// Exit is known in the last Status of a run.
	Exit config.Maybe[supervisor.Exit]
}

// evidence is all that is known of a run.
type evidence struct {
	cluster     string
	id          string
	start, exit mark
	// record is from the last answer of the controller. forgotten says that it had none, though the run was submitted.
	record    config.Maybe[record]
	forgotten bool
	// patient is set while a mark that a node has written may still be hidden by a network file system's cache.
	patient bool
	// trouble says why the cluster, or this run's submission, does not get on.
	trouble string
}

func (e evidence) status(now time.Time) Status {
	s := Status{SlurmID: e.id}
	if isNumber(e.start.word(0)) {
		s.Node, s.Started = text.Clean(e.start.word(1)), e.start.at
	}
	if exit, ended := e.outcome(); ended {
		exit.Started, exit.Ended = s.Started, e.exit.at
		if exit.Ended.IsZero() {
			exit.Ended = now
		}
		if exit.Started.IsZero() {
			exit.Started = exit.Ended
		}
		s.Exit = config.Known(exit)
	}
	switch r := e.record.Value; {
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
func (e evidence) outcome() (exit supervisor.Exit, ended bool) {
	r := e.record.Value
	wrote, cause := len(e.exit.words) > 0, e.exit.word(1)
	// When one signal hits both, bash can miss its child's status, and gives 0.
	if wrote && (cause != "slurm" || e.exit.word(0) != "0") {
		exit.Code = config.Known(number(e.exit.word(0)))
	}
	// Slurm's own signal may reach the command before the script.
	maybeSlurms := cause == "slurm" || exit.Code.Value > 128
	switch {
	case e.start.word(0) == withdrawn:
		exit.Kind = supervisor.NeverStarted
	case cause == "stop":
		exit.Kind = supervisor.Stopped
	case cause == "limit":
		exit.Kind = supervisor.TimedOut
	case wrote && !maybeSlurms:
		exit.Kind = supervisor.Finished
	case !r.ended() && !e.forgotten:
		return exit, false
	case r.state == "CANCELLED":
		exit.Kind, exit.Detail = supervisor.Interrupted, fmt.Sprintf("Slurm job %s was cancelled on %s", e.id, e.cluster)
	case r.ended() && !r.code().Known:
		exit.Kind, exit.Detail = supervisor.Interrupted, fmt.Sprintf("Slurm job %s on %s ended as %s", e.id, e.cluster, r.state)
	case wrote && cause == "slurm":
		exit.Kind, exit.Detail = supervisor.Interrupted, fmt.Sprintf("Slurm stopped its job %s on %s", e.id, e.cluster)
	case wrote:
		exit.Kind = supervisor.Finished
	case e.patient:
		return exit, false
	case e.forgotten:
		exit.Kind, exit.Detail = supervisor.Interrupted, fmt.Sprintf("Slurm job %s is no longer known on %s, and left no exit status", e.id, e.cluster)
	case len(e.start.words) == 0:
		exit.Kind, exit.Detail = supervisor.LaunchFailed, fmt.Sprintf("Slurm job %s on %s ended as %s (%s) without starting it: "+
			"the nodes must be able to write to cotenant's state folder, so set $COTENANT_HOME to a shared one", e.id, e.cluster, r.state, r.reason)
	default:
		exit.Kind, exit.Code = supervisor.Finished, r.code()
	}
	exit.Detail = text.Clean(exit.Detail)
	return exit, true
}
