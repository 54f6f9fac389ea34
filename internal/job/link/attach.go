package link

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"cotenant/internal/base/proc"
)

// The request to attach is a line of JSON, and then the command's input. Its answer is a series of frames.
const (
	routeAttach  = "/attach"
	routeControl = "/control"
)

type attachment struct {
	Order json.RawMessage `json:"order"`
	// Terminal says which of standard input, output and error are one.
	Terminal [3]bool    `json:"terminal"`
	Window   windowSize `json:"window"`
}

type windowSize struct {
	Columns int `json:"columns"`
	Rows    int `json:"rows"`
}

// A control is a signal for the command, with the window's size after SIGWINCH.
type control struct {
	Signal string     `json:"signal"`
	Window windowSize `json:"window"`
}

// A frameHeader comes before Size bytes of output, or ends the answer with a wait status in Size.
type frameHeader struct {
	Kind uint8
	Size uint32
}

const (
	frameStdout = 1
	frameStderr = 2
	frameEnd    = 3
)

// Attach runs a command on the host as if it ran here: with this process's input, output, terminal and signals.
// The command is `cotenant link run`, which gets the order. It is sent once, and stopped if the connection is cut.
func (h *Host) Attach(ctx context.Context, order any) (syscall.WaitStatus, error) {
	conn, err := h.connect(ctx, true)
	if err != nil {
		return 0, &Failure{Host: h.Name, Cause: err}
	}
	asked := attachment{Terminal: terminals(), Window: windowNow()}
	asked.Order, err = json.Marshal(order)
	if err != nil {
		return 0, err
	}
	first, err := json.Marshal(asked)
	if err != nil {
		return 0, err
	}
	// The input waits for the answer, so that what is typed is not read before the terminal is ready.
	input, typed := io.Pipe()
	defer input.Close()
	// The transport reports a cut only once it has closed the body, and so ended its read of an idle input.
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(append(first, '\n')), input), input}
	response, err := conn.post(ctx, routeAttach, body)
	if err != nil {
		return 0, &Failure{Host: h.Name, Cause: err, Unanswered: true}
	}
	defer conn.Close()
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(io.LimitReader(response.Body, largestRefusal))
		return 0, h.refusal(response.StatusCode, message)
	}
	if asked.Terminal[0] {
		state, err := term.MakeRaw(syscall.Stdin)
		if err != nil {
			return 0, err
		}
		defer func() { _ = term.Restore(syscall.Stdin, state) }() // the terminal may have gone
	}
	go passInput(typed)
	stop := passSignals(ctx, conn)
	defer stop()
	status, err := printFrames(response.Body)
	if errors.Is(err, errCut) {
		err = &Failure{Host: h.Name, Cause: err, Unanswered: true}
	}
	return status, err
}

// terminals leaves the keyboard alone unless the command also has the screen, since a pager may be reading it.
func terminals() (is [3]bool) {
	for fd := range is {
		is[fd] = term.IsTerminal(fd)
	}
	is[0] = is[0] && is[1] && !inBackground()
	return is
}

// inBackground reports whether reading standard input would stop this process.
func inBackground() bool {
	group, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && group != syscall.Getpgrp()
}

func windowNow() windowSize {
	for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
		columns, rows, err := term.GetSize(fd)
		if err == nil {
			return windowSize{columns, rows}
		}
	}
	return windowSize{}
}

func passInput(to *io.PipeWriter) {
	defer to.Close()
	if !inBackground() {
		_, _ = io.Copy(to, os.Stdin) // any end of the input is its end for the command
	}
}

func passSignals(ctx context.Context, conn connection) (stop func()) {
	signals := make(chan os.Signal, 16)
	proc.CatchSignals(signals, syscall.SIGWINCH)
	go func() {
		for received := range signals {
			body, _ := json.Marshal(control{Signal: unix.SignalName(received.(syscall.Signal)), Window: windowNow()})
			// After a failure, the connection is closed, and that stops the command.
			response, err := conn.post(ctx, routeControl, bytes.NewReader(body))
			if err == nil {
				response.Body.Close()
			}
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

func printFrames(frames io.Reader) (syscall.WaitStatus, error) {
	buffer := make([]byte, largestFrame)
	for {
		var header frameHeader
		err := binary.Read(frames, binary.BigEndian, &header)
		if err == nil && header.Kind == frameEnd {
			return syscall.WaitStatus(header.Size), nil
		}
		output := buffer[:min(header.Size, largestFrame)]
		if err == nil {
			_, err = io.ReadFull(frames, output)
		}
		if err != nil || header.Size > largestFrame {
			return 0, errCut
		}
		to := os.Stdout
		if header.Kind == frameStderr {
			to = os.Stderr
		}
		if _, err := to.Write(output); err != nil {
			return 0, fmt.Errorf("the command is stopped, since its output cannot be passed on: %w", err)
		}
	}
}
