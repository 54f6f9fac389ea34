package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job/api"
)

const bookingsVersion = 1

// Bookings are a queue's. They are a file beside the database, so that a release without bookings still opens that.
type Bookings struct {
	Version int       `json:"version"`
	LastID  int       `json:"last_id"`
	Records []Booking `json:"bookings"`
}

// A Booking is the record of one.
type Booking struct {
	api.Booking
	RequestKey string `json:"request_key"`
}

func bookingsPath(dir string) string { return filepath.Join(dir, "bookings.json") }

// ReadBookings gives none for a queue that has never booked.
func ReadBookings(dir string) (Bookings, error) {
	path := bookingsPath(dir)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Bookings{}, nil
	}
	if err != nil {
		return Bookings{}, fmt.Errorf("read the bookings: %w", err)
	}
	var bookings Bookings
	err = json.Unmarshal(content, &bookings)
	switch {
	case bookings.Version > bookingsVersion:
		return Bookings{}, fmt.Errorf("%s is from a newer cotenant and was left untouched: upgrade cotenant", path)
	case err != nil:
		return Bookings{}, fmt.Errorf("%s is damaged (%w) and was left untouched: restore it, or move it away and book again", path, err)
	}
	return bookings, nil
}

// WriteBookings returns when they are on disk.
func WriteBookings(dir string, bookings Bookings) error {
	bookings.Version = bookingsVersion
	content, err := json.Marshal(bookings)
	if err != nil {
		return err
	}
	if err := wholefile.Write(bookingsPath(dir), content); err != nil {
		return fmt.Errorf("save the bookings: %w", err)
	}
	return nil
}
