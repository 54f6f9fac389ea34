package rig

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// What a terminal sends for the keys that have no character.
const (
	Enter     = "\r"
	Tab       = "\t"
	BackTab   = "\x1b[Z"
	Escape    = "\x1b"
	Backspace = "\x7f"
	Up        = "\x1b[A"
	Down      = "\x1b[B"
	Right     = "\x1b[C"
	Left      = "\x1b[D"
	Home      = "\x1b[H"
	End       = "\x1b[F"
	PageUp    = "\x1b[5~"
	PageDown  = "\x1b[6~"
	CtrlC     = "\x03"
	CtrlU     = "\x15"
	CtrlZ     = "\x1a"
)

// A Window describes a terminal. The zero Window is 80×24, and answers queries.
type Window struct {
	Columns, Rows int
	// Silent makes it leave every query unanswered, as some terminals and serial consoles do.
	Silent bool
	// TypedAhead is waiting in the terminal before the command starts.
	TypedAhead string
}

// A Terminal is a real pty with an emulator behind it, and one command that it controls.
type Terminal struct {
	// Process leads the terminal's session.
	Process *os.Process

	t          testing.TB
	master     *os.File
	descriptor int // the master's, whose Fd method would make it blocking

	mu       sync.Mutex
	emulator *vt.Emulator
	raw      bytes.Buffer
	ended    *os.ProcessState
	drained  bool
}

// Terminal runs cotenant in a window.
func (m *Machine) Terminal(window Window, args ...string) *Terminal {
	m.t.Helper()
	return NewTerminal(m.t, window, m.Command("cotenant", args...))
}

// NewTerminal starts a command, such as one from Machine.Command, in a window that closes when the test ends.
func NewTerminal(t testing.TB, window Window, cmd *exec.Cmd) *Terminal {
	t.Helper()
	if window.Columns == 0 {
		window.Columns = 80
		window.Rows = 24
	}
	term := &Terminal{t: t, emulator: vt.NewEmulator(window.Columns, window.Rows)}
	slave := term.open()
	defer slave.Close()
	t.Cleanup(term.HangUp)
	term.Resize(window.Columns, window.Rows)
	term.Type(window.TypedAhead)

	cmd.Stdin = slave
	cmd.Stdout = slave
	cmd.Stderr = slave
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &unix.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	cmd.SysProcAttr.Setctty = true
	term.check(cmd.Start())
	term.Process = cmd.Process

	go term.display()
	go term.answer(window.Silent)
	go func() {
		_ = cmd.Wait() // the state has the status
		term.mu.Lock()
		defer term.mu.Unlock()
		term.ended = cmd.ProcessState
	}()
	return term
}

// open makes the master non-blocking, or else a pending read would keep it open after HangUp.
func (term *Terminal) open() (slave *os.File) {
	term.t.Helper()
	master, slave, err := pty.Open()
	term.check(err)
	defer master.Close()
	term.descriptor, err = unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	term.check(err)
	term.check(unix.SetNonblock(term.descriptor, true))
	term.master = os.NewFile(uintptr(term.descriptor), "pty")
	return slave
}

func (term *Terminal) display() {
	buffer := make([]byte, 64<<10)
	var unshown []byte
	for drained := false; !drained; {
		n, err := term.master.Read(buffer)
		drained = err != nil
		term.mu.Lock()
		term.raw.Write(buffer[:n])
		unshown = append(unshown, buffer[:n]...)
		whole := wholeFrames(unshown)
		_, _ = term.emulator.Write(unshown[:whole]) // it fails only once closed
		unshown = unshown[whole:]
		term.drained = drained
		term.mu.Unlock()
	}
	_ = term.emulator.Close()
}

// wholeFrames is how much of the output can be shown: a frame that is marked as one is held back until its end.
func wholeFrames(output []byte) int {
	begun := bytes.LastIndex(output, []byte(ansi.SetModeSynchronizedOutput))
	if begun < 0 || bytes.Contains(output[begun:], []byte(ansi.ResetModeSynchronizedOutput)) {
		return len(output)
	}
	return begun
}

// answer reads the emulator's replies even for a silent terminal, because it blocks until they are read.
func (term *Terminal) answer(silent bool) {
	if !silent {
		_, _ = io.Copy(term.master, term.emulator)
	}
	_, _ = io.Copy(io.Discard, term.emulator)
}

// Type sends keys. After Escape, wait for its effect before typing more, or the two are read as an Alt chord.
func (term *Terminal) Type(keys ...string) {
	term.t.Helper()
	_, err := term.master.WriteString(strings.Join(keys, ""))
	term.check(err)
}

// Paste sends text as a terminal in bracketed paste mode does.
func (term *Terminal) Paste(text string) {
	term.t.Helper()
	term.Type("\x1b[200~", text, "\x1b[201~")
}

// Click presses the left button on the first character of some text on the screen.
func (term *Terminal) Click(text string) {
	term.t.Helper()
	before, _, _ := strings.Cut(term.Await(text), text)
	lines := strings.Split(before, "\n")
	column := len([]rune(lines[len(lines)-1])) + 1
	row := len(lines)
	term.Type(fmt.Sprintf("\x1b[<0;%d;%dM\x1b[<0;%[1]d;%[2]dm", column, row))
}

// Resize changes the window, which signals the command.
func (term *Terminal) Resize(columns, rows int) {
	term.t.Helper()
	term.mu.Lock()
	defer term.mu.Unlock()
	term.emulator.Resize(columns, rows)
	term.check(unix.IoctlSetWinsize(term.descriptor, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(columns), Row: uint16(rows)}))
}

// HangUp closes the terminal, as a cut ssh connection does.
func (term *Terminal) HangUp() { _ = term.master.Close() }

// Screen is the text on the screen now.
func (term *Terminal) Screen() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.emulator.String()
}

// Raw is every byte that the terminal has received.
func (term *Terminal) Raw() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.raw.String()
}

// Await waits until the screen shows all of the texts at once, and returns it.
func (term *Terminal) Await(texts ...string) string {
	term.t.Helper()
	return term.Until(fmt.Sprintf("the screen shows %q", texts), func(screen string) bool {
		for _, text := range texts {
			if !strings.Contains(screen, text) {
				return false
			}
		}
		return true
	})
}

// AwaitGone waits until the screen does not show the text, and returns it.
func (term *Terminal) AwaitGone(text string) string {
	term.t.Helper()
	return term.Until(fmt.Sprintf("%q leaves the screen", text), func(screen string) bool { return !strings.Contains(screen, text) })
}

// Until waits for a screen that satisfies the condition, and returns it.
func (term *Terminal) Until(what string, holds func(screen string) bool) (screen string) {
	term.t.Helper()
	if !Poll(func() bool { screen = term.Screen(); return holds(screen) }) {
		term.t.Fatalf("timed out waiting until %s:\n%s", what, screen)
	}
	return screen
}

// Wait returns the command's exit status, or -1 after a signal, once all that it printed is on the screen.
func (term *Terminal) Wait() (status int) {
	term.t.Helper()
	term.Until("the command ends", func(string) bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		status = term.ended.ExitCode()
		return term.ended != nil && term.drained
	})
	return status
}

func (term *Terminal) check(err error) {
	term.t.Helper()
	if err != nil {
		term.t.Fatal(err)
	}
}
