package supervisor

import (
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
)

// A LaunchError says why a program cannot be started, with the status that a shell would give.
type LaunchError struct {
	Status int
	Detail string
}

func (e LaunchError) Error() string { return e.Detail }

// Command finds a program as a supervisor would, for a caller that starts it itself.
func Command(argv job.Words, c job.Context) (*exec.Cmd, error) {
	program, failed := findProgram(argv[0], c)
	if failed != nil {
		return nil, LaunchError{failed.code, failed.detail}
	}
	cmd := &exec.Cmd{Path: program, Args: argv, Env: c.Env}
	if err := unix.Access(program, unix.X_OK); err != nil {
		return nil, Explain(cmd, err)
	}
	if line := firstLine(program); line != "" && !strings.HasPrefix(line, "#!") && !strings.ContainsRune(line, 0) {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", program}, argv[1:]...)
	}
	return cmd, nil
}

// Explain makes a LaunchError of a failure to start a Command.
func Explain(cmd *exec.Cmd, err error) error {
	failed := explain(cmd.Path, err)
	return LaunchError{failed.code, failed.detail}
}

// Wave lists those that a supervisor would ask first to stop a program: itself, and what it runs through wrappers.
func Wave(table proc.Table, top proc.Process) []proc.Process {
	wave := []proc.Process{top}
	if isWrapper(top) {
		table.Walk(top.PID, func(p proc.Process) bool {
			if p.Dead || isFilter(p) {
				return false
			}
			wave = append(wave, p)
			return isWrapper(p)
		})
	}
	return wave
}
