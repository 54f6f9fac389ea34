package supervisor

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/job/instance"
	"cotenant/internal/runner"
)

func (s *supervisor) launch(order *runner.Order, output int) (pid int, err error) {
	if err := order.CheckFolder(); err != nil {
		return 0, err
	}
	order.Context.Env = order.Context.Env.With(instance.TokenVariable, s.id.Token)
	if err := order.AttachContainers(proc.Self()); err != nil {
		return 0, err
	}
	err = order.Start(func(program string, argv []string) (err error) {
		pid, err = s.forkExec(program, argv, order.Context, output)
		return err
	})
	return pid, err
}

func (s *supervisor) forkExec(program string, argv []string, c job.Context, output int) (pid int, err error) {
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(null)
	if s.entry != nil {
		_ = s.entry.Supervise(os.Getpid()) // without it the claim counts in full, on top of what the job uses
		done, err := runner.PassOnClaim(s.entry.File())
		if err != nil {
			return 0, err
		}
		defer done()
	}
	ownUmask := syscall.Umask(c.Umask)
	defer syscall.Umask(ownUmask)
	attributes := &syscall.ProcAttr{
		Dir:   string(c.Dir),
		Env:   c.Env,
		Files: []uintptr{uintptr(null), uintptr(output), uintptr(output)},
		// In a group of its own, a script's `kill 0` does not reach the supervisor.
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	if c.Conditions == nil || c.Conditions.Like(proc.OwnConditions()) {
		return syscall.ForkExec(program, argv, attributes)
	}
	return forkExecUnder(*c.Conditions, program, argv, attributes)
}

// keepInheritanceFromJobs covers what may have come through the daemon: ignored or blocked signals, and descriptors such as the driver's.
func keepInheritanceFromJobs() {
	// An ignored signal stays so across an exec, and a caught one does not. The runtime catches the others.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	_ = proc.CloseOwnOnExec() // it has only just started, so it has a descriptor to spare
}
