// Package when reads a time as people type it.
package when

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"cotenant/config"
)

// Future reads a time that is to come: the next 22:00 or "thu 14:00", 2h from now, or a date.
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
	if typed == "NOW" {
		return now, nil
	}
	if t, ok := parseClock(typed, now); ok {
		return onSideOfNow(t, now, direction), nil
	}
	if t, ok := parseDay(typed, now, direction); ok {
		return t, nil
	}
	for _, layout := range dateLayouts {
		if t, err := time.ParseInLocation(layout, strings.ReplaceAll(typed, "/", "-"), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write it like 22:00, 2h, \"thu 14:00\" or \"2027-03-31 08:00\", with the year first", s)
}

// parseClock gives a time of the same day as another.
func parseClock(typed string, day time.Time) (time.Time, bool) {
	for _, layout := range clockLayouts {
		if clock, err := time.Parse(layout, typed); err == nil {
			return time.Date(day.Year(), day.Month(), day.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, day.Location()), true
		}
	}
	return time.Time{}, false
}

// onSideOfNow moves a time ahead by some days if it is past, or back by a negative number of them if it is to come.
func onSideOfNow(t, now time.Time, days int) time.Time {
	if t.Compare(now)*days < 0 {
		return t.AddDate(0, 0, days)
	}
	return t
}

var namedDays = map[string]int{"YESTERDAY": -1, "TODAY": 0, "TOMORROW": 1}

// parseDay reads "THU 14:00" or "TOMORROW 9AM". A day alone means its start.
func parseDay(typed string, now time.Time, direction int) (time.Time, bool) {
	name, clock, _ := strings.Cut(typed, " ")
	name = strings.TrimRight(name, ",.")
	clock = strings.TrimPrefix(strings.TrimSpace(clock), "AT ")
	today, ok := parseClock(cmp.Or(clock, "00:00"), now)
	if !ok {
		return time.Time{}, false
	}
	if days, named := namedDays[name]; named {
		return today.AddDate(0, 0, days), true
	}
	const week = 7
	for days := range week {
		t := today.AddDate(0, 0, days*direction)
		if len(name) >= 3 && strings.HasPrefix(strings.ToUpper(t.Weekday().String()), name) {
			return onSideOfNow(t, now, week*direction), true
		}
	}
	return time.Time{}, false
}
