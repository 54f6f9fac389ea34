package container

import (
	"slices"
	"strings"
)

// AbortOnFailure gives `compose up` the status of the first service that fails. Docker Compose has had it since 2.27.
const AbortOnFailure = "--abort-on-container-failure"

// HidesFailure is true of an attached `compose up`, which exits with 0 whatever its services do, unless a flag says otherwise.
func (c Call) HidesFailure() bool {
	verb, rest := c.composeCommand()
	if verb != "up" || c.ReturnsAtOnce() {
		return false
	}
	return !slices.ContainsFunc(rest, func(word string) bool {
		return slices.Contains([]string{AbortOnFailure, "--abort-on-container-exit", "--no-start", "--help"}, word) || strings.HasPrefix(word, "--exit-code-from")
	})
}

// ComposeHelp is what follows the Client, to ask for the flags of `compose up`.
func (c Call) ComposeHelp() []string { return slices.Concat(c.verbWords, []string{"up", "--help"}) }

// Aborting gives a call that HidesFailure with AbortOnFailure, if the answer to ComposeHelp has that and the call does not turn it off.
// Other programs than Docker's make no promise of the status.
func (c Call) Aborting(help string) (argv []string, ok bool) {
	_, rest := c.composeCommand()
	setsIt := slices.ContainsFunc(rest, func(word string) bool { return strings.HasPrefix(word, "--abort-on-") })
	if setsIt || !strings.Contains(help, "docker compose up") || !strings.Contains(help, AbortOnFailure) {
		return nil, false
	}
	c.Rest = slices.Insert(slices.Clone(c.Rest), len(c.Rest)-len(rest), AbortOnFailure)
	return c.argv(nil), true
}

// Doubt is for a job that has succeeded, after a call that is not followed and whose status says nothing of its work.
// It is "" for any other call.
func (c Call) Doubt() string {
	switch {
	case c.HidesFailure():
		return "a service of " + c.title() + " may have failed"
	case c.ReturnsAtOnce():
		return "the work that " + c.title() + " started may have failed, or still run"
	}
	return ""
}
