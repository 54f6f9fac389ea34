// Package quiettty keeps the dashboard's libraries from probing the terminal and the PATH while every command initialises.
//
// Bubble Tea's init asks the terminal for its background colour. A terminal that does not answer stalls it for
// five seconds, and one that does loses what was typed ahead. No query is sent under TERM=dumb.
// The clipboard package behind Bubbles' text input looks for four programs in each folder of the PATH, which may
// be a slow or hung mount. It looks nowhere if the PATH is empty.
//
// This package imports only os, so that it is initialised before them.
package quiettty

import "os"

var hidden = map[string]string{"TERM": "dumb", "PATH": ""}

var original = map[string]string{}

func init() {
	for name, value := range hidden {
		if was, set := os.LookupEnv(name); set {
			original[name] = was
		}
		_ = os.Setenv(name, value)
	}
}

// Restore puts the environment back. Call it from the init of package main, which runs after all others.
func Restore() {
	for name := range hidden {
		if was, set := original[name]; set {
			_ = os.Setenv(name, was)
		} else {
			_ = os.Unsetenv(name)
		}
	}
}
