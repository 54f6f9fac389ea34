package foreground

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"cotenant/internal/base/proc"
	"cotenant/internal/runner"
)

func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	proc.CatchSignals(signals)
	return signals
}

// A groupListener tells a signal that was sent to the whole process group, as Ctrl-C is, from one sent to this process alone.
// The command shares the group, so that the terminal and job control work as they would without us. It therefore has the
// first kind already, and a second Ctrl-C would make many programs give up on their checkpoint.
//
// The listener is an idle shell in the group, which such a signal ends.
type groupListener struct {
	cmd   *exec.Cmd
	input io.Closer
}

// Bash ignores SIGQUIT unless it is trapped, and other shells would dump core.
const listenerScript = `trap 'exit 131' QUIT; read -r _`

// listenToGroup may give a listener that hears nothing. Every signal is then passed on.
func listenToGroup() groupListener {
	cmd := exec.Command("/bin/sh", "-c", listenerScript, "cotenant-signals")
	input, err := cmd.StdinPipe()
	if err != nil {
		return groupListener{}
	}
	if err := cmd.Start(); err != nil {
		return groupListener{}
	}
	return groupListener{cmd, input}
}

// end gives the signal that it heard, or 0. A signal that is on its way is taken before the end of its input.
func (l groupListener) end() syscall.Signal {
	if l.cmd == nil {
		return 0
	}
	l.input.Close()
	_ = l.cmd.Process.Signal(syscall.SIGCONT)
	_ = l.cmd.Wait() // ProcessState has the outcome
	var outcome runner.Outcome
	outcome.SetStatus(l.cmd.ProcessState.Sys().(syscall.WaitStatus))
	return syscall.Signal(max(outcome.Code.Value-128, 0))
}
