// Package spell gives values in the few cells that the dashboard has for them.
package spell

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
)

// Unknown stands for a value that cannot be read. It is never shown as 0.
const Unknown = "-"

// Known spells a value, or gives Unknown.
func Known[T any](value config.Maybe[T], spell func(T) string) string {
	if !value.Known {
		return Unknown
	}
	return spell(value.Value)
}

func whole(value float64) string { return strconv.Itoa(int(math.RoundToEven(value))) }

// Percent gives 41%.
func Percent(value float64) string { return whole(value) + "%" }

// Watts gives 250W.
func Watts(value float64) string { return whole(value) + "W" }

// Degrees gives 60°C.
func Degrees(value float64) string { return whole(value) + "°C" }

// Bytes gives 6.1G.
func Bytes(value float64) string { return config.Bytes(value).String() }

// Rate gives 512M/s.
func Rate(value float64) string { return Bytes(value) + "/s" }

// Share is a percentage that may be unknown.
func Share(value config.Maybe[float64]) string { return Known(value, Percent) }

// Size is an amount of memory that may be unknown.
func Size(value config.Maybe[config.Bytes]) string { return Known(value, config.Bytes.String) }

// Claim is the memory of a claim, which has no figure if it is on a whole GPU.
func Claim(memory config.Maybe[config.Bytes]) string {
	if !memory.Known {
		return "whole"
	}
	return Size(memory)
}

// Capacity rounds a large total to the figure on the box.
func Capacity(total config.Maybe[config.Bytes]) string {
	if total.Value >= 10*config.GiB {
		total.Value = config.Bytes(math.Round(float64(total.Value)/float64(config.GiB))) * config.GiB
	}
	return Size(total)
}

// OutOf gives 6.1/8G, or 512M/8G.
func OutOf(part config.Maybe[config.Bytes], limit string) string {
	amount := Size(part)
	if strings.HasSuffix(limit, "G") {
		amount = strings.TrimSuffix(amount, "G")
	}
	return amount + "/" + limit
}

// Age is the time since a moment that may be unknown.
func Age(since config.Maybe[time.Time], now time.Time) string {
	if !since.Known {
		return Unknown
	}
	return Duration(now.Sub(since.Value))
}

// Duration leaves out the seconds of a long time, whose ticking would only distract.
func Duration(d time.Duration) string {
	if d >= 10*time.Minute && d < time.Hour {
		return strconv.Itoa(int(d/time.Minute)) + "m"
	}
	return text.Duration(d)
}

// Phrases joins those that are not empty.
func Phrases(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(phrase string) bool { return phrase == "" }), ", ")
}
