package runner

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/runner/keeper"
)

// An Order says what to run, and within which limits.
type Order struct {
	Argv job.Words
	// Context has the submitter's variables. The runner adds its own, with Environment.
	Context job.Context
	// TimeLimit is 0 for none.
	TimeLimit time.Duration
	// Grace runs from the stop signal to the kill.
	Grace time.Duration
	// StopSignal is a name such as SIGINT, or empty for SIGTERM.
	StopSignal string
	// Output, if set, gets a copy of the log, without its limit. The first attempt empties it.
	Output  job.Path
	LogSize config.Bytes
	// Cap goes into the Place for Environment.
	Cap Preload
	// Containers is set by PlanContainers.
	Containers     keeper.Plan
	containerNotes []string
	containerDoubt string
}

// NewOrder orders a job as it was described. It touches no file, and leaves LogSize to a caller that keeps a log.
func NewOrder(spec job.Spec, context job.Context) Order {
	assignments, argv := spec.Argv(context)
	context.Env = slices.Concat(context.Env, assignments)
	order := Order{
		Argv:       argv,
		Context:    context,
		TimeLimit:  spec.TimeLimit,
		Grace:      spec.Grace.Or(job.DefaultGrace),
		StopSignal: spec.StopSignal,
	}
	if spec.Output != "" {
		order.Output = job.Path(context.Resolve(string(spec.Output)))
	}
	return order
}

// Signal is the one that asks the job to stop.
func (o Order) Signal() syscall.Signal { return cmp.Or(unix.SignalNum(o.StopSignal), syscall.SIGTERM) }
