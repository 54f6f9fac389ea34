package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"cotenant/internal/base/hostname"
	"cotenant/internal/base/text"
)

// A Session is `cotenant ARGUMENTS` on a host. It reads and writes that command's standard output and input.
type Session struct {
	net.Conn
	host      string
	ssh       *exec.Cmd
	complaint tail
	ended     chan struct{}
	// connected lets the sessions go ahead that wait to share this one's connection.
	connected func()
}

// Start opens a session. The arguments pass through the login shell there, so they must be plain words, and never the user's.
// ctx bounds the start only.
func (h *Host) Start(ctx context.Context, arguments string) (*Session, error) {
	if err := hostname.Check(h.Name); err != nil {
		return nil, err
	}
	shared, err := h.share(ctx)
	if err != nil {
		return nil, err
	}
	// A command's shell reads no profile, so its PATH lacks the folders that an install without root goes to.
	// The user's shell may be any, and all of them can start sh.
	line := `sh -c 'PATH="$PATH:$HOME/.local/bin:$HOME/bin:$HOME/go/bin"; exec cotenant ` + arguments + `'`
	s := &Session{host: h.Name, ended: make(chan struct{}), connected: sync.OnceFunc(shared.unlock)}
	s.ssh = sshCommand(context.WithoutCancel(ctx), append(shared.options, "--", h.Name, line))
	s.ssh.Dir = shared.folder
	if err := s.start(); err != nil {
		s.connected()
		return nil, cannotRunSSH(err)
	}
	return s, nil
}

func sshCommand(ctx context.Context, args []string) *exec.Cmd {
	always := []string{
		"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=8", "-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=3",
		"-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "PermitLocalCommand=no",
	}
	cmd := exec.CommandContext(ctx, "ssh", append(always, args...)...)
	// Batch mode does not reach a jump host's ssh, which must find no terminal and no window to prompt in.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	// With a shared connection, ssh's master can hold a pipe open after our own ssh has gone.
	cmd.WaitDelay = time.Second
	return cmd
}

func cannotRunSSH(err error) error {
	return fmt.Errorf("cannot run ssh: %w; install OpenSSH's client", err)
}

func (s *Session) start() error {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(pair[0]), "ssh")
	defer ours.Close()
	theirs := os.NewFile(uintptr(pair[1]), "ssh")
	defer theirs.Close()
	s.Conn, err = net.FileConn(ours)
	if err != nil {
		return err
	}
	s.ssh.Stdin = theirs
	s.ssh.Stdout = theirs
	s.ssh.Stderr = &s.complaint
	if err := s.ssh.Start(); err != nil {
		s.Conn.Close()
		return err
	}
	go func() {
		_ = s.ssh.Wait() // Wait reads the status
		close(s.ended)
	}()
	return nil
}

// Read implements io.Reader.
func (s *Session) Read(into []byte) (int, error) {
	n, err := s.Conn.Read(into)
	s.connected()
	// That is how a socket ends whose peer has left something unread.
	if errors.Is(err, syscall.ECONNRESET) {
		err = io.EOF
	}
	return n, err
}

// Close ends the session, and returns when its ssh has gone. A shared connection stays.
func (s *Session) Close() error {
	s.connected()
	err := s.Conn.Close()
	_ = s.ssh.Process.Kill() // it may have ended already
	<-s.ended
	return err
}

var errCut = errors.New("the connection was closed")

// A commandError is a failure of the cotenant over there, and not of the way to it.
type commandError struct {
	status    int
	complaint string
}

func (e commandError) Error() string {
	return "cotenant failed there: " + strings.TrimPrefix(e.complaint, "cotenant: ")
}

// Wait says why a session's output has ended. It is nil if the command succeeded.
func (s *Session) Wait(ctx context.Context) error {
	const (
		notFound  = 127
		sshFailed = 255
	)
	select {
	case <-s.ended:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	status := s.ssh.ProcessState.ExitCode()
	complaint := s.complaint.lastLine()
	switch {
	case status == 0:
		return nil
	case status == notFound:
		return errors.New("cotenant is not installed there: put it on the PATH or in ~/.local/bin")
	case complaint == "" || status < 0:
		return fmt.Errorf("unreachable: %w", errCut)
	case status != sshFailed:
		return commandError{status, complaint}
	// ssh has one status for all its failures. A refused login must not be tried again at once, since servers ban for that.
	case text.ContainsAny(strings.ToLower(complaint), "closed", "reset by", "broken pipe", "mux_client"):
		return fmt.Errorf("unreachable: %w (%s)", errCut, complaint)
	}
	return fmt.Errorf("unreachable: %s; `ssh %s` must work without a prompt", complaint, s.host)
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-1024):]
	return len(p), nil
}

func (t tail) lastLine() string {
	trimmed := strings.TrimSpace(string(t))
	return strings.TrimRight(text.Clean(trimmed[strings.LastIndexByte(trimmed, '\n')+1:]), ".")
}
