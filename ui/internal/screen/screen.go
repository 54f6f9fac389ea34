// Package screen puts canvases on a terminal, in place of Bubble Tea's renderer. That one wakes sixty times a second
// for ever, delays a key's effect until its next tick, and sends every changed line whole. This one wakes for a
// new frame only, and sends the cells that changed.
package screen

import (
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"cotenant/ui/internal/canvas"
)

const (
	mouseOn  = ansi.SetModeMouseButtonEvent + ansi.SetModeMouseExtSgr
	mouseOff = ansi.ResetModeMouseButtonEvent + ansi.ResetModeMouseExtSgr
	// A terminal that knows these shows a frame all at once, however it arrives.
	beginFrame, endFrame = ansi.SetModeSynchronizedOutput, ansi.ResetModeSynchronizedOutput
	// Without wrapping, a terminal that takes a character to be wider than we do spoils one line only.
	enter = ansi.SetModeAltScreenSaveCursor + ansi.HideCursor + ansi.ResetModeAutoWrap + ansi.SetModeBracketedPaste
	leave = ansi.ResetStyle + mouseOff + ansi.ResetModeBracketedPaste + ansi.SetModeAutoWrap + ansi.ShowCursor +
		ansi.ResetModeAltScreenSaveCursor
)

// A Screen is a terminal that we have taken over. Its methods are for one goroutine.
type Screen struct {
	in, out *os.File
	cooked  *term.State
	wake    chan struct{}
	painted chan struct{} // closed when the painter has gone

	mu      sync.Mutex
	waiting canvas.Canvas
	redraw  bool
	mouse   bool
}

// Open takes over the terminal until Close.
func Open(in, out *os.File) (*Screen, error) {
	s := &Screen{in: in, out: out, mouse: true}
	return s, s.take()
}

func (s *Screen) take() error {
	cooked, err := term.MakeRaw(int(s.in.Fd()))
	if err != nil {
		return fmt.Errorf("take over the terminal: %w", err)
	}
	s.cooked = cooked
	s.wake = make(chan struct{}, 1)
	s.painted = make(chan struct{})
	go s.paint()
	return nil
}

// Close leaves the terminal as it was found, unless it has been hung up.
func (s *Screen) Close() {
	if s.cooked == nil {
		return
	}
	close(s.wake)
	<-s.painted
	_ = term.Restore(int(s.in.Fd()), s.cooked)
	s.cooked = nil
}

// Size is in cells. A terminal that does not know its own, such as a serial console, is taken to be 80×24.
func (s *Screen) Size() (width, height int) {
	width, height, err := term.GetSize(int(s.out.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

// Show never waits for the terminal: over a slow link, a newer frame replaces one that has not been sent.
// Without the mouse, the terminal's own selection works.
func (s *Screen) Show(frame *canvas.Canvas, mouse bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	copyInto(&s.waiting, frame)
	s.mouse = mouse
	if s.cooked != nil && len(s.wake) == 0 {
		s.wake <- struct{}{}
	}
}

// Redraw has the next frame sent whole, for when something else has written to the terminal.
func (s *Screen) Redraw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redraw = true
}

// Suspend does what Ctrl-Z does outside raw mode, and returns once the shell has resumed us.
func (s *Screen) Suspend() error {
	s.Close()
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGCONT)
	defer signal.Stop(resumed)
	_ = syscall.Kill(0, syscall.SIGTSTP) // our own group
	select {
	case <-resumed:
	case <-time.After(time.Second): // with no shell to resume us, the kernel drops the signal
	}
	return s.take()
}

// paint ignores failed writes, because the reader of the keys notices a terminal that has gone.
func (s *Screen) paint() {
	defer close(s.painted)
	_, _ = s.out.WriteString(enter)
	painter := newPainter(os.Getenv)
	mouse := false
	var out []byte
	for range s.wake {
		s.mu.Lock()
		out = painter.update(append(out[:0], beginFrame...), &s.waiting, s.redraw)
		switch {
		case s.mouse && !mouse:
			out = append(out, mouseOn...)
		case !s.mouse && mouse:
			out = append(out, mouseOff...)
		}
		s.redraw = false
		mouse = s.mouse
		s.mu.Unlock()
		if len(out) > len(beginFrame) {
			out = append(out, endFrame...)
			_, _ = s.out.Write(out)
		}
	}
	_, _ = s.out.WriteString(leave)
}

func copyInto(to, from *canvas.Canvas) {
	to.Width, to.Height = from.Width, from.Height
	to.Cells = append(to.Cells[:0], from.Cells...)
}
