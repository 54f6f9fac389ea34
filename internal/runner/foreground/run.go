package foreground

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/runner/supervisor"
)

// claimFD is above the descriptors that scripts use by number, which the command inherits too.
const claimFD = 100

// An Exit is how a command ended.
type Exit struct {
	Status int // 128 + N after signal N
	// Interrupted is set when Ctrl-C killed it. A shell leaves its loop only if this process dies the same way.
	Interrupted bool
	OutOfTime   bool
}

// Stopping gives the signal that asks a job to stop, and how long it then has.
func Stopping(spec job.Spec) (syscall.Signal, time.Duration) {
	return cmp.Or(unix.SignalNum(spec.StopSignal), syscall.SIGTERM), spec.Grace.Or(10 * time.Second)
}

// Run waits for room, and runs the command with this process's terminal and descriptors.
func (a *Admitter) Run(ctx context.Context, wish Wish) (Exit, error) {
	cmd, err := Command(a.Spec, a.Context)
	if err != nil {
		return Exit{}, err
	}
	copied, err := openCopy(string(a.Spec.Output))
	if err != nil {
		return Exit{}, fmt.Errorf("--output: %w", err)
	}
	defer copied.close(a.remark)
	waited, say := false, a.remarkOnWait()
	wish.Waiting = func(reason string) { waited = true; say(reason) }
	hold, err := a.Await(ctx, wish)
	if err != nil {
		return Exit{}, err
	}
	if waited {
		a.remark("starting on " + hold.Where())
	}

	signals := catchSignals()
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = hold.Env(cmd.Env), os.Stdin, os.Stdout, os.Stderr
	copied.attach(cmd)
	_ = hold.grant.Claim.SetPID(os.Getpid()) // so that a command which looks for its claim at once finds it
	if err := startWithClaim(cmd, hold.File()); err != nil {
		hold.Release()
		return Exit{}, supervisor.Explain(cmd, err)
	}
	hold.Keep(cmd.Process.Pid, true)
	exit := a.attend(cmd, signals)
	hold.Leave(exit.Status == 0 && !exit.OutOfTime)
	return exit, nil
}

// catchSignals leaves alone those that this process was started to ignore, as by nohup, so that the command ignores them too.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

func startWithClaim(cmd *exec.Cmd, claim *os.File) error {
	inheritable, err := unix.FcntlInt(claim.Fd(), unix.F_DUPFD, claimFD)
	if err != nil {
		return err
	}
	defer unix.Close(inheritable)
	return cmd.Start()
}

// attend passes signals on and keeps the time limit, until the command has ended.
func (a *Admitter) attend(cmd *exec.Cmd, signals <-chan os.Signal) (exit Exit) {
	w := startWitness()
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(ended)
	}()
	var limit <-chan time.Time
	if a.Spec.TimeLimit > 0 {
		limit = time.After(a.Spec.TimeLimit)
	}
	stopped, interrupted := make(chan struct{}), false
	for {
		select {
		case s := <-signals:
			next := startWitness()
			if seen := w.dismiss(); seen != s {
				_ = cmd.Process.Signal(s)
			} else if seen == syscall.SIGINT {
				interrupted = true
			}
			w = next
		case <-limit:
			a.remark("the time limit of " + text.Duration(a.Spec.TimeLimit) + " is up")
			exit.OutOfTime = true
			go func() {
				a.stop(cmd.Process.Pid)
				close(stopped)
			}()
		case <-ended:
			if exit.OutOfTime {
				<-stopped
			}
			interrupted = w.dismiss() == syscall.SIGINT || interrupted
			exit.Status = shellStatus(cmd)
			exit.Interrupted = interrupted && exit.Status == 128+int(syscall.SIGINT) && !cmd.ProcessState.Exited()
			return exit
		}
	}
}

// stop asks a command to end, and kills all that is left of it after the grace period.
func (a *Admitter) stop(pid int) {
	stopSignal, grace := Stopping(a.Spec)
	main, found := proc.Find(pid)
	if !found || main.Parent != os.Getpid() {
		return
	}
	// Processes are remembered, because one whose parent has gone can no longer be found below the command.
	family := map[proc.ID]bool{main.ID: true}
	living := func(table proc.Table) []proc.Process {
		for _, p := range table.Select(func(p proc.Process) bool { return family[p.ID] }) {
			for _, below := range table.Descendants(p.PID) {
				family[below.ID] = true
			}
		}
		return table.Select(func(p proc.Process) bool { return family[p.ID] })
	}
	var asked []proc.Process
	for deadline := time.Now().Add(grace); ; time.Sleep(50 * time.Millisecond) {
		table := proc.Scan()
		left := living(table)
		if len(left) == 0 {
			return
		}
		// Helpers are asked only once those above them have gone, so that a checkpoint can still use them.
		if !slices.ContainsFunc(asked, func(p proc.Process) bool { return p.Alive() }) {
			asked = nil
			for _, p := range left {
				if !slices.ContainsFunc(left, func(parent proc.Process) bool { return parent.PID == p.Parent }) {
					asked = append(asked, supervisor.Wave(table, p)...)
				}
			}
			for _, p := range asked {
				_ = p.Signal(stopSignal)
			}
		}
		if time.Now().After(deadline) {
			_, _ = proc.KillAll(context.Background(), living)
			return
		}
	}
}
