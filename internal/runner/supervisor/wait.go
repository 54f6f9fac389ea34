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
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/runner/keeper"
)

// askToStop asks an attempt's supervisor to stop its job. It does not wait, and does nothing to one that has ended.
func askToStop(paths config.Paths, id runner.ID, cause job.Stop) error {
	control, err := openControl(paths, id)
	if control == nil {
		return err
	}
	defer control.Close()
	_ = control.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
	request := []byte{stopByte}
	switch cause {
	case job.StopTrial:
		request = []byte{trialByte, stopByte}
	case job.StopAtOnce:
		request = []byte{stopByte, killByte}
	}
	// It fails only if the supervisor has just ended, or has a pipe's worth of these to read.
	_, _ = control.Write(request)
	return nil
}

// openControl returns no file when the supervisor has ended.
func openControl(paths config.Paths, id runner.ID) (*os.File, error) {
	control, err := os.OpenFile(controlPath(paths, id), os.O_WRONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ENXIO) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return control, err
}

// awaitOutcome returns when an attempt has ended and none of its processes is left, whichever daemon spawned it.
// An error means that nothing is known yet.
func awaitOutcome(ctx context.Context, paths config.Paths, id runner.ID) (runner.Outcome, error) {
	file, err := os.Open(exitPath(paths, id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return runner.Outcome{}, err
	}
	defer file.Close() // without the file, each use of it fails, and so finds no record
	control, err := openControl(paths, id)
	if err != nil {
		return runner.Outcome{}, err
	}
	if control != nil {
		defer control.Close()
		if err := awaitNoReader(ctx, control); err != nil {
			return runner.Outcome{}, err
		}
	}
	last := readRecord(file)
	if last.Kind != "" {
		return last.Outcome, nil
	}
	exit := runner.Outcome{Kind: runner.Interrupted, Ended: time.Now()}
	if status, err := file.Stat(); err == nil && control == nil {
		exit.Ended = status.ModTime() // the last heartbeat
	}
	exit.Started = cmp.Or(last.Started, exit.Ended)
	if exit.Ended.Before(exit.Started) {
		exit.Ended = exit.Started
	}
	containers := keeper.NewSet(paths, id.Token)
	if id.Boot != proc.Boot() {
		exit.ConcludeContainers(containers)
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
	killed, err := proc.KillAll(ctx, func(table proc.Table) []proc.Process { return survivors(table, paths, id, last) })
	if len(killed) > 0 {
		exit.Notes = []string{"killed what had outlived the supervisor: " + runner.ListProcesses(killed)}
	}
	// Their keepers have seen the supervisor go, and kill them.
	err = cmp.Or(err, containers.Await(ctx))
	if err == nil {
		exit.ConcludeContainers(containers)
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

// survivors finds an attempt's processes once their supervisor is no longer there to be their ancestor.
func survivors(table proc.Table, paths config.Paths, id runner.ID, last record) []proc.Process {
	found := table.Select(func(p proc.Process) bool {
		// Setting a title, as many workers do, overwrites the token. A session's number alone could have been reused.
		attached := last.Pipe != "" && p.Session == last.Session && (p.Descriptor(1) == last.Pipe || p.Descriptor(2) == last.Pipe)
		return attached || p.Carries(tokenEntry(id))
	})
	for _, p := range slices.Clone(found) {
		below, _ := members(table, p.PID, paths, os.Getpid())
		found = append(found, below...)
	}
	keeping := table.Trees(keeper.Is)
	return slices.DeleteFunc(found, func(p proc.Process) bool { return slices.Contains(keeping, p) || keeper.ServesAllContainers(p) })
}
