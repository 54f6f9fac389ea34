package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Paths are the places where one queue keeps its files.
type Paths struct {
	// Home is $COTENANT_HOME, or empty when the XDG folders are used.
	Home string
	// State is private to the user and to this host, because homes are often shared over NFS.
	State string
	// Settings is the user's own file, which Save changes.
	Settings string
	// MachineSettings gives the machine's defaults. It is empty under $COTENANT_HOME.
	MachineSettings string
	// Ledger is the folder in which all users announce their claims.
	Ledger string
	// BookingRules is the administrator's file for bookings. It holds under $COTENANT_HOME too, since all users must apply the same.
	BookingRules string
}

// Locate finds the paths from the environment. It creates nothing.
func Locate() (Paths, error) {
	host, err := os.Hostname()
	if err != nil {
		return Paths{}, fmt.Errorf("read the host name: %w", err)
	}
	// The daemon and jobs run in other folders, where a relative path would mean something else.
	ledger, err := filepath.Abs(cmp.Or(os.Getenv("COTENANT_LEDGER"), "/dev/shm"))
	if err != nil {
		return Paths{}, fmt.Errorf("resolve $COTENANT_LEDGER: %w", err)
	}
	bookingRules := cmp.Or(os.Getenv("COTENANT_BOOKING_RULES"), "/etc/cotenant/booking.toml")
	if !filepath.IsAbs(bookingRules) {
		return Paths{}, errors.New("$COTENANT_BOOKING_RULES must be an absolute path")
	}
	if root := os.Getenv("COTENANT_HOME"); root != "" {
		root, err = filepath.Abs(root)
		if err != nil {
			return Paths{}, fmt.Errorf("resolve $COTENANT_HOME: %w", err)
		}
		return Paths{
			Home:         root,
			State:        filepath.Join(root, "hosts", host),
			Settings:     filepath.Join(root, "config.toml"),
			Ledger:       ledger,
			BookingRules: bookingRules,
		}, nil
	}
	state := xdg("XDG_STATE_HOME", ".local/state")
	settings := xdg("XDG_CONFIG_HOME", ".config")
	if !filepath.IsAbs(state) || !filepath.IsAbs(settings) {
		return Paths{}, errors.New("there is no home folder: set $HOME, or set $COTENANT_HOME to a folder of your own")
	}
	return Paths{
		State:           filepath.Join(state, "cotenant", host),
		Settings:        filepath.Join(settings, "cotenant", "config.toml"),
		MachineSettings: "/etc/cotenant/config.toml",
		Ledger:          ledger,
		BookingRules:    bookingRules,
	}, nil
}

// xdg ignores a relative path, as the XDG specification asks.
func xdg(variable, belowHome string) string {
	if folder := os.Getenv(variable); filepath.IsAbs(folder) {
		return folder
	}
	return filepath.Join(os.Getenv("HOME"), belowHome)
}
