package foreground

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// A Result is how a command on the terminal ended.
type Result struct {
	runner.Outcome
	// ByCtrlC is set when that killed it. A shell leaves its loop only if this process dies the same way.
	ByCtrlC bool
}

// Run waits for room, and runs the command with this process's terminal and descriptors.
// The end of ctx means that its user, on another machine, has been cut off, and stops the command.
func (a *Admitter) Run(ctx context.Context, options WaitOptions) (Result, error) {
	order := a.Order()
	if err := order.CheckProgram(); err != nil {
		return Result{}, err
	}
	a.FindCapLibrary()
	copied, err := openCopy(string(a.Spec.Output))
	if err != nil {
		return Result{}, fmt.Errorf("--output: %w", err)
	}
	defer copied.close(a.remark)
	claim, err := a.awaitAloud(ctx, options)
	if err != nil {
		return Result{}, err
	}

	signals := catchSignals()
	child, err := startOnTerminal(order, claim, copied)
	if err != nil {
		claim.Release()
		return Result{}, err
	}
	claim.Keep(child.PID())
	run := a.recordStart(claim)
	result := a.attend(ctx, child, claim, signals)
	for _, note := range result.Notes {
		a.remark(note)
	}
	a.remarkOnRefusal(claim, result)
	claim.Leave(result.Succeeded())
	a.recordEnd(run, claim, result)
	return result, nil
}

// awaitAloud says why it waits and, if it had to, where the command starts.
func (a *Admitter) awaitAloud(ctx context.Context, options WaitOptions) (*Claim, error) {
	waited := false
	say := a.remarkOnWait()
	options.Waiting = func(reason string) {
		waited = true
		say(reason)
	}
	claim, err := a.Await(ctx, options)
	if err == nil && waited {
		a.remark("starting on " + claim.Where())
	}
	return claim, err
}

func startOnTerminal(order runner.Order, claim *Claim, copied outputCopy) (*Child, error) {
	order.Context.Env = runner.Environment(order.Context.Env, runner.Place{Grant: claim.Grant, OwnOutput: order.Output == "", Cap: claim.Cap()})
	// They have no owner, because a command outlives a killed `run`, with its claim.
	if err := claim.KeepContainers(&order, proc.ID{}); err != nil {
		return nil, err
	}
	_ = claim.Grant.Claim.SetPID(os.Getpid()) // so that a command which looks for its claim at once finds it
	done, err := runner.PassOnClaim(claim.File())
	if err != nil {
		return nil, err
	}
	defer done()
	return Start(order, func(cmd *exec.Cmd) {
		cmd.Stdin = os.Stdin
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		copied.attach(cmd)
	})
}

// attend passes signals on, and keeps the command to its time limit and its claim, until it has ended.
func (a *Admitter) attend(ctx context.Context, child *Child, claim *Claim, signals <-chan os.Signal) Result {
	var timeIsUp <-chan time.Time
	if a.Spec.TimeLimit > 0 {
		timeIsUp = time.After(a.Spec.TimeLimit)
	}
	listener := listenToGroup()
	ctrlC := false
	cutOff := ctx.Done()
	for {
		select {
		case received := <-signals:
			next := listenToGroup()
			heard := listener.end()
			listener = next
			ctrlC = ctrlC || heard == syscall.SIGINT
			child.stopDetachedContainers()
			if heard != received {
				_ = child.cmd.Process.Signal(received)
			}
		case <-cutOff:
			cutOff = nil
			child.Stop(job.StopToCancel)
		case <-timeIsUp:
			a.remark("the time limit of " + text.Duration(a.Spec.TimeLimit) + " is up")
			child.stopAtTimeLimit()
		case overrun := <-claim.Overruns():
			a.answerOverrun(child, overrun)
		case <-child.Done():
			heard := listener.end()
			ctrlC = ctrlC || heard == syscall.SIGINT
			outcome := child.Wait()
			return Result{Outcome: outcome, ByCtrlC: ctrlC && outcome.Signal == "SIGINT"}
		}
	}
}

// answerOverrun goes by the settings only where they say so outright, because nothing can put a `run` back in a queue.
func (a *Admitter) answerOverrun(child *Child, overrun runner.Overrun) {
	advice := "give it --mem " + overrun.Needs().String() + " or more"
	if a.OnOverrun != config.Requeue || !config.Stated(a.paths, "queue.overrun") {
		a.remark(fmt.Sprintf("warning: %s, which may now run out of memory: %s", overrun, advice))
		return
	}
	a.remark(fmt.Sprintf("stopping the command, as queue.overrun asks: %s: %s", overrun, advice))
	child.Stop(job.StopOverrun)
}
