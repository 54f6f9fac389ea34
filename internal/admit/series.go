package admit

import (
	"slices"
	"time"
)

// A series holds the samples of a sliding window in a few buckets. A burst of samples, as comes with
// many short jobs, then costs no more and weighs no more than a single one.
type series struct{ buckets []bucket }

type bucket struct {
	start, last time.Time
	sum, most   float64
	count       int
}

const bucketsPerWindow = 20

func (s *series) add(at time.Time, value float64, window time.Duration) {
	s.buckets = slices.DeleteFunc(s.buckets, func(b bucket) bool { return at.Sub(b.last) > window })
	n := len(s.buckets)
	if n == 0 || at.Sub(s.buckets[n-1].start) >= window/bucketsPerWindow {
		s.buckets = append(s.buckets, bucket{start: at})
	}
	b := &s.buckets[len(s.buckets)-1]
	b.last = at
	b.sum += value
	b.most = max(b.most, value)
	b.count++
}

func (s *series) mean() (mean float64) {
	for _, b := range s.buckets {
		mean += b.sum / float64(b.count) / float64(len(s.buckets))
	}
	return mean
}

func (s *series) peak() (peak float64) {
	for _, b := range s.buckets {
		peak = max(peak, b.most)
	}
	return peak
}
