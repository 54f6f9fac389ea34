package instance

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/base/proc"
)

const largestLog = 4 << 20

// Command prepares a daemon that is detached from this process's terminal, folder and job.
// It exits at once if there is one already, or if the user has stopped it.
func Command(paths config.Paths) (*exec.Cmd, error) {
	return Detached(paths, "daemon", "run", "--detached")
}

// Detached prepares this program to run in a session of its own, on the same queue.
func Detached(paths config.Paths, args ...string) (*exec.Cmd, error) {
	// A daemon must not inherit a job's claim or a caller's pipe, and hold it for days.
	if err := proc.CloseOwnOnExec(); err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), belongsToJob)
	if paths.Home != "" {
		env = append(env, "COTENANT_HOME="+paths.Home)
	}
	return &exec.Cmd{
		Path: Executable(), Args: append([]string{"cotenant"}, args...), Dir: "/",
		Env:         append(env, "COTENANT_LEDGER="+paths.Ledger),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}, nil
}

// belongsToJob tells the variables that would make a daemon started from within a job pass for a part of it.
func belongsToJob(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains([]string{
		"CUDA_VISIBLE_DEVICES", "COTENANT_JOB_ID", "COTENANT_ATTEMPT", "COTENANT_GPU_UUIDS", "COTENANT_MEMORY_BYTES", "COTENANT_PORT", TokenVariable,
		ContainersVariable,
	}, name)
}

// TokenVariable marks the processes of one attempt of a job.
const TokenVariable = "COTENANT_TOKEN"

// ContainersVariable tells a job's calls to a container engine about the job.
const ContainersVariable = "COTENANT_CONTAINERS"

// Start starts a daemon, and returns when it serves, has failed, or has found another in its place.
func Start(paths config.Paths) error {
	if err := MakeState(paths); err != nil {
		return err
	}
	cmd, err := Command(paths)
	if err != nil {
		return err
	}
	complaints, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the daemon: %w", err)
	}
	complaint, _ := io.ReadAll(complaints)
	go func() { _ = cmd.Wait() }()
	if _, cause, failed := strings.Cut(string(complaint), "cotenant: "); failed {
		return errors.New(strings.TrimSpace(cause))
	}
	if len(complaint) > 0 && !Running(paths) {
		return fmt.Errorf("the daemon died as it started: %s", complaint)
	}
	return nil
}

// Ready moves a detached daemon's messages to its log, which tells Start that it serves.
func Ready(paths config.Paths) error {
	path := LogPath(paths)
	if status, err := os.Stat(path); err == nil && status.Size() > largestLog {
		_ = os.Rename(path, path+".1") // failing that, the log grows on
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		// A full disk is no reason to leave running jobs without their daemon.
		log, err = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
	}
	defer log.Close()
	return unix.Dup3(int(log.Fd()), syscall.Stderr, 0)
}
