package proc

import (
	"os"
	"os/signal"
	"syscall"
)

// CatchSignals is for a process that passes on the signals which would end it.
// It leaves alone those that it was started to ignore, as by nohup, so that its command ignores them too.
func CatchSignals(signals chan<- os.Signal) {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
}

// ShellStatus is a process's exit status, or 128+N after signal N.
func ShellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
