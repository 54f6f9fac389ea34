package cli

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"cotenant/config"
	"cotenant/internal/base/hostname"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

// openQueue returns a client of this machine's daemon, which it starts when it is needed.
func openQueue() (*api.Client, error) {
	paths, err := config.Locate()
	return api.NewClient(paths, api.StartAlways), err
}

func blamesRequest(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Usage
}

// hostFlag declares the --host of a command that acts on one machine.
func hostFlag(cmd *cobra.Command) {
	declareHost(cmd, "on the machine `NAME`, through ssh")
}

func declareHost(cmd *cobra.Command, help string) { cmd.Flags().Var(new(hostValue), "host", help) }

// A hostValue cannot be set to nothing, or `cancel --host "$UNSET" 7` would cancel this machine's job.
type hostValue string

func (v *hostValue) String() string { return string(*v) }
func (v *hostValue) Type() string   { return "string" }

func (v *hostValue) Set(name string) error {
	if name == "" {
		return errors.New("name a machine, or leave the flag out for this one")
	}
	*v = hostValue(name)
	return nil
}

// typedHost is empty without --host.
func typedHost(cmd *cobra.Command) string {
	name, _ := cmd.Flags().GetString("host") // not every command has the flag
	return name
}

// flaggedHost is the machine that --host names, or else this one.
func flaggedHost(cmd *cobra.Command) (*link.Host, error) { return hostNamed(typedHost(cmd)) }

// hostNamed gives this machine for no name, and for its own.
func hostNamed(name string) (*link.Host, error) {
	paths, err := config.Locate()
	switch {
	case err != nil:
		return nil, err
	case name == "" || hostname.IsOwn(name):
		return link.To(paths, ""), nil
	case name == hostname.All:
		return nil, usageErrorf("--host all is for status, ls and report: name one machine")
	case name == hostname.Auto:
		return nil, usageErrorf("--host auto chooses where a new job goes: name the machine, or give the job as NAME:ID")
	}
	if err := hostname.Check(name); err != nil {
		return nil, usageErrorf("--host: %w", err)
	}
	return link.To(paths, name), nil
}

// keepTrying makes a command that waits outlast the loss of its host, and say so once a minute.
func keepTrying(host *link.Host) {
	var mu sync.Mutex
	var toldAt time.Time
	host.KeepTrying(func(cause error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(toldAt) > time.Minute {
			toldAt = time.Now()
			remark("%s: %v; its jobs go on, and it is tried again", host.Name, cause)
		}
	})
}

// explainDoubt says which command shows the outcome of a request that may have been carried out, though no answer came.
func explainDoubt(err error, host *link.Host, command string) error {
	failure, failed := errors.AsType[*link.Failure](err)
	if !failed || !failure.Unanswered {
		return err
	}
	return fmt.Errorf("%w\nIt is not known whether this was done: see %s", err, host.Hint("`cotenant "+command+"`"))
}

// remarkOf names the host, unless it is this machine, and makes the sentences' commands and ids mean that host's.
func remarkOf(host *link.Host, sentences ...string) {
	for _, sentence := range sentences {
		remark("%s", host.Says(host.Hint(sentence)))
	}
}

// hintedFor makes an error's commands and ids mean those of a host, which is empty for this machine.
func hintedFor(host string, err error) error {
	return reworded(err, func(message string) string { return link.Hint(host, message) })
}

type rewordedError struct {
	message string
	cause   error
}

func (e rewordedError) Error() string { return e.message }
func (e rewordedError) Unwrap() error { return e.cause }

// reworded changes an error's message. It passes nil through, and keeps an exit status.
func reworded(err error, reword func(string) string) error {
	exit, hasStatus := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return nil
	case hasStatus:
		return exitError{exit.status, reworded(exit.cause, reword)}
	}
	return rewordedError{reword(err.Error()), err}
}
