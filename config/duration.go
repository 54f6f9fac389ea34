package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	day             = 24 * time.Hour
	longestDuration = 3650 * day
)

// ParseDuration reads 90s, 45m, 1h30m or 2d. It refuses a negative duration, and a bare number other than 0.
func ParseDuration(s string) (time.Duration, error) {
	invalid := fmt.Errorf("%q is not a duration: write it like 90s, 45m, 1h30m or 2d", s)
	rest := strings.ToLower(strings.ReplaceAll(s, " ", ""))
	var days float64
	if number, after := splitNumber(rest); strings.HasPrefix(after, "d") {
		var err error
		days, err = strconv.ParseFloat(number, 64)
		if err != nil {
			return 0, invalid
		}
		rest = after[1:]
		if rest == "" {
			rest = "0"
		}
	}
	short, err := time.ParseDuration(rest)
	if err != nil || short < 0 {
		return 0, invalid
	}
	total := days*float64(day) + float64(short)
	if total > float64(longestDuration) {
		return 0, fmt.Errorf("%q is too long: the limit is %s", s, FormatDuration(longestDuration))
	}
	return time.Duration(days*float64(day)) + short, nil
}

// FormatDuration is the shortest text that ParseDuration reads back as d.
func FormatDuration(d time.Duration) string {
	if d >= day {
		days := fmt.Sprintf("%dd", d/day)
		if d%day == 0 {
			return days
		}
		return days + FormatDuration(d%day)
	}
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
