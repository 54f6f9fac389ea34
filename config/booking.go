package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Booking has the machine's rules for bookings. They are in a file of their own, because a release refuses a config.toml
// with keys that it does not know.
type Booking struct {
	MaxLength time.Duration
	// MaxLead is how far ahead a booking may begin.
	MaxLead time.Duration
	// MaxGPUHours bounds the sum of one user's bookings that have not ended.
	MaxGPUHours float64
	// ClearBefore is how long before a booking other users' jobs without a time limit are kept off its GPUs.
	ClearBefore time.Duration
	// LapseAfter is how long a booking that has begun may go unused.
	LapseAfter time.Duration
}

// LoadBooking reads the rules, whose file may be missing. They are usable even with an error: what cannot be read keeps its
// default, so that all users still apply the same.
func LoadBooking(paths Paths) (Booking, error) {
	rules := Booking{MaxLength: 2 * day, MaxLead: 14 * day, MaxGPUHours: 96, ClearBefore: 4 * time.Hour, LapseAfter: 30 * time.Minute}
	document, err := readDocument(paths.BookingRules)
	if err != nil {
		return rules, err
	}
	assignments, err := parse(document)
	if err != nil {
		return rules, fmt.Errorf("%s, %w", paths.BookingRules, err)
	}
	var problems []error
	for _, a := range assignments {
		if err := rules.set(a.name, a.value); err != nil {
			problems = append(problems, fmt.Errorf("%s, line %d: %w", paths.BookingRules, a.firstLine, err))
		}
	}
	return rules, errors.Join(problems...)
}

func (b *Booking) set(name, value string) error {
	keys := []key{
		durationKey("max_length", &b.MaxLength, 0),
		durationKey("max_lead", &b.MaxLead, 0),
		numberKey("max_gpu_hours", &b.MaxGPUHours, 1e6),
		durationKey("clear_before", &b.ClearBefore, 0),
		durationKey("lapse_after", &b.LapseAfter, time.Second),
	}
	bare := strings.TrimPrefix(strings.ToLower(name), "booking.")
	i := slices.IndexFunc(keys, func(k key) bool { return k.name == bare })
	if i < 0 {
		return fmt.Errorf("unknown rule %q: there are max_length, max_lead, max_gpu_hours, clear_before and lapse_after", name)
	}
	if err := keys[i].set(value); err != nil {
		return fmt.Errorf("%s: %w", bare, err)
	}
	return nil
}
