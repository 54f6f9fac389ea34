package ui

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/ui/internal/canvas"
)

type line = canvas.Line

// A colour has one meaning, and only ever repeats what a word or a glyph says.
const (
	plain   = canvas.Plain
	faint   = canvas.Faint
	strong  = canvas.Bold
	accent  = canvas.Cyan
	good    = canvas.Green
	warning = canvas.Yellow
	bad     = canvas.Red
	chosen  = canvas.Cyan | canvas.Reverse

	yours   = canvas.Green
	others  = canvas.Blue
	claimed = canvas.Yellow
)

// The parts of a bar of memory. Unlike full blocks, these leave a gap to the bar below.
const usedGlyph, claimedGlyph, keptGlyph, roomGlyph = '■', '□', '╌', '·'

// unknown stands for a value that cannot be read. It is never shown as 0.
const unknown = "-"

func choose[T any](condition bool, then, otherwise T) T {
	if condition {
		return then
	}
	return otherwise
}

func whole(value float64) string { return strconv.FormatFloat(value, 'f', 0, 64) }

func figure(value config.Maybe[float64], unit string) string {
	if !value.Known {
		return unknown
	}
	return whole(value.Value) + unit
}

func percent(value config.Maybe[float64]) string { return figure(value, "%") }

func size(value config.Maybe[config.Bytes]) string {
	return cmp.Or(text.IfKnown(value, config.Bytes.String), unknown)
}

func claimSize(memory config.Maybe[config.Bytes]) string {
	return choose(memory.Known, size(memory), "whole")
}

// outOf gives 6.1/8G, or 512M/8G.
func outOf(part config.Maybe[config.Bytes], limit string) string {
	amount := size(part)
	if part.Known && strings.HasSuffix(limit, "G") {
		amount = strings.TrimSuffix(amount, "G")
	}
	return amount + "/" + limit
}

func age(since config.Maybe[time.Time], now time.Time) string {
	if !since.Known {
		return unknown
	}
	return span(now.Sub(since.Value))
}

// span leaves out the seconds of a long time, whose ticking would only distract.
func span(d time.Duration) string {
	if d >= 10*time.Minute && d < time.Hour {
		return strconv.Itoa(int(d/time.Minute)) + "m"
	}
	return text.Duration(d)
}

// value dims what is unknown.
func value(s string) line { return choose(s == unknown, faint, plain).Text(s) }

func labelled(label, s string) line { return append(faint.Text(label+" "), value(s)...) }

func stateStyle(state job.State) canvas.Style {
	switch state {
	case job.Running:
		return good
	case job.Queued:
		return plain
	case job.Held:
		return warning
	case job.Failed:
		return bad
	}
	return faint
}

// matches reports whether each word of a filter is in one of the texts, in any letter case.
func matches(words []string, texts ...string) bool {
next:
	for _, word := range words {
		for _, s := range texts {
			if strings.Contains(strings.ToLower(s), word) {
				continue next
			}
		}
		return false
	}
	return true
}

func filterWords(filter string) []string { return strings.Fields(strings.ToLower(filter)) }
