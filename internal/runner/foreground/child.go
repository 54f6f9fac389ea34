package foreground

import (
	"errors"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/runner"
)

// A Child is a job that this process has started itself.
type Child struct {
	cmd   *exec.Cmd
	order runner.Order
	// group is the process group that it joined, or 0 if it shares this process's.
	group int
	// family remembers its processes, because one whose parent has gone can no longer be found below it.
	family map[proc.ID]bool

	stops chan stopRequest
	// interrupts is heard only while the job lasts for its detached containers.
	interrupts chan struct{}
	done       chan struct{}
	outcome    runner.Outcome
}

type stopRequest struct {
	kind  runner.Kind
	cause job.Stop
	grace time.Duration
}

// Start starts an order's program, whose Cmd attach completes. Its error is a runner.LaunchError.
//
// If attach puts it in another process's group, what it leaves running there is stopped when it ends.
// Otherwise that goes on, as it would after a shell's command.
func Start(order runner.Order, attach func(*exec.Cmd)) (*Child, error) {
	c := &Child{order: order, family: map[proc.ID]bool{}, stops: make(chan stopRequest, 1), interrupts: make(chan struct{}), done: make(chan struct{})}
	err := order.Start(func(program string, argv []string) error {
		c.cmd = &exec.Cmd{Path: program, Args: argv, Env: order.Context.Env, SysProcAttr: &syscall.SysProcAttr{}}
		attach(c.cmd)
		return c.cmd.Start()
	})
	if err != nil {
		return nil, err
	}
	c.group = c.cmd.SysProcAttr.Pgid
	c.outcome = runner.Outcome{Kind: runner.Finished, Started: time.Now()}
	go c.follow()
	return c, nil
}

// PID is the main process's.
func (c *Child) PID() int { return c.cmd.Process.Pid }

// Stop asks the job to end, and kills what is left after its grace period. It does not wait. The first request counts.
func (c *Child) Stop(cause job.Stop) { c.request(stopRequest{runner.Stopped, cause, c.order.Grace}) }

// Kill is Stop without a grace period.
func (c *Child) Kill(cause job.Stop) { c.request(stopRequest{runner.Stopped, cause, 0}) }

func (c *Child) stopAtTimeLimit() { c.request(stopRequest{runner.TimedOut, "", c.order.Grace}) }

func (c *Child) request(stop stopRequest) {
	select {
	case c.stops <- stop:
	default:
	}
}

// Done is closed when the job has ended.
func (c *Child) Done() <-chan struct{} { return c.done }

// Wait returns when the job has ended.
func (c *Child) Wait() runner.Outcome {
	<-c.done
	return c.outcome
}

func (c *Child) follow() {
	mainEnded := make(chan struct{})
	go func() {
		awaitExit(c.PID())
		close(mainEnded)
	}()
	select {
	case stop := <-c.stops:
		main, _ := proc.Find(c.PID())
		if !main.Dead { // or else it has its result already
			c.outcome.Kind = stop.kind
			c.outcome.Cause = stop.cause
		}
		c.stopAll(runner.NewStopper(c.PID(), c.order.Signal(), stop.grace, time.Now()))
	case <-mainEnded:
		if c.group != 0 {
			c.stopAll(runner.NewStopper(0, syscall.SIGTERM, c.order.Grace, time.Now()))
		}
	}
	<-mainEnded
	// Only now, because it closes the pipes that a program below the main process may still print to.
	_ = c.cmd.Wait() // ProcessState has the outcome
	c.outcome.SetStatus(c.cmd.ProcessState.Sys().(syscall.WaitStatus))
	c.outlastContainers()
	c.outcome.Ended = time.Now()
	close(c.done)
}

// awaitExit leaves the process a zombie, so that its PID stays its own.
func awaitExit(pid int) {
	for {
		err := unix.Waitid(unix.P_PID, pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (c *Child) stopAll(stopper *runner.Stopper) {
	for living := c.living(); len(living) > 0; living = c.living() {
		time.Sleep(stopper.Advance(living, time.Now()))
	}
	c.outcome.Notes = stopper.Finish()
}

// living lists the job's processes, parents first.
func (c *Child) living() []proc.Process {
	living := proc.Scan().Trees(func(p proc.Process) bool {
		inGroup := c.group != 0 && p.Group == c.group && p.PID != c.group
		return p.PID == c.PID() || inGroup || c.family[p.ID] || c.order.Containers.Set.HasKeeper(p)
	})
	for _, p := range living {
		c.family[p.ID] = true
	}
	return living
}
