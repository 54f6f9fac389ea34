package workers

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/tabular"
)

// guardScript leads a worker's process group, and kills the group when its input ends. Only map has the
// other end, so the kernel sets it off however map dies. It is no cotenant, so that killing those by name spares it.
const guardScript = `trap '' HUP INT QUIT TERM USR1 USR2; read -r _; kill -s KILL 0`

var errOutOfTurn = errors.New("it wrote a line that answers no task")

// A process is one life of a worker, and the pipes to it.
type process struct {
	cmd     *exec.Cmd
	tasks   *os.File
	results *os.File
	lines   *bufio.Reader
	sent    atomic.Bool // the last task is wholly in the pipe

	exited chan struct{}
	// group is 0 once it has been killed, after which its number could be another's.
	mu    sync.Mutex
	group int
}

// startProcess gives the command its tasks as standard input, the results pipe as descriptor 3, and then its claim.
func startProcess(cmd *exec.Cmd, log, claim *os.File) (*process, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript, "cotenant-guard")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, group: guard.Process.Pid, exited: make(chan struct{})}
	endGroup := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = syscall.Kill(-p.group, syscall.SIGKILL)
		p.group = 0
		lifeline.Close()
		_ = guard.Wait()
	}
	if err := p.start(log, claim); err != nil {
		p.tasks.Close()
		p.results.Close()
		endGroup()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		endGroup()
		// A process that left the group could keep the pipes open for ever.
		_ = p.tasks.SetWriteDeadline(time.Now())
		_ = p.results.SetReadDeadline(time.Now().Add(time.Second))
		close(p.exited)
	}()
	return p, nil
}

func (p *process) start(log, claim *os.File) (err error) {
	var stdin, answers *os.File
	if stdin, p.tasks, err = os.Pipe(); err != nil {
		return err
	}
	defer stdin.Close()
	if p.results, answers, err = os.Pipe(); err != nil {
		return err
	}
	defer answers.Close()
	p.lines = bufio.NewReaderSize(p.results, int(16*config.KiB))
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr, p.cmd.ExtraFiles = stdin, log, log, []*os.File{answers, claim}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.group}
	return p.cmd.Start()
}

var errTooLong = fmt.Errorf("its result is longer than %s, which is the limit: write large results to files", config.Bytes(tabular.MaxLineBytes))

// ask sends a task, and waits for its result. A line without its newline is no result.
func (p *process) ask(task string) (string, error) {
	p.sent.Store(false)
	if _, err := p.tasks.WriteString(task + "\n"); err != nil {
		return "", err
	}
	p.sent.Store(true)
	var line []byte
	for {
		part, err := p.lines.ReadSlice('\n')
		switch line = append(line, part...); {
		case len(line) > tabular.MaxLineBytes:
			return "", errTooLong
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil:
			return "", err
		case p.lines.Buffered() > 0 || p.unread() > 0:
			return "", errOutOfTurn
		}
		return string(line[:len(line)-1]), nil
	}
}

// unread counts the bytes that wait in its standard input.
func (p *process) unread() (n int) {
	if conn, err := p.tasks.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return n
}

// hasTask reports whether it has read the last task that it was sent.
func (p *process) hasTask() bool { return p.sent.Load() && p.unread() == 0 }

// takeBack empties its standard input, and counts the bytes that it had not read.
func (p *process) takeBack(most int) (n int) {
	if conn, err := p.tasks.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			if back, err := unix.Open("/proc/self/fd/"+strconv.Itoa(int(fd)), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
				n, _ = unix.Read(back, make([]byte, most))
				unix.Close(back)
			}
		})
	}
	return max(n, 0)
}

// signal reaches its group. A kill also reaches those below it that have left the group, as torchrun's ranks do.
func (p *process) signal(signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.group == 0 {
		return
	}
	var below []proc.Process
	if signal == syscall.SIGKILL {
		below = proc.Scan().Descendants(p.cmd.Process.Pid)
		_ = p.cmd.Process.Kill()
	}
	_ = syscall.Kill(-p.group, signal)
	for _, process := range below {
		_ = process.Signal(signal)
	}
}

// stop signals it, and kills it after the grace period. It returns when it has gone.
func (p *process) stop(signal syscall.Signal, grace time.Duration) {
	p.signal(signal)
	if !p.exitsWithin(grace) {
		p.signal(syscall.SIGKILL)
		<-p.exited
	}
}

func (p *process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// close ends the pipes of a process that has exited, and reports whether it had written more.
func (p *process) close() (leftover bool) {
	rest, _ := io.ReadAll(io.LimitReader(p.lines, 1))
	p.tasks.Close()
	p.results.Close()
	return len(rest) > 0
}

// ending completes "the worker …". It also tells whether something else ended it, as the kernel does when RAM runs out.
func (p *process) ending() (how string, fromOutside bool) {
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return fmt.Sprintf("exited with status %d", status.ExitStatus()), status.ExitStatus() == 128+int(syscall.SIGKILL)
	}
	return "was killed by " + unix.SignalName(status.Signal()), status.Signal() == syscall.SIGKILL || status.Signal() == syscall.SIGTERM
}
