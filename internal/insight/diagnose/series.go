package diagnose

import (
	"fmt"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
)

const (
	// Averages cover this long, and count only when they have enough samples to be more than a blip.
	recentSpan    = 10 * time.Second
	enoughSamples = 3
)

// A sample is a GPU at one moment.
type sample struct {
	at time.Time
	*machine.GPU
}

// A series is the samples of one GPU, oldest first.
type series []sample

// while returns the samples at the end for which the condition holds.
func (s series) while(holds func(sample) bool) series {
	start := len(s)
	for start > 0 && holds(s[start-1]) {
		start--
	}
	return s[start:]
}

// last returns the samples of the last span, or enough of them when they come slowly.
func (s series) last(span time.Duration) series {
	within := s.while(func(x sample) bool { return s[len(s)-1].at.Sub(x.at) <= span })
	return s[max(0, len(s)-max(len(within), enoughSamples+1)):]
}

func (s series) span() time.Duration {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].at.Sub(s[0].at)
}

func (s series) average(reading func(sample) config.Maybe[float64]) average {
	var a average
	for _, x := range s {
		a.add(reading(x))
	}
	return a
}

func util(s sample) config.Maybe[float64] { return s.Util }

// An average is the mean of the readings that were known. Without any it is zero.
type average struct {
	sum float64
	n   int
}

func (a *average) add(reading config.Maybe[float64]) {
	if reading.Known {
		a.sum += reading.Value
		a.n++
	}
}

// count averages to the percentage of times that something was so.
func (a *average) count(so bool) {
	a.n++
	if so {
		a.sum += 100
	}
}

func (a average) value() float64 { return a.sum / float64(max(a.n, 1)) }

func (a average) atLeast(limit float64) bool { return a.n >= enoughSamples && a.value() >= limit }
func (a average) under(limit float64) bool   { return a.n >= enoughSamples && a.value() < limit }

func (a average) String() string { return fmt.Sprintf("%.0f%%", a.value()) }
