package workers

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/runner"
	"cotenant/internal/runner/foreground"
)

// guardScript leads a worker's process group, and kills the group when its input ends. Only map has the
// other end, so the kernel sets it off however map dies. It is no cotenant, so that killing those by name spares it.
const guardScript = `trap '' HUP INT QUIT TERM USR1 USR2; read -r _; kill -s KILL 0`

var errOutOfTurn = errors.New("it wrote a line that answers no task")

// A process is one life of a worker, and the pipes to it.
type process struct {
	*foreground.Child
	tasks   *os.File
	results *os.File
	lines   *bufio.Reader
	sent    atomic.Bool // the last task is wholly in the pipe
	// groupEnded is closed soon after Done, when the guard has gone too.
	groupEnded chan struct{}
}

// startProcess gives the command its tasks as standard input, the results pipe as descriptor 3, and then its claim.
func startProcess(order runner.Order, log, claim *os.File) (*process, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript, "cotenant-guard")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start a worker: %w", err)
	}
	endGroup := func() {
		_ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL)
		lifeline.Close()
		_ = guard.Wait()
	}
	p := &process{groupEnded: make(chan struct{})}
	if err := p.start(order, guard.Process.Pid, log, claim); err != nil {
		p.tasks.Close()
		p.results.Close()
		endGroup()
		return nil, err
	}
	go func() {
		<-p.Done()
		endGroup()
		// A process that left the group could keep the pipes open for ever.
		_ = p.tasks.SetWriteDeadline(time.Now())
		_ = p.results.SetReadDeadline(time.Now().Add(time.Second))
		close(p.groupEnded)
	}()
	return p, nil
}

func (p *process) start(order runner.Order, group int, log, claim *os.File) (err error) {
	var stdin, answers *os.File
	stdin, p.tasks, err = os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	p.results, answers, err = os.Pipe()
	if err != nil {
		return err
	}
	defer answers.Close()
	p.lines = bufio.NewReaderSize(p.results, int(16*config.KiB))
	p.Child, err = foreground.Start(order, func(cmd *exec.Cmd) {
		cmd.Stdin = stdin
		cmd.Stdout = log
		cmd.Stderr = log
		cmd.ExtraFiles = []*os.File{answers, claim}
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	})
	return err
}

var errTooLong = errors.New("its result is longer than " + config.Bytes(tabular.MaxLineBytes).String() + ", which is the limit: write large results to files")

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
		line = append(line, part...)
		switch {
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

func (p *process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.Done():
		return true
	case <-time.After(d):
		return false
	}
}

// close waits for its end, closes its pipes, and reports whether it had written more.
func (p *process) close() (leftover bool) {
	<-p.groupEnded
	rest, _ := io.ReadAll(io.LimitReader(p.lines, 1))
	p.tasks.Close()
	p.results.Close()
	return len(rest) > 0
}

// ending completes "the worker …". It also tells whether something else ended it, as the kernel does when RAM runs out.
func (p *process) ending() (how string, fromOutside bool) {
	outcome := p.Wait()
	if outcome.Signal == "" {
		return fmt.Sprintf("exited with status %d", outcome.Code.Value), outcome.Code.Value == 128+int(syscall.SIGKILL)
	}
	return "was killed by " + outcome.Signal, outcome.Signal == "SIGKILL" || outcome.Signal == "SIGTERM"
}
