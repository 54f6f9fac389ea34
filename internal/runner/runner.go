// Package runner is the one way to run a job: what every runner promises, and the parts that they share.
//
//	caller                             runner
//	Prepare                        ──▶ gets ready; nothing of the job runs yet
//	records the launch
//	Run, on a goroutine of its own ──▶ asks for the Order, and starts the job
//	Stop                           ──▶ asks the job to end, and later kills it
//	records the Outcome            ◀── the job's last process has gone
//	Forget                         ──▶ removes its own traces
//
// Killed between any two steps, the caller leaves either no job or one that Adopt finds.
//
// Packages supervisor and slurm are the daemon's runners. `run` and `map` record nothing and adopt nothing, so they
// start a foreground.Child instead. All of them take an Order, give an Outcome, and build the job's Environment here.
// Those on this machine end a job with a Stopper, and follow its claim with a Tracker.
package runner

import (
	"context"
	"time"

	"cotenant/internal/admit"
	"cotenant/internal/job"
	"cotenant/scheduler"
)

// A Runner starts attempts somewhere, and finds them again after a restart. Its methods are quick, and are for one goroutine.
type Runner interface {
	// Prepare gets ready for an attempt. Its handle must be run or forgotten.
	Prepare(Launch) (Handle, error)
	// Adopt takes up the launches that an earlier caller recorded, in their order, and clears up after all others.
	// It is called once, before any Prepare.
	Adopt([]Launch) []Handle
}

// A Handle is one attempt.
type Handle interface {
	// Run lets the attempt go ahead, and returns when none of its processes is left. It calls report, on the
	// same goroutine, when the attempt's status changes. It fails only when the context ends, which stops no job.
	Run(ctx context.Context, report func(Status)) (Outcome, error)
	// Stop asks the job to end, and does not wait. It may be called at any time and from any goroutine. The first cause counts.
	// A later job.StopAtOnce ends the grace of a job on this machine.
	Stop(cause job.Stop)
	// Forget comes after the outcome has been recorded, or in place of Run if the launch could not be.
	Forget()
}

// A Launch is what a runner is told of an attempt before it is recorded.
type Launch struct {
	ID   ID
	Spec job.Spec
	// Grant is its room on this machine. The runner shares the claim from Prepare on. An adopted launch needs none.
	Grant *admit.Grant
	// Port is its own on this machine, or 0 for the runner to choose one.
	Port int
	// Cluster and Need are its room under Slurm.
	Cluster string
	Need    scheduler.Need
	// Stop is set for an adopted launch that had been asked to stop.
	Stop job.Stop
	// Order is called after Run, off the caller's goroutine, so it may read the job's folder. It may be called
	// again, or never. An error ends the attempt as LaunchFailed or, if it is a Withdrawal, as NeverStarted.
	Order func() (Order, error)
}

// A Withdrawal says why a launch is taken back, through no fault of the job.
type Withdrawal string

func (w Withdrawal) Error() string { return string(w) }

// A Status is how an attempt stands.
type Status struct {
	// Started is zero until it has. A job on this machine reports only that, and an adopted one nothing.
	Started time.Time
	// SlurmID and Node are set under Slurm, once they are known.
	SlurmID, Node string
	// Reason is a clean sentence, such as "pending on alpha as Slurm job 7: Resources".
	Reason string
}
