// Package quiettty keeps Bubble Tea from querying the terminal while the program initialises.
//
// Bubble Tea's init asks the terminal for its background colour, in every command. A terminal that does
// not answer stalls it for five seconds, and one that does loses what was typed ahead. No query is sent under
// TERM=dumb. This package imports only os, so that it is initialised before Bubble Tea.
package quiettty

import "os"

var term, hadTerm = os.LookupEnv("TERM")

func init() { _ = os.Setenv("TERM", "dumb") }

// Restore puts TERM back. Call it first in main.
func Restore() {
	if hadTerm {
		_ = os.Setenv("TERM", term)
	} else {
		_ = os.Unsetenv("TERM")
	}
}
