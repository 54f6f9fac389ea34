package supervisor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
	"cotenant/internal/base/text"
)

// Stop asks a run's supervisor to stop its job. It does not wait, and does nothing to one that is stopping or has ended.
func Stop(paths config.Paths, run Run) error {
	control, err := openControl(paths, run)
	if control == nil {
		return err
	}
	defer control.Close()
	_ = control.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
	// It fails only if the supervisor has just ended, or has a pipe's worth of these to read.
	_, _ = control.Write([]byte{stopByte})
	return nil
}

// openControl returns no file when the supervisor has ended.
func openControl(paths config.Paths, run Run) (*os.File, error) {
	control, err := os.OpenFile(controlPath(paths, run), os.O_WRONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ENXIO) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return control, err
}

// Wait returns when a run has ended and none of its processes is left, whichever daemon spawned it.
// An error means that nothing is known yet.
func Wait(ctx context.Context, paths config.Paths, run Run) (Exit, error) {
	file, err := os.Open(exitPath(paths, run))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Exit{}, err
	}
	defer file.Close() // without the file, each use of it fails, and so finds no record
	control, err := openControl(paths, run)
	if err != nil {
		return Exit{}, err
	}
	if control != nil {
		defer control.Close()
		if err := awaitNoReader(ctx, control); err != nil {
			return Exit{}, err
		}
	}
	last := readRecord(file)
	if last.Kind != "" {
		return last.Exit, nil
	}
	exit := Exit{Kind: Interrupted, Ended: time.Now()}
	if status, err := file.Stat(); err == nil && control == nil {
		exit.Ended = status.ModTime() // the last heartbeat
	}
	if exit.Started = cmp.Or(last.Started, exit.Ended); exit.Ended.Before(exit.Started) {
		exit.Ended = exit.Started
	}
	if run.Boot != proc.Boot() {
		exit.Detail = "the machine was restarted while it ran"
		return exit, nil
	}
	exit.Detail = "its supervisor was killed"
	if file == nil {
		exit.Detail = "its files in " + text.Clean(runsFolder(paths)) + " were deleted"
	}
	if complaint, _ := bufio.NewReader(io.NewSectionReader(file, recordSize, 300)).ReadString('\n'); complaint != "" {
		exit.Detail = "its supervisor failed: " + text.Clean(strings.TrimSpace(complaint))
	}
	killed, err := proc.KillAll(ctx, func(table proc.Table) []proc.Process { return survivors(table, paths, run, last) })
	if len(killed) > 0 {
		exit.Notes = []string{"killed what had outlived the supervisor: " + describe(killed)}
	}
	return exit, err
}

func awaitNoReader(ctx context.Context, control *os.File) error {
	raw, err := control.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = control.SetReadDeadline(time.Unix(1, 0)) })()
	// The runtime takes the error condition for readiness to read, so no thread is tied up.
	gone := func(fd uintptr) bool {
		for {
			fds := []unix.PollFd{{Fd: int32(fd)}}
			if _, err := unix.Poll(fds, 0); !errors.Is(err, unix.EINTR) {
				return fds[0].Revents&unix.POLLERR != 0
			}
		}
	}
	if err := raw.Read(gone); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("watch %s: %w", control.Name(), err))
	}
	return nil
}

// survivors finds a run's processes once their supervisor is no longer there to be their ancestor.
func survivors(table proc.Table, paths config.Paths, run Run, last record) []proc.Process {
	found := table.Select(func(p proc.Process) bool {
		// Setting a title, as many workers do, overwrites the token. A session's number alone could have been reused.
		attached := last.Pipe != "" && p.Session == last.Session && (p.Descriptor(1) == last.Pipe || p.Descriptor(2) == last.Pipe)
		return attached || p.Carries(tokenEntry(run))
	})
	for _, p := range slices.Clone(found) {
		below, _ := members(table, p.PID, paths, os.Getpid())
		found = append(found, below...)
	}
	return found
}
