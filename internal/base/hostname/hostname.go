// Package hostname has the rules for the names by which users give other machines.
package hostname

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"cotenant/internal/base/text"
)

// The words that stand for several hosts: each of them, and the one that can start a job soonest.
const (
	All  = "all"
	Auto = "auto"
)

// Check refuses a name that ssh could take for an option, or that its configuration could pass to a shell.
func Check(host string) error {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-@:/[]%+", r)
	}
	if host == "" || len(host) > 255 || host[0] == '-' || strings.Contains(host, "@-") || strings.ContainsFunc(host, odd) {
		return fmt.Errorf("%q is not a host name: give one name as you would to ssh, such as lab-02 or me@lab-02", text.Shorten(host, 80))
	}
	return nil
}

// Own is this machine's name, or empty if it cannot be read.
func Own() string {
	own, _ := os.Hostname()
	return own
}

// IsOwn reports whether a name is this machine's, with or without its domain.
func IsOwn(host string) bool {
	own := Own()
	short, _, _ := strings.Cut(own, ".")
	return strings.EqualFold(host, own) || strings.EqualFold(host, short)
}
