package link

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"cotenant/internal/job/instance"
)

const (
	largestFrame = 32 << 10
	// orderFD is a pipe that brings an attached command its order, and stays open while somebody is attached.
	orderFD = 3
)

// TakeOrder is how `cotenant link run` begins. The context ends when nobody is attached any more, even if the link is killed.
func TakeOrder(ctx context.Context, order any) (context.Context, error) {
	syscall.CloseOnExec(orderFD)
	pipe := os.NewFile(orderFD, "order")
	if err := decodeKnown(pipe, order); err != nil {
		return nil, errOlder
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, pipe)
		cancel()
	}()
	return ctx, nil
}

// attachments are the far end of Attach. A link has at most one.
type attachments struct {
	running sync.WaitGroup

	mu      sync.Mutex
	command *attached
}

func (a *attachments) attach(w http.ResponseWriter, r *http.Request) {
	a.running.Add(1)
	defer a.running.Done()
	input := bufio.NewReader(r.Body)
	first, err := input.ReadBytes('\n')
	var asked attachment
	if errors.Join(err, json.Unmarshal(first, &asked)) != nil {
		http.NotFound(w, r)
		return
	}
	command, err := startAttached(asked)
	if err != nil {
		writeError(w, err)
		return
	}
	a.setCommand(command)
	go command.takeOrder(r.Context(), asked.Order)
	go command.takeInput(input)
	frames := &frameWriter{to: w}
	frames.write(frameHeader{Kind: frameStdout}, nil) // which sends the answer's header
	ended := make(chan struct{})
	var copying sync.WaitGroup
	for output, kind := range command.outputs {
		copying.Go(func() { frames.copy(kind, output, ended) })
	}
	_ = command.cmd.Wait() // ProcessState has the outcome
	a.setCommand(nil)
	close(ended)
	copying.Wait()
	frames.write(frameHeader{frameEnd, uint32(command.cmd.ProcessState.Sys().(syscall.WaitStatus))}, nil)
}

func (a *attachments) setCommand(command *attached) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.command = command
}

func (a *attachments) control(_ http.ResponseWriter, r *http.Request) {
	var c control
	if json.NewDecoder(r.Body).Decode(&c) != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.command != nil {
		a.command.obey(c)
	}
}

// An attached command leads a session of its own. Its files stay open until the link's process ends.
type attached struct {
	cmd      *exec.Cmd
	order    *os.File
	input    *os.File
	terminal *os.File // nil without one
	outputs  map[*os.File]uint8
}

func startAttached(asked attachment) (*attached, error) {
	c := &attached{outputs: map[*os.File]uint8{}}
	var theirs [orderFD + 1]*os.File
	defer func() {
		for _, file := range theirs {
			file.Close() // some are nil, or the same
		}
	}()
	var err error
	for fd := range theirs {
		theirs[fd], err = c.connect(fd, asked, theirs[:fd])
		if err != nil {
			return nil, err
		}
	}
	c.cmd = &exec.Cmd{
		Path: instance.Executable(), Args: []string{"cotenant", "link", "run"},
		Stdin: theirs[0], Stdout: theirs[1], Stderr: theirs[2], ExtraFiles: theirs[orderFD:],
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Setctty: asked.Terminal[0]},
	}
	return c, c.cmd.Start()
}

// connect gives the command's end of one descriptor, after those of the earlier ones.
func (c *attached) connect(fd int, asked attachment, earlier []*os.File) (*os.File, error) {
	if fd < orderFD && asked.Terminal[fd] {
		for i, file := range earlier {
			if asked.Terminal[i] {
				return file, nil
			}
		}
		return c.openTerminal(fd, asked.Window)
	}
	reading, writing, err := os.Pipe()
	switch fd {
	case syscall.Stdin:
		c.input = writing
		return reading, err
	case orderFD:
		c.order = writing
		return reading, err
	}
	c.outputs[reading] = uint8(fd)
	return writing, err
}

func (c *attached) openTerminal(fd int, window windowSize) (*os.File, error) {
	ours, theirs, err := pty.Open()
	if err != nil {
		return nil, err
	}
	c.terminal = ours
	c.resize(window)
	c.outputs[ours] = uint8(max(fd, frameStdout))
	if fd == syscall.Stdin {
		c.input = ours
	}
	return theirs, nil
}

func (c *attached) resize(window windowSize) {
	if c.terminal != nil {
		_ = pty.Setsize(c.terminal, &pty.Winsize{Cols: uint16(window.Columns), Rows: uint16(window.Rows)}) // it keeps the old size
	}
}

func (c *attached) takeOrder(ctx context.Context, order []byte) {
	defer c.order.Close()
	_, _ = c.order.Write(order) // a command that has died says so by its status
	<-ctx.Done()
}

// takeInput passes on the end of the input only if that is what it is. A command must not take a cut for it, and succeed on half its data.
func (c *attached) takeInput(input io.Reader) {
	_, err := io.Copy(c.input, input)
	if err == nil && c.input != c.terminal {
		c.input.Close()
	}
}

func (c *attached) obey(asked control) {
	switch number := unix.SignalNum(asked.Signal); number {
	case syscall.SIGWINCH:
		c.resize(asked.Window)
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP:
		_ = syscall.Kill(-c.cmd.Process.Pid, number) // to the whole group, as a terminal sends them
	default:
		_ = c.cmd.Process.Signal(number) // it may have ended
	}
}

// A frameWriter drops what cannot be sent, so that a command which is being stopped can still print.
type frameWriter struct {
	mu sync.Mutex
	to http.ResponseWriter
}

func (w *frameWriter) write(header frameHeader, output []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = binary.Write(w.to, binary.BigEndian, header)
	_, _ = w.to.Write(output)
	_ = http.NewResponseController(w.to).Flush()
}

// copy does not wait for what the command has left running, which may hold its output open for days.
func (w *frameWriter) copy(kind uint8, from *os.File, ended <-chan struct{}) {
	const pollMilliseconds = 200
	buffer := make([]byte, largestFrame)
	for {
		last := false
		select {
		case <-ended:
			last = true
		default:
		}
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(from.Fd()), Events: unix.POLLIN}}, pollMilliseconds)
		if err == nil && ready == 0 && last {
			return
		}
		if ready <= 0 {
			continue
		}
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		w.write(frameHeader{kind, uint32(n)}, buffer[:n])
	}
}
