// Package cli is the command line: a file for each command, which reads flags, makes a call and prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/admit"
	"cotenant/internal/base/text"
	"cotenant/internal/job/instance"
)

const (
	exitFailure  = 1
	exitUsage    = 2
	exitTimedOut = 124
)

// Main runs the command line and returns its exit status.
func Main(args []string) int {
	root := newRoot(args...)
	root.SetArgs(args)
	// Whatever cobra refuses before a command's own code runs is wrong usage.
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(context.Background())
	defer printMessages(cmd)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	switch {
	case !parsed:
		exit = exitError{exitUsage, fmt.Errorf("%s\nSee `%s --help`", strings.TrimSpace(err.Error()), cmd.CommandPath())}
	case blamesRequest(err):
		exit = exitError{exitUsage, err}
	case !ok:
		exit = exitError{exitFailure, err}
	}
	if exit.cause != nil {
		remark("%v", exit.cause)
	}
	return exit.status
}

// printMessages passes on what daemons have had no way to tell this user. Only a command that a person may have typed does.
func printMessages(cmd *cobra.Command) {
	inBackground := cmd.Hidden || cmd.CommandPath() == "cotenant daemon run" || os.Getenv(instance.TokenVariable) != ""
	paths, err := config.Locate()
	if inBackground || err != nil {
		return
	}
	for _, message := range instance.TakeMessages(paths) {
		remark("%s", message)
	}
	for _, reminder := range admit.Reminders(paths) {
		remark("%s", reminder)
	}
}

// An exitError ends the program with a status other than 1. Without a cause, it does so silently.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.cause) }
func (e exitError) Unwrap() error { return e.cause }

// wrongUsage marks an error as the fault of what was typed. It passes nil through.
func wrongUsage(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitUsage, err}
}

func usageErrorf(format string, args ...any) error { return wrongUsage(fmt.Errorf(format, args...)) }

// remark tells the user something on standard error, where it stays out of a script's results.
func remark(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = text.Clean(line)
	}
	fmt.Fprintln(os.Stderr, "cotenant:", strings.Join(lines, "\n"))
}
