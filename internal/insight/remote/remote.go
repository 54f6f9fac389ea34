// Package remote reads other workstations through the user's own ssh and the cotenant over there.
// A host that cannot be read gives a view whose Error says why.
package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"
	"unicode"

	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/monitor"
)

const (
	// A host has this long, beyond the interval, for each view. It covers connecting, and a cold driver.
	answerTimeout = 30 * time.Second
	firstRetry    = time.Second
	longestRetry  = time.Minute
	longestView   = 8 << 20
)

// CheckHost refuses a name that ssh could take for an option, or that its configuration could pass to a shell.
func CheckHost(host string) error {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-@:/[]%+", r)
	}
	if host == "" || len(host) > 255 || host[0] == '-' || strings.Contains(host, "@-") || strings.ContainsFunc(host, odd) {
		return fmt.Errorf("%q is not a host name: give one name as you would to ssh, such as lab-02 or me@lab-02", text.Shorten(host, 80))
	}
	return nil
}

// Read gives one view of a host. With sample, it includes the readings that need two samples.
func Read(ctx context.Context, host string, sample bool) machine.View {
	arguments := "--json"
	if sample {
		arguments += " --sample"
	}
	var view machine.View
	err := stream(ctx, host, arguments, answerTimeout, func(first machine.View) bool {
		view = first
		return false
	})
	if err != nil {
		return failure(host, err)
	}
	return view
}

// Watch streams a host's views, and connects again whenever it has to. A slow receiver gets the latest.
// The channel is closed when ctx ends.
func Watch(ctx context.Context, host string, interval time.Duration) <-chan machine.View {
	views := make(chan machine.View, 1)
	go follow(ctx, host, interval, views)
	return views
}

func follow(ctx context.Context, host string, interval time.Duration, views chan machine.View) {
	defer close(views)
	arguments := fmt.Sprintf("--json --watch %dms", interval.Milliseconds())
	// The pause grows, because a server may ban a client that keeps failing to log in.
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		explained := false // by the host itself, which says so when it has no driver
		err := stream(ctx, host, arguments, interval+answerTimeout, func(view machine.View) bool {
			explained = view.Error != ""
			if !explained {
				pause = firstRetry
			}
			replace(views, view)
			return true
		})
		if ctx.Err() != nil {
			return
		}
		if !explained {
			replace(views, failure(host, err))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// replace sends a view in place of one that has not been received.
func replace(views chan machine.View, view machine.View) {
	select {
	case <-views:
	default:
	}
	views <- view
}

// stream runs `cotenant status` on a host. It returns nil only when each has asked to stop.
func stream(ctx context.Context, host, arguments string, silence time.Duration, each func(machine.View) bool) error {
	if err := CheckHost(host); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("unreachable: no answer for %s", text.Duration(silence))) })
	defer watchdog.Stop()

	cmd := sshCommand(ctx, host, arguments)
	var complaint tail
	cmd.Stderr = &complaint
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("cannot run ssh: %w; install OpenSSH's client", err)
	}
	// With a shared connection, ssh's master holds the pipe open after our own ssh has gone.
	context.AfterFunc(ctx, func() { _ = stdout.Close() })

	satisfied := false
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, longestView)
	var unreadable error
	for !satisfied && lines.Scan() {
		view, err := decode(host, lines.Bytes())
		if err != nil {
			unreadable = err // perhaps only a greeting from the login shell
			continue
		}
		watchdog.Reset(silence)
		unreadable = nil
		satisfied = !each(view)
	}
	switch {
	case satisfied:
		cancel(nil)
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		cancel(fmt.Errorf("its answer is over the limit of %d MiB", longestView>>20))
	}
	_ = cmd.Wait() // explain reads the status
	switch {
	case satisfied:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return explain(host, cmd.ProcessState.ExitCode(), complaint.lastLine(), unreadable)
}

func sshCommand(ctx context.Context, host, arguments string) *exec.Cmd {
	// A command's shell reads no profile, so its PATH lacks the folders that an install without root goes to.
	// The user's shell may be any, and all of them can start sh.
	line := `sh -c 'PATH="$PATH:$HOME/.local/bin:$HOME/bin:$HOME/go/bin"; exec cotenant status ` + arguments + `'`
	cmd := exec.CommandContext(ctx, "ssh", "-T", "-a", "-x",
		"-o", "BatchMode=yes", "-o", "ConnectTimeout=8", "-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=2",
		"-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "--", host, line)
	// Batch mode does not reach a jump host's ssh, which must find no terminal to prompt on.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

func explain(host string, status int, complaint string, unreadable error) error {
	const (
		notFound  = 127
		sshFailed = 255
	)
	switch {
	case status == notFound:
		return errors.New("cotenant is not installed there: put it on the PATH or in ~/.local/bin")
	case status == sshFailed && complaint != "":
		return fmt.Errorf("unreachable: %s; `ssh %s` must work without a prompt", strings.TrimRight(complaint, "."), host)
	case status != 0 && complaint != "":
		return fmt.Errorf("cotenant failed there: %s", strings.TrimPrefix(complaint, "cotenant: "))
	case status == 0 && unreadable != nil:
		return fmt.Errorf("its answer is not a status: %w", unreadable)
	}
	return errors.New("unreachable: the connection was closed")
}

func failure(host string, err error) machine.View {
	return machine.View{
		System: monitor.System{Time: time.Now(), Hostname: host, Error: monitor.Text(text.Clean(err.Error()))},
		GPUs:   []machine.GPU{}, Waiters: []machine.Waiter{},
	}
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
	return trimmed[strings.LastIndexByte(trimmed, '\n')+1:]
}
