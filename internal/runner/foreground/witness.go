package foreground

import (
	"io"
	"os/exec"
	"syscall"
)

// A witness tells a signal that was sent to the whole process group, as Ctrl-C is, from one sent to this process alone.
// The command shares the group, so that the terminal and job control work as they would without us. It therefore has the
// first kind already, and a second Ctrl-C would make many programs give up on their checkpoint.
//
// The witness is an idle shell in the group, which such a signal ends.
type witness struct {
	cmd   *exec.Cmd
	input io.Closer
}

// Bash ignores SIGQUIT unless it is trapped, and other shells would dump core.
const witnessScript = `trap 'exit 131' QUIT; read -r _`

func startWitness() witness {
	cmd := exec.Command("/bin/sh", "-c", witnessScript, "cotenant-witness")
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return witness{} // which sees nothing, so every signal is passed on
	}
	return witness{cmd, input}
}

// dismiss gives the signal that it saw, or 0. A signal that is on its way is taken before the end of its input.
func (w witness) dismiss() syscall.Signal {
	if w.cmd == nil {
		return 0
	}
	w.input.Close()
	_ = w.cmd.Process.Signal(syscall.SIGCONT)
	_ = w.cmd.Wait() // ProcessState has the outcome
	return syscall.Signal(max(shellStatus(w.cmd)-128, 0))
}

func shellStatus(cmd *exec.Cmd) int {
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return cmd.ProcessState.ExitCode()
}
