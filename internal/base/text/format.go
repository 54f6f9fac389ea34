package text

import (
	"fmt"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// Duration rounds for reading: 0.4s, 41s, 12m05s, 1h12m, 3d04h.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < time.Second && d >= 50*time.Millisecond:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// Moment gives the local time of day, with the date unless it is today's.
func Moment(t, now time.Time) string {
	t = t.Local()
	now = now.Local()
	if t.Year() == now.Year() && t.YearDay() == now.YearDay() {
		return t.Format("15:04")
	}
	return t.Format("Jan 2 15:04")
}

// DayAndTime is Moment with the day of the week, for a time that people plan by.
func DayAndTime(t, now time.Time) string {
	t = t.Local()
	now = now.Local()
	switch {
	case t.Sub(now).Abs() > 180*24*time.Hour:
		return t.Format("2006-01-02 15:04")
	case t.YearDay() == now.YearDay():
		return t.Format("today 15:04")
	}
	return t.Format("Mon Jan 2 15:04")
}

// Energy gives joules in watt-hours, as electricity is billed.
func Energy(joules float64) string {
	wh := joules / 3600
	switch {
	case wh >= 1000:
		return fmt.Sprintf("%.2f kWh", wh/1000)
	case wh >= 10:
		return fmt.Sprintf("%.0f Wh", wh)
	default:
		return fmt.Sprintf("%.2f Wh", wh)
	}
}

// Count gives "1 job" or "3 jobs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List gives "a", "a and b" or "a, b and c".
func List(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// Command spells arguments as one line that a shell reads back as the same arguments.
func Command(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if arg == "" || strings.ContainsFunc(arg, needsQuotes) {
			// Quote fails only on a NUL, which no argument can hold.
			words[i], _ = syntax.Quote(strings.ReplaceAll(arg, "\x00", ""), syntax.LangBash)
		}
	}
	return strings.Join(words, " ")
}

func needsQuotes(r rune) bool {
	plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("-_./=:,+@%", r)
	return !plain
}
