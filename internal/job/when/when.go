// Package when reads a time as people type it.
package when

import (
	"fmt"
	"strings"
	"time"

	"cotenant/config"
)

// Future reads a time that is to come: the next 22:00, 2h from now, or a date.
func Future(s string, now time.Time) (time.Time, error) { return parseTime(s, now, +1) }

// Past reads a time that has been: the last 03:00, 2h ago, or a date.
func Past(s string, now time.Time) (time.Time, error) { return parseTime(s, now, -1) }

var (
	clockLayouts = []string{"15:04", "15:04:05", "3PM", "3:04PM", "3 PM", "3:04 PM"}
	// The year comes first, because 03/04 is March in one country and April in the next.
	dateLayouts = []string{
		time.RFC3339, "2006-1-2", "2006-1-2 15:04", "2006-1-2 15:04:05", "2006-1-2T15:04", "2006-1-2T15:04:05",
	}
)

func parseTime(s string, now time.Time, direction int) (time.Time, error) {
	typed := strings.ToUpper(strings.TrimSpace(s))
	if d, err := config.ParseDuration(typed); err == nil {
		return now.Add(time.Duration(direction) * d), nil
	}
	for _, layout := range clockLayouts {
		if clock, err := time.Parse(layout, typed); err == nil {
			t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if t.Compare(now) == -direction {
				t = t.AddDate(0, 0, direction)
			}
			return t, nil
		}
	}
	for _, layout := range dateLayouts {
		if t, err := time.ParseInLocation(layout, strings.ReplaceAll(typed, "/", "-"), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write it like 22:00, 2h or \"2027-03-31 08:00\", with the year first", s)
}
