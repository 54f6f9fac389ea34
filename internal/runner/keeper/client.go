package keeper

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"cotenant/internal/base/proc"
)

// runClient runs the engine's client beside a keeper. It returns the container's status when that has gone,
// or the client's when a script has detached it.
func (s *shim) runClient(argv []string, run string) (status int, err error) {
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(s.call.Program)), 0)
	// The client is killed when the thread that started it ends.
	runtime.LockOSThread()
	signals := make(chan os.Signal, 8)
	proc.CatchSignals(signals)
	signal.Notify(signals, syscall.SIGWINCH)

	k, err := s.startKeeper(run)
	if err != nil {
		return 0, err
	}
	// A process that the engine leaves for good must not keep the claim.
	for _, fd := range inheritedDescriptors() {
		if isClaim(fd) {
			syscall.CloseOnExec(fd)
		}
	}
	client := s.clientCommand(argv)
	if err := client.Start(); err != nil {
		return 0, err
	}
	started, _ := proc.Find(client.Process.Pid)
	k.tell(message{Client: started.ID})
	go s.passOn(signals, k, client)

	_ = client.Wait() // ProcessState has the outcome
	status = proc.ShellStatus(client.ProcessState.Sys().(syscall.WaitStatus))
	if status == 0 && s.call.Detaches() && !s.whole {
		if err := s.plan.Set.markDetached(run); err != nil {
			return 0, err
		}
		k.tell(message{ClientEnded: true, Left: true})
		say("the job lasts until this detached container ends, or the job stops it")
		return 0, nil
	}
	k.tell(message{ClientEnded: true})
	return k.finalStatus(status, s.call.Detaches())
}

// clientCommand keeps the client from the terminal's signals, so that the container gets each once, from its keeper.
// sudo stays with the terminal, which is what it remembers a password by.
func (s *shim) clientCommand(argv []string) *exec.Cmd {
	client := exec.Command(argv[0], argv[1:]...)
	client.Stdin = os.Stdin
	client.Stdout = os.Stdout
	client.Stderr = os.Stderr
	client.SysProcAttr = &syscall.SysProcAttr{Setsid: s.call.Sudo == nil, Pdeathsig: syscall.SIGKILL}
	return client
}

func (s *shim) passOn(signals <-chan os.Signal, k *keeperLine, client *exec.Cmd) {
	clientHearsTerminal := s.call.Sudo != nil && !s.call.Detaches() && hasTerminal()
	for received := range signals {
		switch {
		case received == syscall.SIGWINCH:
			_ = client.Process.Signal(received) // it may have ended
		case clientHearsTerminal && (received == syscall.SIGINT || received == syscall.SIGQUIT):
		default:
			k.tell(message{Signal: received.(syscall.Signal)})
		}
	}
}

func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	terminal.Close()
	return err == nil
}

// A keeperLine is a shim's side of its keeper.
type keeperLine struct {
	cmd      *exec.Cmd
	messages io.Writer
	answer   io.Reader
}

func (s *shim) startKeeper(run string) (*keeperLine, error) {
	if err := os.MkdirAll(string(s.plan.Set), 0o700); err != nil {
		return nil, err
	}
	cmd := s.plan.Set.keeperCommand(os.Environ())
	if s.whole || !s.errorsAreCaptured() {
		cmd.Stderr = os.Stderr
	}
	messages, inErr := cmd.StdinPipe()
	answer, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	k := &keeperLine{cmd, messages, answer}
	k.tell(assignment{Plan: s.plan, Engine: s.engine, Run: run, Detached: s.call.Detaches(), Whole: s.whole, Remove: s.call.Removes()})
	return k, nil
}

// errorsAreCaptured reports whether some program waits for the end of standard error, which a keeper must then not hold.
func (s *shim) errorsAreCaptured() bool {
	target := proc.ID{PID: os.Getpid()}.Descriptor(syscall.Stderr)
	return strings.HasPrefix(target, "socket:") || (strings.HasPrefix(target, "pipe:") && !s.plan.Owner.Reads(target))
}

// tell makes one write, which a pipe keeps whole. A keeper that has gone shows in finalStatus.
func (k *keeperLine) tell(what any) { _ = json.NewEncoder(k.messages).Encode(what) }

// finalStatus waits for the container to have gone.
func (k *keeperLine) finalStatus(clientStatus int, detached bool) (int, error) {
	var end ending
	err := json.NewDecoder(k.answer).Decode(&end)
	_ = k.cmd.Wait() // its answer has the outcome
	switch {
	case err != nil && (detached || clientStatus != 0):
		return 0, errors.New("its keeper was killed")
	case end.StoppedEarly != 0:
		return 128 + int(end.StoppedEarly), nil
	case !end.Outlived && (!detached || clientStatus != 0):
		return clientStatus, nil
	case end.Unknown:
		say("the container had gone before its status could be read")
	}
	return end.Status, nil
}
