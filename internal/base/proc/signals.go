package proc

import (
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
)

// CatchSignals is for a process that passes on the signals which would end it, and perhaps others.
// It leaves alone those that it was started to ignore, as by nohup, so that its command ignores them too.
func CatchSignals(signals chan<- os.Signal, others ...os.Signal) {
	ending := []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}
	for _, s := range append(ending, others...) {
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

// Handles reports whether the process catches, blocks or ignores a signal. It is true if that cannot be read.
func (id ID) Handles(signal syscall.Signal) bool {
	status, err := os.ReadFile(file(id.PID, "status"))
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		if name != "SigCgt" && name != "SigBlk" && name != "SigIgn" {
			continue
		}
		mask, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
		if mask&(1<<(signal-1)) != 0 {
			return true
		}
	}
	return err != nil
}
